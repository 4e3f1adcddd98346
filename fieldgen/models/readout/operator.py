"""The shipped model's score operator, which serves any grid and any number of channels."""

import copy
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from fieldgen.diffusion.process import Noise
from fieldgen.models._base import Layout, Reading, ScoreOperator
from fieldgen.models.readout.basis import Wraps
from fieldgen.models.readout.course import QUIET_START, STEPS, Course
from fieldgen.models.readout.denoiser import ReadoutDenoiser, ReadoutSettings
from fieldgen.models.readout.reading import ContextReading
from fieldgen.models.readout.tuning import tune

_STOCHASTIC_STEPS = 64


class ReadoutOperator(ScoreOperator):
    """Each mode has its own noise level, so the angle that it is given is a time in its schedule."""

    settings_type = ReadoutSettings
    serves_any_layout = True
    settings: ReadoutSettings

    def __init__(self, layout: Layout, settings: ReadoutSettings) -> None:
        super().__init__(layout, settings)
        self.denoise = ReadoutDenoiser(settings)
        self.wraps: Wraps = (layout.periodic, layout.periodic)

    def serving(self, layout: Layout, wraps: Wraps) -> Self:
        """The same weights, for fields of another layout that wrap, or not, along y and along x."""
        other = copy.copy(self)
        other.layout, other.wraps = layout, wraps
        return other

    def read(self, context: Tensor) -> ContextReading:
        return ContextReading.of(context, self.wraps, self.settings.ordering)

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The change of the latents with time. All the fields of an episode take its first time."""
        assert isinstance(reading, ContextReading)
        basis, (angles, rate) = reading.frame.scales.basis, reading.schedule(angle[:, 0])
        fits = reading.learn(self.denoise, angles, torch.Generator().manual_seed(0))[1].fits
        return basis.to_cells(
            rate * self.denoise(reading.portrait, basis.to_modes(noisy), angles, fits).velocity
        )

    def sampler(self, reading: Reading, name: str, steps: int | None) -> Callable[[Noise], Tensor]:
        assert isinstance(reading, ContextReading)
        if name == "multistep":
            return Course(self.denoise, reading, steps or STEPS, skipped=QUIET_START)
        return Course(self.denoise, reading, steps or _STOCHASTIC_STEPS, stochastic=True)

    def tuned(self, context: Tensor, steps: int, advance: Callable[[], None]) -> Self:
        other = copy.deepcopy(self)
        tune(other.denoise, context, self.wraps, self.settings.ordering, steps, advance)
        return other

    def forward(
        self, context: Tensor, queries: Tensor, noise: Tensor, quantile: Tensor, wraps: Wraps | None = None
    ) -> Tensor:
        count, fields = context.shape[1], torch.cat([context, queries], 1)
        reading = ContextReading.of(fields, wraps or self.wraps, self.settings.ordering, count)
        clean = reading.frame.examples[:, count:]
        return reading.losses(self.denoise, clean, noise.flatten(-2), quantile[:, 0]).mean()
