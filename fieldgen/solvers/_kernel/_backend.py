"""Lay fields out for the kernel, and spread them over threads."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
from scipy import fft, special

from fieldgen.solvers._kernel._fft import plan, radices
from fieldgen.solvers._kernel._loop import integrate
from fieldgen.solvers._kernel._stages import WEIGHTS, Work
from fieldgen.solvers._kernel._vectors import LANES
from fieldgen.solvers._pointwise import record
from fieldgen.solvers._scheme import Problem

_CACHE_LINE = 64
# The kernel returns after legs over this many points, about a second, so that Ctrl-C is heard.
_POINTS_PER_CALL = 2**23


def supports(problem: Problem) -> bool:
    """Whether it is plain flow, on a grid whose sides have plans."""
    grid, linear = problem.grid, problem.linear[0]
    if numba.config.DISABLE_JIT or not all(radices(side) for side in grid.shape):  # type: ignore[attr-defined]
        return False
    ky, kx = grid.wavenumbers
    return (
        problem.program == record(lambda u, v: [u * u - v * v, u * v], 2)[0]
        and (len(problem.linear), linear.dtype, problem.longest_step) == (1, float, math.inf)
        and np.allclose(linear, linear[:, :1] + linear[:1] - linear[0, 0])
        and np.allclose(problem.to_fields[:, 0], grid.to_velocity * grid.retained)
        and np.allclose(problem.to_terms[0], np.stack([-kx * ky, kx**2 - ky**2]) * grid.retained)
    )


def advance(problem: Problem, vorticity: np.ndarray, time: float) -> np.ndarray:
    """Advance fields (batch, y, x). A field that blows up comes back as NaN."""
    result = np.empty(vorticity.shape, vorticity.dtype)
    local = threading.local()
    make_stepper = partial(_Stepper, problem, vorticity.dtype, time)

    def advance_one(index: int) -> None:
        if not hasattr(local, "stepper"):
            local.stepper = make_stepper()
        result[index] = local.stepper.advance(vorticity[index, 0])

    indices = range(len(vorticity))
    if (threads := min(_threads(), len(indices))) == 1:
        list(map(advance_one, indices))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(advance_one, indices))
    return result


def _threads() -> int:
    """OMP_NUM_THREADS, or one a core. A caller that is itself a worker thread already shares the cores."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


class _Stepper:
    """The memory and the constants that one thread needs."""

    def __init__(self, problem: Problem, dtype: np.dtype, time: float) -> None:
        self.grid, self.dtype, self.time = problem.grid, dtype, time
        last_y, last_x = self.grid.last_modes
        self.strips = last_x // LANES + 1
        self.stored = np.s_[np.r_[: last_y + 1, -last_y:0], : self.strips * LANES]
        self.work = self._allocate(problem)
        linear_y = problem.linear[0, : last_y + 1, 0].copy()
        linear_x = problem.linear[0, 0, self.stored[1]] - problem.linear[0, 0, 0]
        rule = float(problem.dt or 0), float(problem.cfl), problem.acceleration
        legs = max(1, _POINTS_PER_CALL // math.prod(self.grid.shape))
        self.integrate = partial(integrate, self.work, (linear_y, linear_x), *rule, legs)
        # Modes outside the stored ones feel no advection, so they have a closed form.
        self.decay = np.exp(problem.linear[0] * time).astype(dtype)
        driven = (
            time
            * special.exprel(problem.linear[0] * time)
            * problem.forcing_hat[0]
            / math.prod(self.grid.shape)
        )
        self.driven = driven.astype(np.result_type(dtype, np.complex64))

    def advance(self, vorticity: np.ndarray) -> np.ndarray:
        spectrum = fft.rfft2(vorticity, norm="forward")
        self._pack(spectrum, self.work.state)
        remaining = self.time
        while remaining > 0:
            remaining = self.integrate(remaining)
        if math.isnan(remaining) or not np.isfinite(self.work.state).all():
            return np.full_like(vorticity, np.nan)
        spectrum *= self.decay
        spectrum += self.driven
        parts = self.work.state.transpose(2, 1, 0, 3).reshape(2, -1, self.strips * LANES)
        spectrum.real[self.stored], spectrum.imag[self.stored] = parts
        return fft.irfft2(spectrum, self.grid.shape, norm="forward")

    def _allocate(self, problem: Problem) -> Work:
        grid = self.grid
        (rows, columns), (ky, kx) = grid.shape, grid.wavenumbers
        last_row = grid.last_modes[0]
        spectral = (self.strips, 2 * last_row + 1, 2, LANES)
        to_velocity = (grid.to_velocity[0] + 1j * grid.to_velocity[1]) * grid.retained
        to_advection = -0.25j * (kx - 1j * ky) ** 2 * grid.retained / (rows * columns)
        return Work(
            along_y=plan(rows, self.dtype),
            along_x=plan(columns, self.dtype),
            strips=self.strips,
            last_row=last_row,
            to_velocity=self._pack(to_velocity, self._zeros(*spectral)),
            to_advection=self._pack(to_advection, self._zeros(*spectral)),
            forcing=self._pack(problem.forcing_hat[0] / (rows * columns), self._zeros(*spectral)),
            last_wavenumbers=np.array(grid.last_wavenumbers, self.dtype),
            weights=self._zeros(self.strips, last_row + 1, WEIGHTS, LANES),
            state=self._zeros(*spectral),
            decayed=self._zeros(*spectral),
            third=self._zeros(*spectral),
            total=self._zeros(*spectral),
            lines=self._zeros(2, rows + 1, 2, LANES),
            plane=self._zeros(rows // LANES, columns + 1, 2, LANES),
            rate=self._zeros(LANES),
        )

    def _pack(self, spectrum: np.ndarray, packed: np.ndarray) -> np.ndarray:
        strips = spectrum[self.stored].reshape(-1, self.strips, LANES).swapaxes(0, 1)
        packed[:, :, 0], packed[:, :, 1] = strips.real, strips.imag
        return packed

    def _zeros(self, *shape: int) -> np.ndarray:
        """Zeros that start on a cache line."""
        size = math.prod(shape) * self.dtype.itemsize
        raw = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -raw.ctypes.data % _CACHE_LINE
        return raw[start : start + size].view(self.dtype).reshape(shape)
