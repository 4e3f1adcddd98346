"""Make a context of a record with gaps, such as clouds or outages: fill them, or else mask them."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
import scipy
import torch
import xarray as xr
from scipy import ndimage, special

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Channel, Description
from fieldgen.fields.subsets import spread_out
from fieldgen.models.readout.scales import scales_of
from fieldgen.sampling.record._imputation import learn
from fieldgen.sampling.record.survey import VALUES_AT_ONCE, batches, read

ORIGIN = "origin"
"""The coordinate that says which field of the record each field of a filled context is."""
_LEARNED_VALUES, _FEWEST_LEARNED, _MOST_LEARNED = 2**20, 16, 512
_FEWEST_SEEN, _LEAST_SHARE_SEEN = 200, 0.05
_NEARLY_BLANK = 0.25
"""A field that shows less than this share of what the others usually do would be nearly all guess."""
_LEAST_LEFT_BY_A_MASK = 0.25
FEWEST_TO_SHARE, _COPIES = 6, 24
"""With fewer fields, some cannot be set aside and leave enough to learn from."""


class Gaps:
    """Where a record (sample, [channel,] y, x) has no value."""

    def __init__(self, fields: xr.DataArray, progress: bool) -> None:
        self._fields, self._progress, shape = fields, progress, read(fields, slice(1)).shape[1:]
        self._by_field, self._by_cell = np.zeros((len(fields), shape[0]), int), np.zeros(shape, int)
        self._always, self._has_infinity = np.ones(shape, bool), False
        for place, values in batches(fields, "Finding gaps", progress):
            seen = np.isfinite(values)
            self._by_field[place] = seen.sum((2, 3))
            self._by_cell += seen.sum(0)
            self._always &= seen[self._by_field[place].all(1)].all(0)
            self._has_infinity |= bool(np.isinf(values).any())

    @property
    def exist(self) -> bool:
        """Whether any cell is seen in some fields and not in others. Infinity is a fault, and no gap."""
        return bool((self._by_cell % len(self._fields)).any()) and not self._has_infinity

    @property
    def allow_one_mask(self) -> bool:
        """Whether to mask every cell that is ever missing would leave enough of each channel."""
        left, ever = (cells.sum((1, 2)) for cells in (self._always, self._by_cell > 0))
        return bool(self._by_field.all(1).any() and (left >= _LEAST_LEFT_BY_A_MASK * ever).all())

    def masked(self) -> xr.DataArray:
        """Drop the fields in which a channel is blank, and mask each cell that any other field lacks."""
        fields = self._only(self._by_field.min(1) > 0, "blank")
        always = self._always.reshape(fields.shape[1:])
        return fields.copy(data=np.where(always, fields.data, np.float32("nan")))

    def filled(self, description: Description) -> xr.DataArray:
        """The fields with a draw in each gap. Cells that are never seen stay NaN, unless by chance."""
        self._check_enough(description)
        shares = (self._by_field / (self._by_cell > 0).sum((1, 2))).mean(1)
        kept = shares > _NEARLY_BLANK * shares[shares > 0].mean()
        fields = self._only(kept, "blank or nearly so")
        fields = fields.assign_coords({ORIGIN: ("sample", np.flatnonzero(kept))})
        if (shares[kept] == 1).all() and len(fields) > 1:
            return fields
        fill, mask = _Filler(fields, description, self._progress), self._mask()
        store = _room_for(fields)
        for place, values in batches(fields, "Filling gaps", self._progress):
            store[place] = np.where(mask, np.nan, fill(place, values, mask)).reshape(-1, *fields.shape[1:])
        if len(fields) > 1:
            warnings.warn(
                f"{1 - shares[kept].mean():.2%} of the context's values are missing at times. They are drawn "
                "from what was seen around them, so that whole fields can be learned.",
                stacklevel=5,
            )
        return fields.copy(data=store if isinstance(store, np.ndarray) else dask.array.from_zarr(store))

    def _mask(self) -> np.ndarray:
        """The cells that are never seen, if they are far more than gaps at random would leave."""
        never = self._by_cell == 0
        missing = 1 - self._by_field / (~never).sum((1, 2))
        by_chance = never.mean((1, 2)) <= 4 * missing.prod(0)
        return never & ~by_chance[:, None, None] & (self._by_field.any(1).sum() > 1)

    def _only(self, kept: np.ndarray, fault: str) -> xr.DataArray:
        if kept.all():
            return self._fields
        warnings.warn(
            f"{(~kept).sum()} of the {len(kept)} fields are {fault}, and are not learned from.", stacklevel=6
        )
        return self._fields.isel(sample=kept)

    def _check_enough(self, description: Description) -> None:
        for channel, seen, mask in zip(description.channels, self._by_field.T, self._mask(), strict=True):
            possible = max(np.count_nonzero(seen), 1) * (~mask).sum()
            if seen.sum() < max(min(_FEWEST_SEEN, possible / 2), _LEAST_SHARE_SEEN * possible):
                raise FieldgenError(
                    f"Too little of {channel.name or 'the fields'} was seen to learn from: {seen.sum():,} "
                    f"values, or {seen.sum() / possible:.1%} of the fields that have any. It takes "
                    f"{_FEWEST_SEEN} values and {_LEAST_SHARE_SEEN:.0%}. Give more or clearer fields as the "
                    "context."
                )


def _room_for(fields: xr.DataArray) -> Any:
    """An empty array like these fields. A long record's lies in a temporary folder while it lives."""
    dtype = np.result_type(fields.dtype, np.float32)
    if fields.size <= VALUES_AT_ONCE:
        return np.empty(fields.shape, dtype)
    import zarr

    folder, batch = tempfile.mkdtemp(prefix="fieldgen-"), VALUES_AT_ONCE * len(fields) // fields.size
    chunks = (max(1, batch // 16), *fields.shape[1:])
    store = zarr.create_array(folder, shape=fields.shape, chunks=chunks, dtype=dtype, compressors=None)
    weakref.finalize(store.store, shutil.rmtree, folder, True)
    return store


class _Filler:
    """It learns from some fields of a record, and then fills any of them, as (field, channel, y, x)."""

    def __init__(self, fields: xr.DataArray, description: Description, progress: bool) -> None:
        most = np.clip(_LEARNED_VALUES * len(fields) // fields.size, _FEWEST_LEARNED, _MOST_LEARNED)
        self._chosen, self._description = spread_out(len(fields), most), description
        values, self._random = read(fields, self._chosen), torch.Generator().manual_seed(0)
        self._codes = [_code(one, values[:, at]) for at, one in enumerate(description.channels)]
        scales = scales_of(values.shape[2:], description.grid.wraps, torch.device("cpu"))
        self._gaussian, self._learned = learn(self._encoded(values), scales, self._random, progress)

    def _encoded(self, values: np.ndarray) -> torch.Tensor:
        parts = [encode(values[:, at].astype(float)) for at, (encode, _) in enumerate(self._codes)]
        return torch.from_numpy(np.stack(parts, 1, dtype=np.float32))

    def __call__(self, place: slice, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        gaps, places = np.isnan(values), place.start + np.arange(len(values))
        drawn, is_learned = np.zeros(values.shape), np.isin(places, self._chosen)
        drawn[is_learned] = self._learned.numpy()[np.isin(self._chosen, places)]
        if (due := (gaps & ~mask).any((1, 2, 3)) & ~is_learned).any():
            drawn[due] = self._gaussian.filled(self._encoded(values[due]), self._random).numpy()
        for at, (_, decode) in enumerate(self._codes):
            values[:, at] = np.where(gaps[:, at], decode(drawn[:, at]), values[:, at])
        self._description.relate(values.swapaxes(0, 1), ~gaps.swapaxes(0, 1))
        return values


Map = Callable[[np.ndarray], np.ndarray]


def _code(channel: Channel, some: np.ndarray) -> tuple[Map, Map]:
    """From a channel's fields to values that are about standard normal, and back."""
    known = some[np.isfinite(some)].astype(float)
    if not known.size:
        raise FieldgenError(
            f"Too few fields show {channel.name} to learn from. Leave out those that lack it."
        )
    if period := channel.period:
        start = scipy.stats.circmean(known, period) - period / 2
        return lambda one: (one - start) % period / period * 4, lambda one: channel.clip(
            start + one * period / 4
        )
    if np.isinf([channel.least, channel.greatest]).all():
        mean, size = known.mean(), known.std()
        return lambda one: (one - mean) / (size or 1), lambda one: mean + one * size
    known.sort()
    levels = (np.arange(len(known)) + 0.5) / len(known)

    def normal_scores(values: np.ndarray) -> np.ndarray:
        """Of equal values, such as dry cells, those amid high ones rank highest."""
        low, high = (np.searchsorted(known, values, side) / len(known) for side in ("left", "right"))
        seen, noise = np.isfinite(values), np.random.default_rng(0).standard_normal(values.shape)
        total, weight = ndimage.gaussian_filter([(low + 0.03 * noise) * seen, seen], 2, axes=(2, 3))
        around = total / np.maximum(weight, 1e-9)
        for bound in (channel.least, channel.greatest):
            tied = values == bound
            low[tied] = high[tied] = low[tied] + (high - low)[tied] * scipy.stats.rankdata(around[tied]) / (
                tied.sum() + 1
            )
        return np.where(seen, special.ndtri(((low + high) / 2).clip(levels[0], levels[-1])), np.nan)

    return normal_scores, lambda one: np.interp(special.ndtr(one), levels, known)


def with_enough_fields(fields: xr.DataArray, wraps: tuple[bool, bool]) -> xr.DataArray:
    """Make a few filled fields into many, by shifting and mirroring them, so that all places are alike."""
    if len(fields) >= FEWEST_TO_SHARE:
        return fields
    values, random = read(fields, slice(None)), np.random.default_rng(0)
    never, shape = np.isnan(values[0]), values.shape[2:]
    for at, mask in enumerate(never):
        row, column = ndimage.distance_transform_edt(mask, return_distances=False, return_indices=True)
        values[:, at] = values[:, at, row, column]
    copies = values[np.arange(_COPIES) % len(values)]
    for copy in copies:
        for axis, side, wrap in zip((1, 2), shape, wraps, strict=True):
            places = np.arange(side) if wrap else np.r_[0:side, side - 1 : -1 : -1]
            copy[:] = copy.take(
                np.roll(places[:: random.choice([-1, 1])], random.integers(2 * side))[:side], axis
            )
    data = np.where(never, np.nan, copies).reshape(_COPIES, *fields.shape[1:])
    coords = {name: one.variable for name, one in fields.coords.items() if "sample" not in one.dims}
    return xr.DataArray(data, coords, fields.dims, fields.name, fields.attrs)
