"""All that a record says apart from its weather: how its variables are coded, and their cycles."""

from functools import cached_property
from typing import Self

import numpy as np

from fieldgen.fields import Description
from fieldgen.fields.subsets import spread_in_time
from fieldgen.sampling.record._cycle import Cycle
from fieldgen.sampling.record._recoding import Recoding
from fieldgen.sampling.record.bounds import Bounds
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.survey import Survey


class Record:
    """Turns a record's fields into anomalies, which a generator is shown, and its samples into fields.

    All have axes (field, channel, y, x). `survey` is of the generator's channels.
    """

    def __init__(
        self,
        given: Survey,
        bounds: Bounds,
        recoding: Recoding,
        is_dated: bool,
        like: Self | None,
        progress: bool,
    ) -> None:
        self.bounds, self._recoding, self._progress = bounds, recoding, progress
        self.channels, self.dtype = recoding.channels, recoding.dtype
        self.survey = Survey(given.fields, progress=progress, encode=recoding.encode)
        self.dates = Dates.of(given.fields) if is_dated else None
        self.cycle: Cycle | None = None
        if self.dates:
            self.cycle = Cycle(self.survey, self.channels, self.dates, like.cycle if like else None, progress)

    @classmethod
    def of(
        cls,
        survey: Survey,
        description: Description,
        *,
        is_dated: bool = True,
        combine: bool = True,
        rescale: bool = True,
        progress: bool = False,
    ) -> Self:
        """Unless it `is_dated`, a record's dates are ignored. `combine` and `rescale` are `Recoding`'s."""
        values = survey.some()
        bounds = Bounds(description, survey, values)
        return cls(
            survey, bounds, Recoding(bounds, survey, values, combine, rescale), is_dated, None, progress
        )

    def refitted(self, survey: Survey) -> Self:
        """The same bounds, coding and terms, with the cycle's weights from some other fields."""
        return type(self)(survey, self.bounds, self._recoding, bool(self.dates), self, self._progress)

    @property
    def rooted(self) -> np.ndarray:
        """The channels whose anomalies are those of their cube root."""
        return self.cycle.rooted if self.cycle else np.zeros(len(self.channels), bool)

    def choose(self, most: int, members: np.ndarray | None = None, stride: int = 1) -> np.ndarray:
        """Up to `most` fields that stand for these `members` of the record, by default for all.

        They lie a `stride` apart or more, if that leaves two.
        """
        members = np.arange(len(self.survey.fields)) if members is None else members
        members = self.cycle.telling(members) if self.cycle else members
        members = members[:: max(1, min(stride, len(members) // 2))]
        labels = self.survey.fields["sample"].isel(sample=members)
        return members[spread_in_time(labels, most)]

    def anomalies(self, chosen: np.ndarray) -> np.ndarray:
        """What a generator is shown of some fields."""
        return self.cycle.anomalies(chosen) if self.cycle else self.survey.read(chosen)

    def with_cycle(self, anomalies: np.ndarray, dates: Dates | None) -> np.ndarray:
        """A generator's samples, given the cycles and the trend of their dates."""
        return self.cycle.restore(anomalies, self._covered(dates)) if self.cycle else anomalies

    def without_cycle(self, fields: np.ndarray, dates: Dates | None) -> np.ndarray:
        """The inverse of `with_cycle`."""
        return self.cycle.remove(fields, self._covered(dates)) if self.cycle else fields

    def encode(self, fields: np.ndarray) -> np.ndarray:
        """From the variables to the generator's channels."""
        return self._recoding.encode(fields)

    def decode(self, drawn: np.ndarray) -> np.ndarray:
        """From the generator's channels to the variables, within their bounds."""
        return self.bounds(self._recoding.decode(drawn)).astype(self.dtype)

    def restore(self, anomalies: np.ndarray, dates: Dates | None) -> np.ndarray:
        """The variables that anomalies stand for at some dates, in float64 and with no calibration."""
        return self._recoding.decode(self.with_cycle(anomalies, dates))

    def affine(self, dates: Dates | None) -> tuple[np.ndarray, np.ndarray]:
        """If it does not `combine`: value = offset + gain × anomaly, or the cube of that where `rooted`.

        Both are (date or 1, channel, y, x). Without dates they are those of the record's mean state.
        """
        shape = (1, *self.survey.low.shape)
        offset, gain = (
            self.cycle.affine(self._covered(dates)) if self.cycle else (np.zeros(shape), np.ones(shape))
        )
        level, scale = self._recoding.affine()
        scale = np.where(self.rooted[:, None, None], np.cbrt(scale), scale)
        return level + scale * offset, scale * gain

    def trend(self, dates: Dates | None) -> np.ndarray:
        """What the trend adds to the area mean, as (date or 1, channel)."""
        return self.cycle.trend(dates) if self.cycle and dates else np.zeros((1, len(self.channels)))

    @cached_property
    def summaries(self) -> np.ndarray:
        """The least, mean and greatest of the cells that vary, less the trend, as (field, channel, 3)."""
        found, varies = np.zeros((len(self.survey.fields), len(self.channels), 3)), self.survey.varies
        for place, fields in self.survey.batches("Finding the extremes", self._progress):
            for channel in np.flatnonzero(varies.any((1, 2))):
                values = fields[:, channel, varies[channel]]
                found[place, channel] = np.stack(
                    [values.min(1), values.mean(1, dtype=float), values.max(1)], 1
                )
        return found - self.trend(self.dates)[..., None]

    def _covered(self, dates: Dates | None) -> Dates | None:
        return dates.within(self.dates) if dates and self.dates else None
