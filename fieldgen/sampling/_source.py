"""All the steps from a checked context to finished samples."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np
import torch

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.progress import progress_bar
from fieldgen.sampling._context import Context
from fieldgen.sampling._ensemble import Ensemble
from fieldgen.sampling._misfit import Misfit
from fieldgen.sampling._velocity import Solenoidal
from fieldgen.sampling.record.dates import Occasion
from fieldgen.sampling.record.sampler import Drawer, RecordSampler
from fieldgen.sampling.record.survey import read, spread_out

_CHANNELS = {"vorticity": 1, "velocity": 2}
_MOST_FIELDS_WATCHED = 32


class Choices(NamedTuple):
    """The arguments of `Generator.sample` that say how to sample."""

    periodic: bool | None
    tune: int
    quantity: str | None
    sampler: str | None
    steps: int | None
    occasion: Occasion
    mask_missing: bool


class _Flow(NamedTuple):
    """Draws velocities from an ensemble of their vorticities."""

    ensemble: Ensemble
    flow: Solenoidal

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        return self.flow.velocity(self.ensemble.draw(seed, indices), seed, indices)

    def pilot(self) -> np.ndarray:
        vorticities = self.ensemble.pilot()
        return self.flow.velocity(vorticities, 0, range(len(vorticities)))


class Source:
    """Draws samples in the context's units and within its bounds."""

    sampler: str
    batch_size: int

    def __init__(self, context: Context, choices: Choices, device: torch.device, progress: bool) -> None:
        self._choices, self._device, self._progress = choices, device, progress
        self._model = model = context.model
        _check(choices, context.tensor.shape[2])
        # A model of one family has learned its fields whole, and a periodic grid has no seasons.
        is_dated = choices.occasion != Occasion() or (model.serves_any_layout and not model.layout.periodic)
        occasion = choices.occasion if is_dated else None
        self.record = RecordSampler(context.survey, self._make, occasion, context.tensor.shape[1], progress)
        self._misfit = None
        if model.serves_any_layout:
            alike = np.flatnonzero(choices.occasion.fields_in_season(context.fields))
            if len(alike) > 1:
                watched = read(context.fields, alike[spread_out(len(alike), _MOST_FIELDS_WATCHED)])
                self._misfit = Misfit(watched, choices.tune > 0)

    def _make(self, sets: list[np.ndarray]) -> Sequence[Drawer]:
        """A generator for each set of fields. One model is tuned for them all."""
        model, choices = self._model, self._choices
        flow = None
        if model.serves_any_layout and model.layout.periodic:
            flow = Solenoidal.find(np.concatenate(sets))
        tensors = [
            torch.from_numpy(flow.vorticity(one) if flow else one)[None].to(self._device) for one in sets
        ]
        if choices.tune:
            with progress_bar("Tuning", choices.tune, self._progress) as advance:
                model = model.tuned(torch.cat(tensors, 1), choices.tune, advance)
        ensembles = [Ensemble(model, one, choices.sampler, choices.steps, self._progress) for one in tensors]
        self.sampler, self.batch_size = ensembles[0].sampler, ensembles[0].batch_size
        return [_Flow(each, flow) if flow else each for each in ensembles]

    def drawer(self, seed: int) -> Callable[[range], np.ndarray]:
        """From indices to their samples, (field, channel, y, x). It can be sent to another process."""
        return partial(_draw, self.record, self.batch_size, seed)

    def watch(self, samples: np.ndarray) -> None:
        """Warn if the first samples show that the model does not serve the context."""
        if self._misfit:
            self._misfit.watch(samples)


def _draw(record: RecordSampler, size: int, seed: int, indices: range) -> np.ndarray:
    return np.concatenate([record.draw(seed, indices[at : at + size]) for at in range(0, len(indices), size)])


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
