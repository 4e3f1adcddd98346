"""Read a record of any length a batch at a time: check it, and note its range and some of its values."""

from collections.abc import Callable, Iterator

import numpy as np
import xarray as xr
from dask.base import tokenize

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.fields.subsets import spread_out

VALUES_AT_ONCE = 2**21
_NOTED_VALUES, _FEWEST_NOTED_IN_A_FIELD = 2**20, 8


def read(fields: xr.DataArray, which: slice | np.ndarray) -> np.ndarray:
    """A copy of some fields, as (field, channel, y, x), in float32 unless they are more precise."""
    values = np.array(fields.variable[which].values, np.result_type(fields.dtype, np.float32))
    return values.reshape(len(values), -1, *fields.shape[-2:])


def batches(fields: xr.DataArray, purpose: str, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
    """Each batch's place in the record, and its values. Only a record of several batches shows a bar."""
    count = len(fields)
    size = max(1, VALUES_AT_ONCE * count // fields.size)
    with progress_bar(purpose, count, progress and count > size) as advance:
        for start in range(0, count, size):
            values = read(fields, place := slice(start, start + size))
            yield place, values
            advance(len(values))


def fingerprint(fields: xr.DataArray) -> str:
    """What tells these fields from any others. Their file's name would not, as it may hold others by now."""
    parts = [tokenize(np.ascontiguousarray(values)) for _, values in batches(fields, "", progress=False)]
    labels = {name: (item.dims, item.values, item.attrs) for name, item in fields.coords.items()}
    return tokenize(fields.name, fields.attrs, labels, parts)


class Survey:
    """One pass over fields (sample, [channel,] y, x), or over what `encode` makes of each batch of them.

    If `masks` are allowed, NaN in the same cells of every field is one. Any other NaN is a fault.
    """

    low: np.ndarray
    high: np.ndarray
    """The least and the greatest value of each cell, as (channel, y, x). They are NaN under the mask."""
    values: np.ndarray
    """Values from every field, as (field, channel, place). Each field has them at its own `cells`."""

    def __init__(
        self,
        fields: xr.DataArray,
        masks: bool = True,
        progress: bool = False,
        encode: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self.fields, self._encode, count = fields, encode, len(fields)
        first = self.read(slice(1))[0]
        channels, size, noted = (
            len(first),
            first[0].size,
            max(_NOTED_VALUES // count, _FEWEST_NOTED_IN_A_FIELD),
        )
        self.cells = (
            np.broadcast_to(np.arange(size), (count, size))
            if noted >= size
            else np.random.default_rng(0).integers(size, size=(count, noted), dtype=np.int32)
        )
        self.values = np.empty((count, channels, self.cells.shape[1]), first.dtype)
        self.low = self.high = np.full_like(first, np.nan)
        gaps, first_gap = np.zeros(self.low.shape, int), np.full(self.low.shape, count)
        for place, values in self.batches("Reading", progress):
            self.low = np.fmin(self.low, np.fmin.reduce(values))
            self.high = np.fmax(self.high, np.fmax.reduce(values))
            self.values[place] = np.take_along_axis(
                values.reshape(len(values), channels, -1), self.cells[place, None], 2
            )
            if (missing := ~np.isfinite(values)).any():
                first_gap = np.where((gaps == 0) & missing.any(0), place.start + missing.argmax(0), first_gap)
                gaps += missing.sum(0)
        is_mask = np.isnan(self.low) & ~np.isnan(self.low).all((1, 2), keepdims=True) & masks
        _check_gaps(np.where(is_mask, 0, gaps), np.where(is_mask, count, first_gap), masks)
        if not self.varies.any():
            raise FieldgenError(
                "The context's fields are all the same. Give at least two different snapshots."
            )

    @property
    def varies(self) -> np.ndarray:
        """The cells that are neither masked nor constant."""
        return self.high > self.low

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each channel, in the cells that vary."""
        return (
            self.low.min((1, 2), initial=np.inf, where=self.varies),
            self.high.max((1, 2), initial=-np.inf, where=self.varies),
        )

    @property
    def is_filled(self) -> np.ndarray:
        """The cells that always hold one value beyond those of the others, as land may."""
        low, high = (end[:, None, None] for end in self.ends)
        return (self.low == self.high) & ((self.low < low) | (self.high > high))

    def read(self, which: slice | np.ndarray) -> np.ndarray:
        return self._encode(read(self.fields, which))

    def some(self) -> np.ndarray:
        """One batch of fields from all along the record."""
        return self.read(spread_out(len(self.fields), max(2, VALUES_AT_ONCE // self.low.size)))

    def batches(self, purpose: str, progress: bool) -> Iterator[tuple[slice, np.ndarray]]:
        return ((place, self._encode(values)) for place, values in batches(self.fields, purpose, progress))

    def __getstate__(self) -> dict[str, object]:
        """Another process needs what was found, and not the record, which it may be unable to open."""
        return {name: value for name, value in vars(self).items() if name != "fields"}

    def noted(self, channel: int, where: np.ndarray, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The values of one channel that were noted in some cells, (y, x), of some fields."""
        return self.values[which, channel][where.ravel()[self.cells[which]]]


def _check_gaps(gaps: np.ndarray, first_gap: np.ndarray, can_mask: bool) -> None:
    if not gaps.any():
        return
    _, row, column = np.unravel_index(first_gap.argmin(), first_gap.shape)
    raise FieldgenError(
        f"The context has {gaps.sum()} NaN or infinite values, the first in field {first_gap.min()} at "
        f"y={row}, x={column}. Drop or mend those fields{', or set infinity to NaN' * can_mask}."
    )
