"""A context that a model has been fitted to."""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from fieldgen.fields import describe
from fieldgen.sampling._context import read_context
from fieldgen.sampling.record._cycle import Cycle
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.limits import find_limits
from fieldgen.sampling.record.survey import read, spread_out


class Record:
    dtype = np.float32

    def __init__(self, survey: Any, most: int) -> None:
        self.dates, self._survey, self._most = Dates.of(survey.fields), survey, most
        if self.dates:
            self._cycle = Cycle(survey, find_limits(survey), self.dates, False)
            self.rooted = self._cycle._rooted

    def anomalies(self) -> np.ndarray:
        chosen = spread_out(len(self._survey.fields), self._most)
        return self._cycle.anomalies(read(self._survey.fields, chosen), chosen)

    def affine(self, dates: Any) -> tuple[np.ndarray, np.ndarray]:
        cycle = self._cycle
        gain = cycle._gain_at(dates).astype(float)
        return cycle._centre * (1 - gain) + cycle._at(cycle._shift, dates), gain


class FittedContext:
    def __init__(self, generator: Any, context: Any, periodic: Any, mask_missing: bool, steps: Any) -> None:
        self.run, self.device = generator._description, generator._device
        self.description = describe(context, periodic)[1]
        self.fields, tensor, self.model, self.survey = read_context(
            context, generator._model, self.run["family"], periodic, mask_missing
        )
        self.most, self.options = tensor.shape[1], SimpleNamespace(steps=steps)
        self.token = (generator, steps, periodic, self.fields)

    @cached_property
    def cellwise(self) -> Record:
        return Record(self.survey, self.most)
