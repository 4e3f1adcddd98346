"""What a whole sequence adds up to: its longest spells, its total, and its greatest sum over a few steps.

All three grow with the length, so the sets are cut into sequences of one `length`: by default that of their
runs, such as a season. ⟨ ⟩ is a mean over cells and sequences.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Unpack

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score
from fieldgen.evaluation.inputs.sequences import score_sequences
from fieldgen.evaluation.scores.rain import TRACE
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.sequences import area_mean, holds_rain, mean_map, present_and_total

_BLOCK = 5


def longest_spells(
    fields: Fields,
    *,
    threshold: float | None = None,
    length: int | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """The mean length in steps of a sequence's longest `spell` "above" `threshold`, and at or "below" it.

        ⟨most consecutive steps with x > threshold⟩,   and the same for x ≤ threshold

    For rain these are wet and dry spells, by default about 1% of the mean. For other fields the default is
    each cell's own mean.

    Examples
    --------
    >>> rain = np.array([0, 3, 3, 0, 0, 0, 0, 3, 0, 0.0])[:, None, None] * np.ones((4, 6))
    >>> longest_spells(rain, threshold=1, axes="time,y,x").values
    array([2., 4.])
    """

    def spells(sequences: FieldSet) -> xr.DataArray:
        return xr.DataArray(_spells(sequences, sequences, threshold), {"spell": ["above", "below"]})

    return score_sequences(spells, {"given": fields}, length, area_weighted, dims)


def spell_error(
    generated: Fields,
    reference: Fields,
    *,
    threshold: float | None = None,
    length: int | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The greater relative error of the two `longest_spells` S, about the reference's threshold.

        max |S_generated / S_reference − 1|

    Examples
    --------
    >>> long, short = (np.arange(48)[:, None, None] // days % 2 * np.ones((4, 6)) for days in (4, 3))
    >>> spell_error(short, long, length=24, axes="time,y,x")
    0.25
    """
    sets = {"generated": generated, "reference": reference}
    return score_sequences(partial(spell_distance, threshold=threshold), sets, length, area_weighted, dims)


