"""The geometry of a grid: its spacing, and the shells into which its modes fall.

Shell k holds wavenumbers in [k − ½, k + ½), counted in cycles per shorter side of the domain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_ROUNDING = 1e-4  # of a shell: coordinates stored in float32 must not move a mode across an edge


@dataclass(frozen=True)
class Grid:
    """A regular grid. `spacing` is (dy, dx) in `units`, which is None where there are no coordinates."""

    shape: tuple[int, int]
    periodic: bool
    spacing: tuple[float, float] = (1.0, 1.0)
    units: str | None = None
    even: bool = True

    @property
    def side(self) -> float:
        """The length of the shorter side. An axis of one point is no side."""
        lengths = [size * step for size, step in zip(self.shape, self.spacing, strict=True) if size > 1]
        return min(lengths, default=1.0)

    @property
    def last_shell(self) -> int:
        """The last shell below the Nyquist wavenumber of both axes."""
        return int(np.ceil(self.side / (2 * max(self.spacing)) - _ROUNDING)) - 1

    @cached_property
    def wavenumbers(self) -> tuple[np.ndarray, np.ndarray]:
        """(k_y, k_x) of the modes of a real FFT, or of a DCT-II on a region, ready to broadcast."""
        (rows, columns), (dy, dx) = self.shape, self.spacing
        if self.periodic:
            k_y, k_x = np.fft.fftfreq(rows, dy), np.fft.rfftfreq(columns, dx)
        else:
            k_y, k_x = np.arange(rows) / (2 * rows * dy), np.arange(columns) / (2 * columns * dx)
        return self.side * k_y[:, None], self.side * k_x[None, :]

    @cached_property
    def shells(self) -> np.ndarray:
        """The shell of each mode."""
        return np.floor(np.hypot(*self.wavenumbers) + 0.5 + _ROUNDING).astype(np.intp)

    @cached_property
    def discs(self) -> np.ndarray:
        """For each mode, the smallest whole K with |k| ≤ K."""
        return np.ceil(np.hypot(*self.wavenumbers) - _ROUNDING).astype(np.intp)

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How many modes each column of a real FFT stands for: itself, and mostly its conjugate too."""
        columns = np.arange(self.shape[1] // 2 + 1)
        return np.where((columns == 0) | (2 * columns == self.shape[1]), 1.0, 2.0)


def sum_by_bin(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Sum (sample, y, x) values over the modes that share a bin, into (sample, bin)."""
    count = int(bins.max()) + 1
    labels = bins.ravel() + count * np.arange(len(values))[:, None]
    return np.bincount(labels.ravel(), values.ravel(), count * len(values)).reshape(-1, count)
