"""Fine histograms of pooled pixel values: one pass over the fields serves JSD, quantiles and marginal W2.

Each value is shared linearly between its two nearest bins. Exact zeros are counted apart.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import fft

from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.masks import shared_pixels

_BINS_PER_BANDWIDTH = 16
_REACH = 6.0  # bandwidths that are kept clear beyond the extreme values
_BINS = (2**12, 2**18)


@dataclass(frozen=True, eq=False)
class Bins:
    """Even bins that span some sets, their Scott bandwidth, and how much each pixel counts."""

    bandwidth: float
    start: float
    width: float
    count: int
    weights: np.ndarray

    @classmethod
    def fit(cls, *sets: FieldSet) -> "Bins":
        """Scott's rule on the pooled values that are not zero."""
        pixels = shared_pixels(*sets)
        _, nonzero, total, squares, lows, highs = np.stack([s.summary for s in sets], axis=1)[..., pixels]
        values, low, high = max(nonzero.sum(), 1), lows.min(), highs.max()
        variance = max(squares.sum() - total.sum() ** 2 / values, 0) / max(values - 1, 1)
        bandwidth = max(np.sqrt(variance) * values**-0.2, (high - low) / _BINS[1], 1e-9 * abs(high)) or 1.0
        start, stop = low - _REACH * bandwidth, high + _REACH * bandwidth
        start = max(start, 0.0) if low >= 0 else start
        count = fft.next_fast_len(
            int(np.clip(_BINS_PER_BANDWIDTH * (stop - start) / bandwidth, *_BINS)), True
        )
        return cls(bandwidth, start, (stop - start) / count, count, sets[0].grid.weigh(pixels))

    @cached_property
    def values(self) -> np.ndarray:
        """The value at the middle of each bin, and last zero."""
        return np.append(self.start + self.width * (np.arange(self.count) + 0.5), 0.0)

    def masses(self, fields: FieldSet) -> np.ndarray:
        """The probability of each of the `values`."""
        uniform = bool((self.weights == 1).all())
        counts = fields.total(self, partial(self._count, None if uniform else self.weights))
        return counts / counts.sum()

    def smooth(self, masses: np.ndarray) -> np.ndarray:
        """Masses under the discrete Gaussian kernel, reflected at the ends: a product in the cosine basis."""
        smooth = fft.idct(fft.dct(masses[:-1]) * self._kernel)
        return np.append(np.maximum(smooth, 0), masses[-1])

    @cached_property
    def _kernel(self) -> np.ndarray:
        angles = np.pi * np.arange(self.count) / self.count
        return np.exp(-((self.bandwidth / self.width) ** 2) * (1 - np.cos(angles)))

    def _count(self, weights: np.ndarray | None, batch: np.ndarray) -> np.ndarray:
        zero = batch == 0
        skipped = zero | np.isnan(batch)
        zeros = np.count_nonzero(zero) if weights is None else np.sum(zero * weights)
        position = (batch - (self.start + self.width / 2)).ravel()
        if weights is not None or skipped.any():
            weights = np.where(skipped, 0.0, 1.0 if weights is None else weights).ravel()
            position[skipped.ravel()] = 0
        position *= 1 / self.width
        left = position.clip(0, self.count - 2, out=position).astype(np.intp)
        position -= left
        to_right = np.bincount(left, position if weights is None else position * weights, self.count)
        counts = np.bincount(left, weights, self.count) - to_right + np.roll(to_right, 1)
        return np.append(counts, zeros)


def paired_masses(generated: FieldSet, reference: FieldSet) -> tuple[Bins, np.ndarray, np.ndarray]:
    """Bins that span two sets, and the masses of each."""
    bins = generated.keep(("bins", reference.whole), lambda: Bins.fit(generated, reference))
    return bins, bins.masses(generated), bins.masses(reference)
