"""The time loop of one field."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from fieldgen.solvers import _scheme
from fieldgen.solvers._kernel._stages import WEIGHTS, Work, square_velocity, update
from fieldgen.solvers._kernel._vectors import LANES, flush_denormals
from fieldgen.solvers._scheme import LEG, MOST_STEPS, SERIES_BELOW, SLACK

_inner = register_jitable(error_model="numpy")
_step_frequency = _inner(_scheme.step_frequency)
_phi_by_series = _inner(_scheme.phi_by_series)
_phi_by_recurrence = _inner(_scheme.phi_by_recurrence)
_step_weights = _inner(_scheme.step_weights)


def _cached(function: Callable[..., Any]) -> Any:
    """Compile with a cache on disk, or without one where no folder can be written."""
    # numba watches only this file, so the cache entry is named after the others that are compiled in.
    sources = [Path(_scheme.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
    function.__qualname__ += f"_{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"
    try:
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:
        return njit(nogil=True, error_model="numpy")(function)


@_inner
def _set_weights(weights: np.ndarray, linear_y: np.ndarray, linear_x: np.ndarray, step: float) -> None:
    """L is a row's part plus a column's, so exp(z/2) is a product of two."""
    half_x = np.empty(len(linear_x))
    for column in range(len(linear_x)):
        half_x[column] = math.exp(linear_x[column] * step / 2)
    for row in range(len(linear_y)):
        half_y = math.exp(linear_y[row] * step / 2)
        for column in range(len(linear_x)):
            z, half = (linear_y[row] + linear_x[column]) * step, half_y * half_x[column]
            phi = _phi_by_series(z) if z > -SERIES_BELOW else _phi_by_recurrence(z, half * half)
            values = _step_weights(step, half, phi)
            for index in range(WEIGHTS):
                weights[column // LANES, row, index, column % LANES] = values[index]


@_inner
def _take_rate(rates: np.ndarray) -> float:
    """The largest of the lanes' rates, which then start again from zero."""
    rate = 0.0
    for lane in range(LANES):
        rate = max(rate, rates[lane])
        rates[lane] = 0
    return rate


@_cached
def integrate(
    work: Work,
    linear: tuple[np.ndarray, np.ndarray],
    dt: float,
    cfl: float,
    acceleration: float,
    legs: int,
    remaining: float,
) -> float:
    """Advance `work.state` by at most `legs`. Return the time that is left, or NaN after a blow-up.

    A `dt` of 0 leaves the step to `cfl`.
    """
    flushed = flush_denormals(True)
    step, stage, stages = 0.0, 0, 0
    while stage < stages or (remaining > 0 and legs > 0):
        square_velocity(work, int(stage == stages))
        if stage == stages:
            rate = _take_rate(work.rate)
            needed = remaining * (1 / dt if dt else _step_frequency(rate, acceleration, cfl)) * SLACK
            if not needed < MOST_STEPS:
                remaining = math.nan
                break
            count = max(1, math.ceil(needed))
            if abs(remaining / count - step) > 1e-15 * step:
                step = remaining / count
                _set_weights(work.weights, linear[0], linear[1], step)
            remaining, legs = step * max(0, count - LEG), legs - 1
            stage, stages = 0, 4 * min(count, LEG)
        update(work, stage % 4)
        stage += 1
    flush_denormals(flushed)
    return remaining
