"""The geometry of a grid: its spacing, and the shells into which its modes fall.

Shell k holds wavenumbers in [k − ½, k + ½), counted in cycles per shorter side of the domain.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

import numpy as np

Transform = Literal["fft", "dct", "window", "zonal"]

_ROUNDING = 1e-4  # of a shell: coordinates stored in float32 must not move a mode across an edge
_BREAK = 3  # a step this many times both of its neighbours lies between two bands of latitude


@dataclass(frozen=True)
class Grid:
    """A grid with axes ([z,] y, x), and how it is analysed. That of 1-D fields has one row.

    `wraps`, `spacing` and `even` have an item for each axis. The spacing is in `units`, which is None where
    there are no coordinates. `circles` says whether x goes right round the Earth, and `is_judged` whether
    only the edges of the fields told that it wraps or does not.
    """

    shape: tuple[int, ...]
    wraps: tuple[bool, ...]
    spacing: tuple[float, ...]
    circles: bool = False
    is_judged: bool = False
    transform: Transform = "fft"
    units: str | None = None
    even: tuple[bool, ...] = (True,)
    latitudes: tuple[float, ...] | None = None
    area_weighted: bool = False

    @property
    def periodic(self) -> bool:
        """Whether it wraps round along every axis."""
        return all(self.wraps)

    @property
    def axes(self) -> tuple[int, ...]:
        """Where the grid's axes are in a batch."""
        return tuple(range(-len(self.shape), 0))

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
        steps = [step for size, step in zip(self.shape, self.spacing, strict=True) if size > 1] or [1.0]
        step = steps[-1] if self.transform == "zonal" else max(steps)
        return int(np.ceil(self.side / (2 * step) - _ROUNDING)) - 1

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of a pixel in each row, over the mean, as (y, 1)."""
        return (np.ones(self.shape[-2]) if self.latitudes is None else row_areas(np.array(self.latitudes)))[
            :, None
        ]

    def weigh(self, pixels: np.ndarray) -> np.ndarray:
        """How much each pixel counts: nothing outside the mask `pixels`, and 1 on average inside it."""
        weights = pixels * (self.areas if self.area_weighted else 1.0)
        return weights * (pixels.sum() / weights.sum())

    @cached_property
    def wavenumbers(self) -> tuple[np.ndarray, ...]:
        """([k_z,] k_y, k_x) of the modes of a real FFT, ready to broadcast."""
        *others, last = zip(self.shape, self.spacing, strict=True)
        cycles = [*(np.fft.fftfreq(*axis) for axis in others), np.fft.rfftfreq(*last)]
        return np.ix_(*(self.side * each for each in cycles))

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """|k| of the modes of a real FFT."""
        return reduce(np.hypot, self.wavenumbers)

    @cached_property
    def shells(self) -> np.ndarray:
        """The shell of each mode of the transform."""
        k = self.magnitudes
        if self.transform == "zonal":
            k = np.broadcast_to(self.wavenumbers[-1], k.shape)
        if self.transform == "dct":
            axes = zip(self.shape, self.spacing, strict=True)
            k = reduce(
                np.hypot, np.ix_(*(self.side * np.arange(size) / (2 * size * step) for size, step in axes))
            )
        return np.floor(k + 0.5 + _ROUNDING).astype(np.intp)

    @cached_property
    def discs(self) -> np.ndarray:
        """For each mode of a real FFT, the smallest whole K with |k| ≤ K."""
        return np.ceil(self.magnitudes - _ROUNDING).astype(np.intp)

    @cached_property
    def multiplicity(self) -> np.ndarray:
        """How many modes each column of a real FFT stands for: itself, and mostly its conjugate too."""
        columns = np.arange(self.shape[-1] // 2 + 1)
        return np.where((columns == 0) | (2 * columns == self.shape[-1]), 1.0, 2.0)


def row_areas(latitudes: np.ndarray) -> np.ndarray:
    """The area of a cell at each of the rising latitudes, over the mean. Edges lie halfway between rows."""
    if len(latitudes) < 2:
        return np.ones(len(latitudes))
    steps = np.pad(np.diff(latitudes).astype(float), 1, "edge")
    beside = np.maximum(np.roll(steps, 1), np.roll(steps, -1))
    steps = np.where(steps > _BREAK * beside, beside, steps)
    edges = np.clip([latitudes - steps[:-1] / 2, latitudes + steps[1:] / 2], -90, 90)
    areas = np.diff(np.sin(np.deg2rad(edges)), axis=0)[0]
    return areas / areas.mean()
