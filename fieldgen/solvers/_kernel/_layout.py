"""What a kernel is compiled for, and where its arrays lie in one thread's memory.

Only retained modes with kx ≥ 0 are stored, in strips of `lanes` columns. In a strip, rows run
0, 1, ..., last_y, −last_y, ..., −1. A mode, here, is one row of one strip.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fieldgen.solvers._grid import Grid
from fieldgen.solvers._kernel._compile import vector_bytes
from fieldgen.solvers._kernel._fft import line_length, radices, twiddles
from fieldgen.solvers._pointwise import Program
from fieldgen.solvers._scheme import Problem

WEIGHTS = 5
_CACHE_LINE = 64


class Entry(NamedTuple):
    """The real or the imaginary part of one multiplier in a matrix."""

    row: int
    column: int
    imaginary: bool


@dataclass(frozen=True)
class Layout:
    """All of a problem that shapes its code. Its numbers, the domain's size among them, are only data."""

    shape: tuple[int, int]
    dtype: np.dtype
    lanes: int
    channels: int
    program: Program
    constants: int
    to_fields: tuple[Entry, ...]
    to_terms: tuple[Entry, ...]
    parts: int  # 1 if L is real, and 2 if it is complex.
    even: bool  # Whether L is the same at ky and −ky, which then share their weights.
    forcings: int  # 0, 1 if the forcing is steady, or 3: at the start, the middle and the end of a step.
    advects: bool

    @classmethod
    def of(cls, problem: Problem, dtype: np.dtype) -> Self:
        linear = problem.linear
        return cls(
            shape=problem.grid.shape,
            dtype=dtype,
            lanes=_lanes(problem.grid.shape, dtype),
            channels=len(linear),
            program=problem.program,
            constants=len(problem.constants),
            to_fields=_entries(problem.to_fields),
            to_terms=_entries(problem.to_terms),
            parts=1 + np.iscomplexobj(linear),
            even=np.array_equal(linear[:, 1:], linear[:, :0:-1]),
            forcings=3 if problem.forced_steps else int(problem.forcing.any()),
            advects=problem.advects,
        )

    @cached_property
    def last_modes(self) -> tuple[int, int]:
        return Grid(self.shape).last_modes

    @property
    def strips(self) -> int:
        return self.last_modes[1] // self.lanes + 1

    @property
    def rows(self) -> int:
        return 2 * self.last_modes[0] + 1

    @property
    def levels(self) -> int:
        """The rows that have weights of their own."""
        return self.last_modes[0] + 1 if self.even else self.rows

    @property
    def pairs(self) -> int:
        """The pairs of groups of `lanes` rows of points. A last group that is left over pairs with itself."""
        return math.ceil(self.shape[0] / (2 * self.lanes))

    @property
    def pair_length(self) -> int:
        """The packs that a pair takes in a plane: two for each kx, and a gap to stagger the cache sets."""
        return 2 * self.lanes * self.strips + 1

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every array."""
        planes = max(self.program.inputs, len(self.program.results))
        spectral = (self.channels, self.strips, self.rows, 2, self.lanes)
        weight = (self.channels, self.strips, self.levels, self.parts, self.lanes)
        return {
            "step": (2,),  # The step, and the step over a power of two for the series.
            "rate": (self.lanes,),  # The largest advection rate in each lane.
            "last_wavenumbers": (2,),
            "constants": (self.constants,),
            "twiddles_y": twiddles(self.shape[0], self.lanes).shape,
            "twiddles_x": twiddles(self.shape[1], self.lanes).shape,
            "lines": (planes, line_length(max(self.shape)), 2, self.lanes),
            "spectra": (
                planes,
                self.rows,
                2,
                self.lanes,
            ),  # One strip of each result, and then of each field.
            "planes": (planes, self.pairs, self.pair_length, 2, self.lanes),
            "to_fields": (self.strips, self.rows, len(self.to_fields), self.lanes),
            "to_terms": (self.strips, self.rows, len(self.to_terms), self.lanes),
            "forcing": (self.forcings, *spectral),
            "linear": weight,
            "weights": (WEIGHTS, *weight),
            "state": spectral,  # Within a step, what is known so far of its result.
            "decayed": spectral,  # E ŝ
            "third": spectral,  # What is known so far of the last stage's input.
        }

    @cached_property
    def offsets(self) -> dict[str, int]:
        """The numbers before each array, and before the "end". Each array starts on a cache line."""
        sizes = [
            math.ceil(math.prod(shape) / (2 * self.lanes)) * 2 * self.lanes for shape in self.shapes.values()
        ]
        return dict(zip([*self.shapes, "end"], np.cumsum([0, *sizes]).tolist(), strict=True))

    def allocate(self, problem: Problem) -> dict[str, np.ndarray]:
        """One thread's arrays, with the problem's numbers in them. The first array begins the memory."""
        raw = np.zeros(self.offsets["end"] + _CACHE_LINE, self.dtype)
        memory = raw[-raw.ctypes.data % _CACHE_LINE // raw.itemsize :]
        arrays = {
            name: memory[self.offsets[name] :][: math.prod(shape)].reshape(shape)
            for name, shape in self.shapes.items()
        }
        points = math.prod(self.shape)
        arrays["last_wavenumbers"][:] = problem.grid.last_wavenumbers
        arrays["constants"][:] = problem.constants
        arrays["twiddles_y"][:], arrays["twiddles_x"][:] = (twiddles(side, self.lanes) for side in self.shape)
        for name in ("to_fields", "to_terms"):
            for index, (row, column, imaginary) in enumerate(getattr(self, name)):
                multiplier = getattr(problem, name)[row, column]
                arrays[name][:, :, index] = self._strips(multiplier.imag if imaginary else multiplier.real)
        # The transforms leave each result's spectrum doubled, and not divided by the number of points.
        arrays["to_terms"] /= 2 * points
        linear = self._strips(problem.linear)[:, :, : self.levels]
        for part, take in enumerate((np.real, np.imag)[: self.parts]):
            arrays["linear"][..., part, :] = take(linear)
        if self.forcings == 1:
            arrays["forcing"][:] = self.forcing(problem)
        return arrays

    def forcing(self, problem: Problem) -> np.ndarray:
        """The forcing at each of its times, as the kernel reads it."""
        strips = self._strips(problem.forcing_hat)
        return np.stack([strips.real, strips.imag], -2) / math.prod(self.shape)

    def _strips(self, spectra: np.ndarray) -> np.ndarray:
        """(..., ky, kx) as (..., strip, row, lane)."""
        last, columns = self.last_modes[0], spectra[..., : self.strips * self.lanes]
        stored = np.concatenate([columns[..., : last + 1, :], columns[..., -last:, :]], axis=-2)
        return stored.reshape(*stored.shape[:-1], self.strips, self.lanes).swapaxes(-2, -3)


def _lanes(shape: tuple[int, int], dtype: np.dtype) -> int:
    """Sixteen where a vector holds them and the grid divides so, and else eight.

    They are a fifth to a half faster, but take twice as long to compile, which small grids seldom repay.
    """
    wide = vector_bytes() // np.dtype(dtype).itemsize == 16 and min(shape) > 32
    return 16 if wide and all(radices(side, 16) for side in shape) else 8


def _entries(matrix: np.ndarray) -> tuple[Entry, ...]:
    """The parts of a matrix (row, column, ky, kx) that are not zero."""
    used = np.stack([part.any(axis=(2, 3)) for part in (matrix.real, matrix.imag)], axis=-1)
    return tuple(Entry(row, column, bool(part)) for row, column, part in np.argwhere(used).tolist())