def total_spread(
    fields: Fields, *, length: int | None = None, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """How much a cell's total T differs from one sequence to another, as wet winters do from dry ones.

        √(mean over cells of the unbiased variance of T)

    Examples
    --------
    >>> rain = np.arange(3.0)[:, None, None, None] * np.ones((10, 4, 6))  # totals of 0, 10 and 20
    >>> total_spread(rain, axes="sample,time,y,x")
    10.0
    """
    return score_sequences(_total_spread, {"given": fields}, length, area_weighted, dims)


def total_spread_error(
    generated: Fields,
    reference: Fields,
    *,
    length: int | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The relative error of the `total_spread` s. It sees slow variation that is missing.

        |s_generated / s_reference − 1|

    Examples
    --------
    >>> rain = np.arange(3.0)[:, None, None, None] * np.ones((10, 4, 6))
    >>> total_spread_error(rain / 2, rain, axes="sample,time,y,x")
    0.5
    """
    sets = {"generated": generated, "reference": reference}
    return score_sequences(total_spread_distance, sets, length, area_weighted, dims)


def block_maximum(
    fields: Fields,
    *,
    steps: int = _BLOCK,
    length: int | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The mean of a sequence's greatest sum over `steps` steps. For daily rain it is the index Rx5day.

        ⟨max_t (x(t) + … + x(t + steps − 1))⟩

    Examples
    --------
    >>> rain = np.array([9, 0, 0, 0, 0, 0, 4, 4, 4, 0.0])[:, None, None] * np.ones((4, 6))
    >>> block_maximum(rain, axes="time,y,x")
    12.0
    """
    return score_sequences(partial(_maximum, steps=steps), {"given": fields}, length, area_weighted, dims)


def block_maximum_error(
    generated: Fields,
    reference: Fields,
    *,
    steps: int = _BLOCK,
    length: int | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The error of the `block_maximum` M, relative to how far it lies above the reference's mean μ.

        |M_generated − M_reference| / (M_reference − steps μ)

    Examples
    --------
    >>> rain = np.repeat([2.0, 0.0], 5)[:, None, None] * np.ones((2, 10, 4, 6))
    >>> block_maximum_error(1.5 * rain, rain, axes="sample,time,y,x")  # (15 − 10) / (10 − 5)
    1.0
    """
    sets = {"generated": generated, "reference": reference}
    return score_sequences(partial(maximum_distance, steps=steps), sets, length, area_weighted, dims)


def spell_distance(generated: FieldSet, reference: FieldSet, threshold: float | None = None) -> float:
    """The spell error of two sets of sequences."""
    own, truth, scale = (
        _spells(each, reference, threshold) for each in (generated, reference, reference.whole)
    )
    return _relative(own - truth, scale, "spell on one side of the threshold")


def total_spread_distance(generated: FieldSet, reference: FieldSet) -> float:
    """The total spread error of two sets of sequences."""
    own, truth, scale = map(_total_spread, (generated, reference, reference.whole))
    return _relative(own - truth, scale, "spread in their totals")


def maximum_distance(generated: FieldSet, reference: FieldSet, steps: int = _BLOCK) -> float:
    """The block maximum error of two sets of sequences."""
    own, truth, whole = (_maximum(each, steps) for each in (generated, reference, reference.whole))
    usual = steps * area_mean(mean_map(reference), reference.grid)
    return _relative(own - truth, whole - usual, "maximum above their mean")


def _relative(error: np.ndarray | float, scale: np.ndarray | float, what: str) -> float:
    if not np.all(scale > 0):
        raise FieldgenError(f"The true sequences have no {what}, so its error has no scale.")
    return float(np.max(np.abs(error) / scale))


def _mean(sequences: FieldSet, key: Hashable, statistic: Callable[[np.ndarray], np.ndarray]) -> float:
    """⟨statistic⟩, which maps (sequence, time, y, x) to (sequence, y, x). A cell with a gap is left out."""

    def sums(batch: np.ndarray) -> np.ndarray:
        values = np.where(np.isnan(batch).any(1), np.nan, statistic(batch))
        return present_and_total(area_mean(values, sequences.grid), 0)

    count, total = sequences.total(key, sums)
    return float(total / count) if count else np.nan


def _spells(sequences: FieldSet, reference: FieldSet, threshold: float | None) -> np.ndarray:
    level = reference.keep("threshold", partial(_threshold, reference)) if threshold is None else threshold

    def longest(batch: np.ndarray, is_above: bool) -> np.ndarray:
        steps = np.arange(1, batch.shape[1] + 1)[:, None, None]
        last_break = np.maximum.accumulate(np.where((batch > level) == is_above, 0, steps), axis=1)
        return (steps - last_break).max(1)

    key = "spells", reference.whole, threshold
    return np.array(
        [_mean(sequences, (key, side), partial(longest, is_above=side)) for side in (True, False)]
    )


def _threshold(reference: FieldSet) -> np.ndarray:
    means = mean_map(reference)
    return TRACE * area_mean(means, reference.grid) if holds_rain(reference) else means


def _total_spread(sequences: FieldSet) -> float:
    if len(sequences) < 2:
        raise FieldgenError("A spread of totals needs 2 sequences or more. Give more, or a shorter `length`.")
    centre = mean_map(sequences)

    def sums(batch: np.ndarray) -> np.ndarray:
        totals = (batch - centre).sum(1)
        return np.stack([*present_and_total(totals, 0), np.nansum(totals**2, 0)])

    count, total, squares = sequences.total("totals", sums)
    count = np.where(count > 1, count, np.nan)
    return float(np.sqrt(area_mean(np.maximum(squares - total**2 / count, 0) / (count - 1), sequences.grid)))


def _maximum(sequences: FieldSet, steps: int) -> float:
    if not 1 <= steps <= (length := sequences.data.shape[1]):
        raise FieldgenError(f"A block of {steps} steps does not fit into sequences of {length}.")

    def greatest(batch: np.ndarray) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(batch, steps, axis=1).sum(-1).max(1)

    return _mean(sequences, ("maximum", steps), greatest)
