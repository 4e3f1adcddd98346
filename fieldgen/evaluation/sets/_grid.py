"""The geometry of a grid: its spacing, and the shells into which its modes fall.

Shell k holds wavenumbers in [k − ½, k + ½), counted in cycles per shorter side of the domain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

Transform = Literal["fft", "dct", "window", "zonal"]

_ROUNDING = 1e-4  # of a shell: coordinates stored in float32 must not move a mode across an edge


@dataclass(frozen=True)
class Grid:
    """A grid, and how it is analysed.

    `spacing` is (dy, dx) in `units`, which is None where there are no coordinates. `even` says whether
    y and x are evenly spaced, and `circles` whether x goes right round the Earth.
    """

    shape: tuple[int, int]
    periodic: bool
    transform: Transform
    spacing: tuple[float, float] = (1.0, 1.0)
    units: str | None = None
    even: tuple[bool, bool] = (True, True)
    circles: bool = False
    latitudes: tuple[float, ...] | None = None
    area_weighted: bool = False

    @property
    def side(self) -> float:
        """The length that k counts cycles in: the shorter side, or a whole row in a zonal spectrum."""
        lengths = [size * step for size, step in zip(self.shape, self.spacing, strict=True) if size > 1]
        return lengths[-1] if lengths and self.transform == "zonal" else min(lengths, default=1.0)

    @property
    def fundamental(self) -> float:
        """The physical wavenumber of k = 1. Without coordinates the side is 2π long."""
        return 1.0 if self.units is None else 2 * np.pi / self.side

    @property
    def last_shell(self) -> int:
        """The last shell below the Nyquist wavenumber of each transformed axis."""
        step = self.spacing[1] if self.transform == "zonal" else max(self.spacing)
        return int(np.ceil(self.side / (2 * step) - _ROUNDING)) - 1

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of a pixel in each row, over the mean, as (y, 1). Edges lie halfway between rows."""
        if self.latitudes is None or len(self.latitudes) < 2:
            return np.ones((self.shape[0], 1))
        rows = np.pad(self.latitudes, 1, "reflect", reflect_type="odd")
        areas = np.diff(np.sin(np.deg2rad(np.clip((rows[1:] + rows[:-1]) / 2, -90, 90))))
        return areas[:, None] / areas.mean()

    def weigh(self, pixels: np.ndarray) -> np.ndarray:
        """How much each pixel counts: nothing outside the mask `pixels`, and 1 on average inside it."""
        weights = pixels * (self.areas if self.area_weighted else 1.0)
        return weights * (pixels.sum() / weights.sum())

    @cached_property
    def wavenumbers(self) -> tuple[np.ndarray, np.ndarray]:
        """(k_y, k_x) of the modes of a real FFT, ready to broadcast."""
        (rows, columns), (dy, dx) = self.shape, self.spacing
        return self.side * np.fft.fftfreq(rows, dy)[:, None], self.side * np.fft.rfftfreq(columns, dx)[None]

    @cached_property
    def shells(self) -> np.ndarray:
        """The shell of each mode of the transform."""
        k_y, k_x = self.wavenumbers
        if self.transform == "zonal":
            k_y = np.zeros_like(k_y)
        if self.transform == "dct":
            axes = zip(self.shape, self.spacing, strict=True)
            k_y, k_x = np.ix_(*(self.side * np.arange(size) / (2 * size * step) for size, step in axes))
        return np.floor(np.hypot(k_y, k_x) + 0.5 + _ROUNDING).astype(np.intp)

    @cached_property
    def discs(self) -> np.ndarray:
        """For each mode of a real FFT, the smallest whole K with |k| ≤ K."""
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
