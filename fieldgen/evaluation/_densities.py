"""The Jensen–Shannon divergence between the pooled pixel values of two sets.

    JSD(p, q) = ½ KL(p ‖ m) + ½ KL(q ‖ m),   m = ½ (p + q)

p and q are Gaussian kernel density estimates with one Scott bandwidth, plus an atom at exactly zero.
Values are binned linearly on a grid much finer than the bandwidth and then smoothed, so the cost
is one pass over the pixels. Where no value is negative, the kernels reflect at zero.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d
from scipy.special import entr

from fieldgen.evaluation._fields import FieldSet, shared_pixels
from fieldgen.evaluation._inputs import Fields, Score, read_inputs

_BINS_PER_BANDWIDTH = 16
_REACH = 6.0  # bandwidths at which a kernel is cut off
_MOST_BINS = 2**18
_PLOTTED_POINTS = 256


def jsd(generated: Fields, reference: Fields) -> Score:
    """The Jensen–Shannon divergence of the pixel values, in nats: 0 if alike, ln 2 if disjoint.

    NaN is left out, and so is any pixel that either set masks in all its fields.
    """
    return read_inputs(None, generated=generated, reference=reference).score(divergence)


@dataclass(frozen=True)
class Kernel:
    """A Gaussian kernel, and the bins on which densities are estimated with it."""

    bandwidth: float
    start: float
    width: float
    bins: int

    @classmethod
    def fit(cls, sets: tuple[FieldSet, ...], pixels: np.ndarray) -> "Kernel":
        """Scott's rule on the pooled values that are not zero."""
        _, nonzero, total, squares, lows, highs = np.stack([s.summary for s in sets], axis=1)[..., pixels]
        count, low, high = max(nonzero.sum(), 1), lows.min(), highs.max()
        variance = max(squares.sum() - total.sum() ** 2 / count, 0) / max(count - 1, 1)
        bandwidth = max(np.sqrt(variance) * count**-0.2, (high - low) / _MOST_BINS, 1e-12 * abs(high)) or 1.0
        start, stop = low - _REACH * bandwidth, high + _REACH * bandwidth
        start = max(start, 0.0) if low >= 0 else start
        bins = min(int(_BINS_PER_BANDWIDTH * (stop - start) / bandwidth), _MOST_BINS)
        return cls(bandwidth, start, (stop - start) / bins, bins)

    @property
    def centres(self) -> np.ndarray:
        """The value at the middle of each bin."""
        return self.start + self.width * (np.arange(self.bins) + 0.5)

    def masses(self, fields: FieldSet, pixels: np.ndarray) -> np.ndarray:
        """The probability of each bin, and last that of exactly zero."""
        counts = fields.reduce(partial(self._count, pixels), partial(reduce, np.add))
        smooth = gaussian_filter1d(counts[:-1], self.bandwidth / self.width, mode="reflect", truncate=_REACH)
        return np.append(smooth, counts[-1]) / counts.sum()

    def _count(self, pixels: np.ndarray, batch: np.ndarray) -> np.ndarray:
        zero = batch == 0
        values = batch[pixels & ~zero & ~np.isnan(batch)]
        position = np.clip((values - self.start) / self.width - 0.5, 0, self.bins - 2)
        left = position.astype(np.intp)
        to_right = np.bincount(left, position - left, self.bins)
        counts = np.bincount(left, minlength=self.bins) - to_right + np.roll(to_right, 1)
        return np.append(counts, np.count_nonzero(zero & pixels)).astype(np.float64)


def divergence(generated: FieldSet, reference: FieldSet) -> float:
    """JSD of two sets."""
    pixels = shared_pixels(generated, reference)
    kernel = Kernel.fit((generated, reference), pixels)
    return jensen_shannon(kernel.masses(generated, pixels), kernel.masses(reference, pixels))


def jensen_shannon(p: np.ndarray, q: np.ndarray) -> float:
    """JSD of two discrete distributions. Written with entropies, it stays finite where masses underflow."""
    return float(np.clip(np.sum(entr((p + q) / 2) - (entr(p) + entr(q)) / 2), 0, np.log(2)))


def density_curves(sets: dict[str, FieldSet]) -> xr.Dataset:
    """The `density` of each set's non-zero values at the same points `value`, for plotting."""
    pixels = shared_pixels(*sets.values())
    kernel = Kernel.fit(tuple(sets.values()), pixels)
    values = np.linspace(kernel.centres[0], kernel.centres[-1], _PLOTTED_POINTS)
    masses = [np.interp(values, kernel.centres, kernel.masses(s, pixels)[:-1]) for s in sets.values()]
    curves = {
        "density": (("generator", "point"), np.divide(masses, kernel.width)),
        "value": ("point", values),
    }
    return xr.Dataset(curves, {"generator": list(sets)})
