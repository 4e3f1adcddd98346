"""White fields as waves that one motion carries along."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy import fft

_MARGIN = 0.25
"""An axis that does not wrap is lengthened by this share, so that what flows in is not what just left."""
_BANDS_AN_OCTAVE, _FEWEST_IN_BAND = 3, 4


class Waves:
    """Fields have axes (..., channel, y, x), and their waves are those of a grid with a margin."""

    def __init__(self, shape: Sequence[int], wraps: Sequence[bool]) -> None:
        self.channels, *self._shape = shape
        self.padded = tuple(
            side if wrap else fft.next_fast_len(round(side * (1 + _MARGIN)), real=True)
            for side, wrap in zip(self._shape, wraps, strict=True)
        )
        numbers = np.array(
            np.meshgrid(fft.fftfreq(self.padded[0]), fft.rfftfreq(self.padded[1]), indexing="ij")
        )
        self._size = np.maximum(np.hypot(*numbers), 1 / max(self.padded))
        # The shortest wave has no direction, so it cannot move.
        self._angles = 2 * np.pi * np.where(np.abs(numbers) < 0.5, numbers, 0)
        lowest = np.sort(self._size, None)[_FEWEST_IN_BAND]
        bands = np.ceil(_BANDS_AN_OCTAVE * np.log2(np.maximum(self._size / lowest, 1)))
        bands = np.unique_inverse(bands).inverse_indices
        bands = np.where(numbers.any(0), bands + 1, 0)
        self.groups = bands + (bands.max() + 1) * np.arange(self.channels)[:, None, None]
        """For each wave of each channel, its band of scales. The mean is a band of its own."""

    def of(self, fields: np.ndarray) -> np.ndarray:
        """Fields of the grid itself get zeros in the margin."""
        return fft.rfft2(fields, self.padded, norm="ortho")

    def fields(self, waves: np.ndarray) -> np.ndarray:
        return fft.irfft2(waves, self.padded, norm="ortho")[..., : self._shape[0], : self._shape[1]]

    def shift(self, motion: np.ndarray) -> np.ndarray:
        """What multiplies each wave when a field moves by these cells, along y and x."""
        return np.exp(-1j * np.tensordot(motion, self._angles, 1))

    def motion(self, cross: np.ndarray) -> np.ndarray:
        """The shift that best matches fields to those before, from their cross-spectrum, weighted by 1/k."""
        cross = cross / self._size
        cross = cross / max(np.abs(cross).sum(), 1e-30)
        sides = np.array(self.padded)
        peak = np.unravel_index(fft.irfft2(cross, self.padded).argmax(), self.padded)
        first = (peak + sides // 2) % sides - sides // 2
        return scipy.optimize.minimize(lambda motion: -np.vdot(self.shift(motion), cross).real, first).x
