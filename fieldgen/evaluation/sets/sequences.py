"""Cut a set of fields into sequences: a set whose samples have axes (time, y, x)."""

from dataclasses import replace

import numpy as np
import xarray as xr

from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.fields import describe_channel
from fieldgen.fields.subsets import spread_out

Runs = list[np.ndarray]
"""The places of consecutive fields."""

_PARTS_OF_LONG_RUNS = 8
_SEQUENCES_INSPECTED = 8
# The autocorrelation needs no whole seasons, and more pieces make its interval surer.
_PIECES, _SHORTEST_PIECE = 32, 12


def usual_length(runs: Runs) -> int:
    """The length of the run in which the median field lies."""
    lengths = np.sort([len(run) for run in runs])
    return int(np.repeat(lengths, lengths)[(lengths.sum() - 1) // 2])


def common_length(generated: Runs, reference: Runs) -> int:
    """The longest sequences that both sets give several of. Spells, totals and maxima grow with it."""
    length = min(usual_length(generated), usual_length(reference))
    if len(generated) == len(reference) == 1:
        return length // _PARTS_OF_LONG_RUNS
    return min(length, *(sum(map(len, runs)) // 2 for runs in (generated, reference)))


def piece_length(reference: Runs, length: int) -> int:
    """An even share of `length` that cuts the reference into some 32 pieces."""
    shortest = max(sum(map(len, reference)) // _PIECES, _SHORTEST_PIECE)
    return length // max(length // shortest, 1)


def windows(runs: Runs, length: int) -> np.ndarray:
    """The places (sequence, time) of as many sequences as fit into each run, from its start."""
    return np.concatenate([run[: len(run) - len(run) % length] for run in runs]).reshape(-1, length)


def as_sequences(fields: FieldSet, places: np.ndarray) -> FieldSet:
    """The fields at `places` (sequence, time). Each sequence is resampled whole."""
    values = fields.data[places.ravel()].data.reshape(*places.shape, *fields.grid.shape)
    data = xr.Variable(("sequence", "time", "y", "x"), values)
    return replace(fields, data=data, labels=np.arange(len(places)))


def area_mean(values: np.ndarray, grid: Grid) -> np.ndarray:
    """The mean over the last two axes of the values that are not NaN."""
    weights = ~np.isnan(values) * (grid.areas if grid.area_weighted else 1.0)
    with np.errstate(invalid="ignore"):
        return (weights * np.nan_to_num(values)).sum((-2, -1)) / weights.sum((-2, -1))


def mean_map(sequences: FieldSet) -> np.ndarray:
    """Each cell's mean over all times of all sequences, before any resampling."""
    count, total = sequences.whole.total("mean map", lambda batch: present_and_total(batch, (0, 1)))
    return total / np.where(count, count, np.nan)


def holds_rain(sequences: FieldSet) -> bool:
    """Whether true sequences are never negative and often zero."""

    def inspect() -> bool:
        some = sequences.whole[spread_out(len(sequences), _SEQUENCES_INSPECTED)].load()
        return describe_channel(some.reshape(-1, *sequences.grid.shape)).is_rain

    return sequences.keep("holds rain", inspect)


def present_and_total(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """How many of the values are not NaN, and their sum. Both add up over batches."""
    return np.stack([(~np.isnan(values)).sum(axis), np.nansum(values, axis)])
