"""The shipped model's score operator, which serves any grid and any number of channels."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from fieldgen.datasets import Episode
from fieldgen.diffusion.process import Noise
from fieldgen.models._base import Layout, Reading, ScoreOperator, Tuned
from fieldgen.models.readout.basis import Basis, Wraps
from fieldgen.models.readout.denoiser import ReadoutDenoiser, ReadoutSettings
from fieldgen.models.readout.pilot import STEPS, SamplingPlan
from fieldgen.models.readout.reading import ContextReading, TextureReading
from fieldgen.models.readout.tuning import FIRST_RATE, REFINING_RATE, tune

_STOCHASTIC_STEPS = 64


class ReadoutOperator(ScoreOperator):
    """Each mode has its own noise level, so the angle that it is given is a time in its schedule."""

    settings_type = ReadoutSettings
    serves_any_layout = True
    settings_of_older_runs: ClassVar = {"backbone": "octaves"}
    further_training: ClassVar = {"learning_rate": REFINING_RATE, "weight_decay": 0.1}
    has_idle_weights = True
    trains_in_cpu_bfloat16 = True
    settings: ReadoutSettings

    def __init__(self, layout: Layout, settings: ReadoutSettings) -> None:
        super().__init__(layout, settings)
        self.denoiser_network = ReadoutDenoiser(settings)
        self.wraps: Wraps = (layout.periodic, layout.periodic)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Runs of release 0.1 hold the network under the name `denoise`."""
        for name in [name for name in state if name.startswith(f"{prefix}denoise.")]:
            state[name.replace(f"{prefix}denoise.", f"{prefix}denoiser_network.", 1)] = state.pop(name)
        super()._load_from_state_dict(state, prefix, *others)

    def serving(self, layout: Layout, wraps: Wraps) -> Self:
        """The same weights, for fields of another layout that wrap, or not, along y and along x."""
        other = copy.copy(self)
        other.layout, other.wraps = layout, wraps
        return other

    def read(self, context: Tensor) -> ContextReading:
        return ContextReading.of(context, self.wraps, self.denoiser_network).remembering(
            self.settings.patches
        )

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        """The change of the latents with time. All the fields of an episode take its first time."""
        basis, angles, rate = _schedule(reading, angle)
        return basis.to_cells(rate * self._mode_velocity(basis.to_modes(noisy), angles, reading))

    def add_noise(self, clean: Tensor, noise: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        basis, angles, _ = _schedule(reading, angle)
        return basis.to_cells(angles.cos() * basis.to_modes(clean) + angles.sin() * basis.to_modes(noise))

    def denoise(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        basis, angles, _ = _schedule(reading, angle)
        modes = basis.to_modes(noisy)
        return basis.to_cells(
            angles.cos() * modes - angles.sin() * self._mode_velocity(modes, angles, reading)
        )

    def score(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        basis, angles, _ = _schedule(reading, angle)
        modes = basis.to_modes(noisy)
        return basis.to_cells(
            -modes - self._mode_velocity(modes, angles, reading) * angles.cos() / angles.sin()
        )

    def _mode_velocity(self, modes: Tensor, angles: Tensor, reading: Reading) -> Tensor:
        """The change of each mode with its own angle."""
        assert isinstance(reading, ContextReading)
        return reading.denoise(
            modes, angles, *reading.fit(angles, torch.Generator().manual_seed(0))[0]
        ).velocity

    def sampler(self, reading: Reading, name: str, steps: int | None) -> Callable[[Noise], Tensor]:
        assert isinstance(reading, ContextReading)
        if name == "multistep":
            return SamplingPlan(reading, steps or STEPS)
        return SamplingPlan(reading, steps or _STOCHASTIC_STEPS, churn=1.0)

    def tuned(self, context: Tensor, steps: int, advance: Callable[[], None], afresh: bool) -> Tuned:
        other = copy.deepcopy(self)
        if afresh:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                other.denoiser_network = (
                    ReadoutDenoiser(self.settings).requires_grad_(False).to(context.device)
                )
        rate = FIRST_RATE if afresh else REFINING_RATE
        return Tuned(other, tune(other.denoiser_network, context, self.wraps, steps, rate, advance))

    def loss(self, episode: Episode) -> Tensor:
        """All the queries of an episode take its first noise level."""
        context, queries, noise, quantile, wraps, stationary = episode
        count, fields = context.shape[1], torch.cat([context, queries], 1)
        reader = TextureReading if stationary else ContextReading
        reading = reader.of(fields, wraps, self.denoiser_network, count)
        clean = reading.frame.examples[:, count:]
        return reading.for_training().losses(clean, noise.flatten(-2), quantile[:, 0]).mean()


def _schedule(reading: Reading, time: Tensor) -> tuple[Basis, Tensor, Tensor]:
    """The modes, and the angle of each with its rate of change, at each episode's first time."""
    assert isinstance(reading, ContextReading)
    return reading.frame.scales.basis, *reading.schedule(time[:, 0])
