"""A set of single-channel fields that is read in batches, so that it need not fit in memory."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._grid import Grid

T = TypeVar("T")

_BATCH_PIXELS = 2**16  # in float64, a batch and its temporaries stay in the cache
_TASK_PIXELS = 2**22  # enough work for one dask task to outweigh its scheduling
_FAN_IN = 8


class PixelSummary(NamedTuple):
    """Maps, each (y, x), of what a set holds at each pixel. Missing values count for nothing."""

    present: np.ndarray
    nonzero: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, batch: np.ndarray) -> Self:
        missing = np.isnan(batch)
        values = np.where(missing, 0.0, batch)
        counts = (~missing).sum(0), (values != 0).sum(0)
        return cls(*counts, values.sum(0), (values**2).sum(0), np.fmin.reduce(batch), np.fmax.reduce(batch))

    def merge(self, other: "PixelSummary") -> "PixelSummary":
        rules = (np.add, np.add, np.add, np.add, np.fmin, np.fmax)
        return PixelSummary(*(rule(a, b) for rule, a, b in zip(rules, self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class FieldSet:
    """Fields with axes (sample, y, x): in memory, lazily read or dask-backed. `role` names them in errors.

    `prepare` changes the fields as they are read.
    """

    data: xr.Variable
    grid: Grid
    role: str
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray
    _statistics: dict[Hashable, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.data.shape[0]

    def __getitem__(self, samples: slice | np.ndarray) -> Self:
        return replace(self, data=self.data[samples])

    def reduce(self, function: Callable[[np.ndarray], T], combine: Callable[[Iterable[T]], T]) -> T:
        """Apply `function` to float64 batches, and `combine` the results in order, perhaps in stages."""
        work = partial(_reduce_batches, function, combine, self.role, self.prepare)
        if self.data.chunks is None:
            return work(self.data)
        from dask import delayed

        count = max(1, _TASK_PIXELS // self.data[0].size)
        blocks = self.data.data.rechunk((count, -1, -1)).to_delayed().ravel()
        parts = [delayed(work)(block) for block in blocks]
        while len(parts) > 1:
            parts = [delayed(combine)(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        return parts[0].compute()

    def per_field(self, function: Callable[..., np.ndarray], *options: Hashable) -> np.ndarray:
        """`function(batch, grid, *options)` for all fields, sample first. It is computed once and kept."""
        key, grid = (function, *options), self.grid
        if key not in self._statistics:
            self._statistics[key] = self.reduce(lambda batch: function(batch, grid, *options), concatenate)
        return self._statistics[key]

    def load(self) -> np.ndarray:
        """All the fields, in memory and in float64."""
        return self.reduce(np.asarray, concatenate)

    @cached_property
    def summary(self) -> PixelSummary:
        """Counts, sums and extremes at each pixel."""
        summary = self.reduce(PixelSummary.of, partial(reduce, PixelSummary.merge))
        if not summary.present.any():
            raise FieldgenError(f"The {self.role} fields hold only NaN. Check the variable and its mask.")
        return summary

    def require_finite(self, statistic: np.ndarray, needs: str) -> np.ndarray:
        """Return a per-field statistic, unless missing values have spoilt it."""
        spoilt = np.flatnonzero(np.isnan(statistic).any(axis=1))
        if spoilt.size:
            raise FieldgenError(
                f"{spoilt.size} of the {len(self)} {self.role} fields hold NaN (first: sample {spoilt[0]}), "
                f"and {needs}"
            )
        return statistic


def concatenate(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Join the results of batches along the sample axis."""
    return np.concatenate(list(parts))


def _reduce_batches(
    function: Callable[[np.ndarray], T],
    combine: Callable[[Iterable[T]], T],
    role: str,
    prepare: Callable[[np.ndarray], np.ndarray],
    data: Any,
) -> T:
    def batches() -> Iterable[np.ndarray]:
        pixels = data.shape[1] * data.shape[2]
        read, step = max(1, _TASK_PIXELS // pixels), max(1, _BATCH_PIXELS // pixels)
        for start in range(0, data.shape[0], read):
            block = prepare(np.asarray(data[start : start + read]))
            if np.isinf(block).any():
                raise FieldgenError(f"The {role} fields hold infinite values. Drop them, or set them to NaN.")
            for at in range(0, len(block), step):
                yield np.asarray(block[at : at + step], dtype=np.float64)

    return combine(map(function, batches()))


def shared_pixels(*sets: FieldSet, complete: bool = False) -> np.ndarray:
    """The pixels at which every set has data: in some of its fields, or with `complete` in all of them."""
    shared = np.all([fields.summary.present >= (len(fields) if complete else 1) for fields in sets], axis=0)
    if not shared.any():
        which = "every field" if complete else "both sets"
        raise FieldgenError(f"No pixel has data in {which}. Fill the gaps, or drop the fields with most NaN.")
    return shared


def share_mask(*sets: FieldSet) -> tuple[FieldSet, ...]:
    """The sets, with NaN in all of them at each pixel that any of them masks throughout."""
    valid = shared_pixels(*sets)
    if valid.all():
        return sets
    return tuple(replace(fields, prepare=lambda block: np.where(valid, block, np.nan)) for fields in sets)


def fill_mask(*sets: FieldSet) -> tuple[FieldSet, ...]:
    """The sets, with each pixel that any of them masks throughout taking its nearest valid pixel's value."""
    valid = shared_pixels(*sets)
    if valid.all():
        return sets
    _, (rows, columns) = distance_transform_edt(~valid, sets[0].grid.spacing, return_indices=True)
    return tuple(replace(fields, prepare=lambda block: block[:, rows, columns]) for fields in sets)
