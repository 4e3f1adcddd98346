"""The time loop around a kernel, and the spreading of fields over threads."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import fft

from fieldgen.solvers import _scheme
from fieldgen.solvers._grid import Grid
from fieldgen.solvers._kernel._fft import radices
from fieldgen.solvers._kernel._kernel import Kernel, kernel_for
from fieldgen.solvers._kernel._layout import Layout
from fieldgen.solvers._scheme import LEG, MOST_STEPS, SLACK, Problem

# The kernel returns after equal steps over this many points, under a second, so that Ctrl-C is heard.
_POINTS_PER_CALL = 2**24
# Small fields go to and from Fourier space together, up to this many points.
_POINTS_PER_CHUNK = 2**15


def supports(grid: Grid) -> bool:
    """Whether each side is at least 16, and 8 times a product of twos, threes and fives."""
    return all(radices(side, 8) for side in grid.shape)


def prepare(problem: Problem, dtype: np.dtype) -> Kernel:
    """The kernel for a problem."""
    return kernel_for(problem.keep(Layout.of, dtype))


def advance(kernel: Kernel, problem: Problem, fields: np.ndarray, time: float) -> np.ndarray:
    """Advance fields (batch, channel, y, x). A field that blows up comes back as NaN."""
    result, local = np.empty(fields.shape, fields.dtype), threading.local()
    threads = min(_threads(), len(fields))
    size = max(1, min(_POINTS_PER_CHUNK // fields[0].size, len(fields) // threads))
    decay, driven = problem.keep(_linear_solution, time, np.result_type(fields.dtype, np.complex64))

    def advance_chunk(first: int) -> None:
        if not hasattr(local, "stepper"):
            local.stepper = _Stepper(kernel, problem)
        before = np.ascontiguousarray(fft.rfft2(fields[first : first + size], norm="forward"))
        after = before * decay + driven
        for start, end in zip(before, after, strict=True):
            local.stepper.advance(start, end, time)
        result[first : first + size] = fft.irfft2(after, problem.grid.shape, norm="forward", overwrite_x=True)

    chunks = range(0, len(fields), size)
    if threads == 1:
        list(map(advance_chunk, chunks))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(advance_chunk, chunks))
    return result


def _threads() -> int:
    """OMP_NUM_THREADS, or one a core. A caller that is itself a worker thread already shares the cores."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _linear_solution(problem: Problem, time: float, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray | float]:
    """Dealiased modes feel no nonlinear term, so each ends at `decay` times its start, plus `driven`."""
    z = problem.linear * (time * ~problem.grid.retained)
    decay = np.exp(z).astype(dtype)
    if problem.forced_steps:
        step, driven, forcing = time / problem.forced_steps, 0, problem.forcing_hat
        half, _, opening, middle, closing = _scheme.weights_for(
            problem.linear, step, step * problem.stiffness
        )
        for gain in opening * forcing[:-1:2] + 2 * middle * forcing[1::2] + closing * forcing[2::2]:
            driven = half * half * driven + gain
        return decay, (np.asarray(driven) / math.prod(problem.grid.shape)).astype(dtype)
    if not problem.forcing.any():
        return decay, 0.0
    phi = np.divide(np.expm1(z), z, out=np.ones_like(z), where=z != 0)
    return decay, (phi * problem.forcing_hat[0] * (time / math.prod(problem.grid.shape))).astype(dtype)


class _Stepper:
    """One thread's memory, and the step that its weights are for."""

    def __init__(self, kernel: Kernel, problem: Problem) -> None:
        self.problem, self.functions = problem, kernel.functions
        self.arrays = kernel.layout.allocate(problem)
        self.address, self.step = self.arrays["step"].ctypes.data, 0.0
        points = math.prod(problem.grid.shape)
        self.leg = max(1, _POINTS_PER_CALL // points) if problem.equal_step else LEG
        self.forcing = kernel.layout.forcing(problem) if problem.forced_steps else None

    def call(self, name: str, argument: int) -> None:
        self.functions[name](self.address, argument)

    def advance(self, start: np.ndarray, end: np.ndarray, remaining: float) -> None:
        """Advance the retained modes of the spectra `start`, and write them into `end`."""
        self.call("load", start.ctypes.data)
        if self.forcing is not None:
            self._follow(self.forcing, remaining)
            remaining = 0
        while remaining > 0:
            self.call("at_points", not self.problem.equal_step)
            needed = remaining * self._frequency() * SLACK
            if not needed < MOST_STEPS:
                end[:] = np.nan
                return
            count = max(1, math.ceil(needed))
            self._set_step(remaining / count)
            self.call("take_steps", min(count, self.leg))
            remaining = self.step * max(0, count - self.leg)
        self.call("store", end.ctypes.data)

    def _follow(self, forcing: np.ndarray, time: float) -> None:
        """Take the steps that a varying forcing spans, one by one."""
        self._set_step(time / self.problem.forced_steps)
        for first in range(0, len(forcing) - 1, 2):
            self.arrays["forcing"][:] = forcing[first : first + 3]
            self.call("at_points", 0)
            self.call("take_steps", 1)

    def _frequency(self) -> float:
        problem = self.problem
        if problem.equal_step:
            return 1 / problem.equal_step
        rate = max(self.arrays["rate"].tolist())
        return max(_scheme.step_frequency(rate, problem.acceleration, problem.cfl), 1 / problem.longest_step)

    def _set_step(self, step: float) -> None:
        if step != self.step:
            halvings = _scheme.halvings(step * self.problem.stiffness)
            self.step, self.arrays["step"][:] = step, (step, step * 0.5**halvings)
            self.call("set_weights", halvings)
