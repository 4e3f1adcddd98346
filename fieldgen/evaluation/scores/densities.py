"""The Jensen–Shannon divergence between the pooled pixel values of two sets.

The densities are Gaussian kernel density estimates with one Scott bandwidth, plus an atom at exactly zero.
Values are binned linearly on a grid much finer than the bandwidth and then smoothed, so the cost
is one pass over the pixels. Where no value is negative, the kernels reflect at zero.
"""

from typing import Unpack

import numpy as np
import xarray as xr
from scipy.special import entr

from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair
from fieldgen.evaluation.scores.histograms import Bins, paired_masses
from fieldgen.evaluation.sets.fields import FieldSet

_PLOTTED_POINTS = 256


def jsd(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The Jensen–Shannon divergence of the pixel values, in nats: 0 if alike, ln 2 if disjoint.

        JSD = ½ KL(p ‖ m) + ½ KL(q ‖ m),   m = ½ (p + q),   for kernel density estimates p and q

    NaN is left out, and so is any pixel that either set masks in all its fields.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(jsd(fields + 1000, fields), 2)
    0.69
    """
    return read_pair(generated, reference, takes="values", area_weighted=area_weighted, dims=dims).score(
        divergence
    )


def divergence(generated: FieldSet, reference: FieldSet) -> float:
    """JSD of two sets."""
    bins, *masses = paired_masses(generated, reference)
    return jensen_shannon(*map(bins.smooth, masses))


def jensen_shannon(p: np.ndarray, q: np.ndarray) -> float:
    """JSD of two discrete distributions. Written with entropies, it stays finite where masses underflow."""
    return float(np.clip(np.sum(entr((p + q) / 2) - (entr(p) + entr(q)) / 2), 0, np.log(2)))


def density_curves(sets: dict[str, FieldSet]) -> xr.Dataset:
    """The `density` of each set's non-zero values at the same points `value`, for plotting."""
    bins = Bins.fit(*sets.values())
    centres = bins.values[:-1]
    values = np.linspace(centres[0], centres[-1], _PLOTTED_POINTS)
    density = [
        np.interp(values, centres, bins.smooth(bins.masses(s))[:-1]) / bins.width for s in sets.values()
    ]
    curves = {"density": (("generator", "point"), np.array(density)), "value": ("point", values)}
    return xr.Dataset(curves, {"generator": list(sets)})
