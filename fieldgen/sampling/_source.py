"""All the steps from a checked context to finished samples."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch

from fieldgen._errors import FieldgenError, unknown
from fieldgen._progress import progress_bar
from fieldgen.sampling._bounds import Bounds
from fieldgen.sampling._context import Context
from fieldgen.sampling._ensemble import Ensemble
from fieldgen.sampling._misfit import Misfit
from fieldgen.sampling._velocity import Solenoidal

_CHANNELS = {"vorticity": 1, "velocity": 2}


class Choices(NamedTuple):
    """The arguments of `Generator.sample` that say how to sample."""

    periodic: bool | None
    tune: int
    quantity: str | None
    sampler: str | None
    steps: int | None


class Source:
    """Draws samples in the context's units and within its bounds."""

    def __init__(self, context: Context, choices: Choices, device: torch.device, progress: bool) -> None:
        fields, tensor, model = context
        _check(choices, tensor.shape[2])
        self._misfit = Misfit(tensor[0].numpy(), choices.tune > 0) if model.serves_any_layout else None
        self._flow = None
        if model.serves_any_layout and model.layout.periodic:
            self._flow = Solenoidal.find(tensor[0].numpy())
        modelled = torch.from_numpy(self._flow.vorticity(tensor[0].numpy()))[None] if self._flow else tensor
        if choices.tune:
            with progress_bar("Tuning", choices.tune, progress) as advance:
                model = model.tuned(modelled.to(device), choices.tune, advance)
        self._ensemble = Ensemble(model, modelled.to(device), choices.sampler, choices.steps)
        self.sampler, self.batch_size = self._ensemble.sampler, self._ensemble.batch_size
        self._bounds = None if self._flow else Bounds(fields, tensor, model.layout, self._ensemble.pilot)

    def draw(self, seed: int, indices: range) -> np.ndarray:
        """The samples at `indices`, as (field, channel, y, x)."""
        samples = self._ensemble.draw(seed, indices)
        samples = self._flow.velocity(samples, seed, indices) if self._flow else samples
        samples = self._bounds(samples) if self._bounds else samples
        if self._misfit:
            self._misfit.watch(samples)
        return samples


def _check(choices: Choices, channels: int) -> None:
    if not isinstance(choices.tune, Integral) or choices.tune < 0:
        raise FieldgenError(f"tune is {choices.tune!r}. Give a whole number of steps, such as 200, or 0.")
    if choices.quantity not in (None, *_CHANNELS):
        raise unknown("quantity", choices.quantity, _CHANNELS)
    if choices.quantity and channels != _CHANNELS[choices.quantity]:
        raise FieldgenError(
            f"A {choices.quantity} has {_CHANNELS[choices.quantity]} channel(s), and the context {channels}. "
            "Choose them with --variable, or leave --quantity out."
        )
