"""Have a model read the anomalies of a record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from fieldgen.core.progress import progress_bar
from fieldgen.models import ScoreOperator, Tuned
from fieldgen.sampling._ensemble import Ensemble
from fieldgen.sampling._velocity import Solenoidal
from fieldgen.sampling.context import Context
from fieldgen.sampling.options import Options
from fieldgen.sampling.record.likeness import usual_stride
from fieldgen.sampling.record.record import Record

MOST_SAMPLES, _MOST_TUNED_ON = 10_000_000, 128
_MOST_IN_PILOT, _PILOT_VALUES = 512, 2**17
"""A small region rains all at once, so only many fields show its tail. A longer pilot costs time."""


class ModelDrawer(NamedTuple):
    """An ensemble of a record's anomalies, or with a `flow`, of the vorticities of its velocities."""

    ensemble: Ensemble
    flow: Solenoidal | None
    pilot_size: int
    """The fewest samples to calibrate on."""

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        drawn = self.ensemble.draw(seed, indices)
        return self.flow.velocity(drawn, seed, indices) if self.flow else drawn

    def shown(self, anomalies: np.ndarray) -> np.ndarray:
        """What the ensemble would be shown of some anomalies."""
        return self.flow.vorticity(anomalies) if self.flow else anomalies

    def of_sequences(
        self, drawn: np.ndarray, seed: int, numbers: Sequence[int], last: np.ndarray | None
    ) -> np.ndarray:
        """The inverse of `shown`. Each of the sequences keeps one mean flow: that of any `last` field."""
        if self.flow is None:
            return drawn
        flow = self.flow if last is None else replace(self.flow, means=np.tile(last.mean((1, 2)), (2, 1)))
        return flow.velocity(drawn, seed, numbers)

    def pilot(self) -> np.ndarray:
        drawn = self.ensemble.pilot(self.pilot_size)
        return self.flow.velocity(drawn, 0, range(len(drawn))) if self.flow else drawn


class Reader:
    """Call it with some anomalies of a record, to get their drawer. One model is tuned for all such sets."""

    def __init__(
        self, context: Context, record: Record, options: Options, device: torch.device, progress: bool
    ) -> None:
        self._context, self._record, self._options = context, record, options
        self._device, self._progress = device, progress

    def __call__(self, anomalies: np.ndarray) -> ModelDrawer:
        options = self._options
        ensemble = Ensemble(
            self._model, self._tensor(anomalies), options.sampler, options.steps, self._progress
        )
        represented = len(self._context.fields) * len(anomalies) // self._context.most
        pilot_size = min(represented, _MOST_IN_PILOT, _PILOT_VALUES // anomalies[0].size)
        return ModelDrawer(ensemble, self._flow, pilot_size)

    def _tensor(self, anomalies: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self._flow.vorticity(anomalies) if self._flow else anomalies)[None].to(
            self._device
        )

    def _all_year(self, most: int) -> np.ndarray:
        stride = usual_stride(self._record, self._context.description.grid.periodic)
        return self._record.anomalies(self._record.choose(most, stride=stride))

    @cached_property
    def _flow(self) -> Solenoidal | None:
        may_be_one = self._context.description.grid.periodic and not self._context.is_learned
        return Solenoidal.find(self._all_year(self._context.most)) if may_be_one else None

    @cached_property
    def _model(self) -> ScoreOperator:
        return self.tuned(self._options.tune).model if self._options.tune else self._context.model

    def tuned(self, steps: int) -> Tuned:
        fields = self._tensor(self._all_year(min(self._context.most, _MOST_TUNED_ON)))
        with progress_bar("Tuning", steps, self._progress) as advance:
            return self._context.model.tuned(fields, steps, advance, self._options.from_nothing)
