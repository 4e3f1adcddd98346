"""The Jensen–Shannon divergence between the pooled pixel values of two sets.

    JSD(p, q) = ½ KL(p ‖ m) + ½ KL(q ‖ m),   m = ½ (p + q)

p and q are Gaussian kernel density estimates with one Scott bandwidth, plus an atom at exactly zero.
Values are binned linearly on a grid much finer than the bandwidth and then smoothed, so the cost
is one pass over the pixels. Where no value is negative, the kernels reflect at zero.
"""

import numpy as np
import xarray as xr
from scipy.special import entr

from fieldgen.evaluation.inputs import Fields, Score, read_inputs
from fieldgen.evaluation.scores._histograms import Bins, paired_masses
from fieldgen.evaluation.sets._fields import FieldSet

_PLOTTED_POINTS = 256


def jsd(generated: Fields, reference: Fields, *, area_weighted: bool = False) -> Score:
    """The Jensen–Shannon divergence of the pixel values, in nats: 0 if alike, ln 2 if disjoint.

    NaN is left out, and so is any pixel that either set masks in all its fields.
    """
    inputs = read_inputs(None, generated=generated, reference=reference)
    return inputs.using(area_weighted=area_weighted).score(divergence)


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
