"""Quantiles Q of the pooled pixel values, and the scores that compare them.

Both stream, and are exact to one bin of the histogram: 1/4096 of its span, or finer.
"""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_inputs, read_pair
from fieldgen.evaluation.scores.histograms import Bins, paired_masses
from fieldgen.evaluation.scores.transport import couple_sorted
from fieldgen.evaluation.sets.fields import FieldSet

TAILS = (0.001, 0.01, 0.99, 0.999)
_RARE = np.geomspace(1e-4, 0.1, 19)
_PLOTTED = np.concatenate([_RARE, np.linspace(0.15, 0.85, 15), 1 - _RARE[::-1]])


def tail_quantiles(
    fields: Fields,
    *,
    quantiles: Sequence[float] = TAILS,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """Quantiles of the pooled pixel values, over the kept axes and `quantile`. NaN is left out.

        Q(p) = the least value at or below which a share p of the values lie

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> tail_quantiles(fields, quantiles=[0.16, 0.84]).values.round()
    array([-1.,  1.])
    """
    levels = np.atleast_1d(quantiles)
    if not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise FieldgenError(f"The quantiles are {quantiles}. Give shares between 0 and 1, such as 0.99.")
    inputs = read_inputs({"given": fields}, takes="values", area_weighted=area_weighted, dims=dims)
    return inputs.map(lambda given: quantile_curve(given, levels).rename(probability="quantile"))


def quantile_curve(fields: FieldSet, levels: np.ndarray = _PLOTTED) -> xr.DataArray:
    """The quantiles of a set, over probability."""
    bins = Bins.fit(fields)
    return xr.DataArray(_quantiles(bins, bins.masses(fields), levels), {"probability": levels})


def tail_error(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the quantiles Q in the tails, in standard deviations σ of the reference.

        mean over p = 0.1, 1, 99 and 99.9% of |Q_generated(p) − Q_reference(p)| / σ

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(tail_error(fields + 2, fields), 1)
    2.0
    """
    return read_pair(generated, reference, takes="values", area_weighted=area_weighted, dims=dims).score(
        relative_tail_error
    )


def marginal_w2(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """W2 between the pooled pixel values of two sets, in their units. NaN is left out.

        marginal W2² = ∫ (Q_generated(p) − Q_reference(p))² dp,   for the quantiles Q

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(marginal_w2(fields + 2, fields), 2)
    2.0
    """
    return read_pair(generated, reference, takes="values", area_weighted=area_weighted, dims=dims).score(
        marginal_distance
    )


def _quantiles(bins: Bins, masses: np.ndarray, levels: Sequence[float] | np.ndarray) -> np.ndarray:
    order = bins.values.argsort(kind="stable")
    below = masses[order].cumsum()
    return bins.values[order[below.searchsorted(below[-1] * np.asarray(levels))]]


def relative_tail_error(generated: FieldSet, reference: FieldSet) -> float:
    """The tail error of two sets."""
    bins, masses, truth = paired_masses(generated, reference)
    if np.nanmin(reference.summary.low) == np.nanmax(reference.summary.high):
        raise FieldgenError("The reference is constant, so it has no tails. Use marginal_w2.")
    spread = np.sqrt(truth @ (bins.values - truth @ bins.values) ** 2)
    return float(np.abs(_quantiles(bins, masses, TAILS) - _quantiles(bins, truth, TAILS)).mean() / spread)


def marginal_distance(generated: FieldSet, reference: FieldSet) -> float:
    """Marginal W2 of two sets."""
    bins, first, second = paired_masses(generated, reference)
    order = bins.values.argsort(kind="stable")
    rows, columns, masses = couple_sorted(first[order], second[order])
    return float(np.sqrt(masses @ (bins.values[order[rows]] - bins.values[order[columns]]) ** 2))
