"""Test the symmetries that a system claims, since training would learn a false one."""

from collections.abc import Sequence

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.store.symmetries import check_symmetries, reflect
from fieldgen.solvers import resample

# Round-off is about 1e-15 of the largest tendency.
_TOLERANCE = 1e-10
# Σd / √Σd² is 8 where all of 64 differences d agree. If their signs are random, it exceeds 6 with a
# probability under 2 exp(−18), by Hoeffding's inequality.
_STARTS, _LARGEST_BIAS = 64, 6


def check_claims(simulation: Simulation, symmetries: Sequence[str]) -> None:
    """Refuse a symmetry that the equation lacks, or that the starts lack if the fields remember them."""
    if not check_symmetries(symmetries):
        return
    faults = {"its equation or its forcing": _broken_by_equation(simulation, symmetries)}
    if not simulation.sampling.stationary:
        faults["its starts"] = _broken_by_starts(simulation, symmetries)
    for cause, broken in faults.items():
        if broken:
            raise FieldgenError(
                f"{type(simulation.task.system).__name__} claims {', '.join(broken)}, which would change "
                f"{cause} at {simulation.task.label}. Take that out of symmetries(), or correct how the "
                f"equation's channels behave in a mirror: {dict(simulation.solver.channels)}."
            )


def _broken_by_equation(simulation: Simulation, symmetries: Sequence[str]) -> list[str]:
    """Those that do not commute with the tendency, at a start with noise in every mode and channel."""
    equation, start = simulation.solver, simulation.start([0]).astype(float)
    mirror, random = list(equation.channels.values()), np.random.default_rng(0)
    start = start.reshape(len(mirror), *start.shape[-2:])
    fields = start + (abs(start).max() or 1) / 100 * random.standard_normal(start.shape)
    # A cross derivative of a Nyquist wave has no sign on the grid.
    fields = resample(resample(fields, fields.shape[-1] - 1), fields.shape[-1])
    broken = []
    for time in simulation.task.system.time * random.random(8 if equation.unsteady else 1):
        rate = equation.tendency(fields, time)
        for name in symmetries:
            error = equation.tendency(_moved(fields, name, mirror), time) - _moved(rate, name, mirror)
            if abs(error).max() > _TOLERANCE * abs(rate).max():
                broken.append(name)
    return list(dict.fromkeys(broken))


def _broken_by_starts(simulation: Simulation, symmetries: Sequence[str]) -> list[str]:
    """Those that move the mean or the mean magnitude at some point, far beyond chance."""
    mirror, side = list(simulation.solver.channels.values()), simulation.sampling.resolution
    sums, squares = np.zeros((2, len(symmetries), 2, len(mirror), side, side))
    for index in range(_STARTS):
        start = simulation.stored(simulation.start([index])).reshape(-1, side, side).astype(float)
        moved, size = np.stack([_moved(start, name, mirror) for name in symmetries]), abs(start).max()
        differences = np.stack([moved - start, abs(moved) - abs(start)], 1)
        sums += differences
        squares += differences**2 + (1e-4 * size) ** 2  # Starts are rounded to single precision.
    biased = abs(sums) > _LARGEST_BIAS * np.sqrt(squares)
    return [name for name, places in zip(symmetries, biased, strict=True) if places.any()]


def _moved(fields: np.ndarray, name: str, mirror: Sequence[str]) -> np.ndarray:
    if name.startswith("shift"):  # Far, but by no period that a pattern is likely to have.
        return np.roll(fields, fields.shape[-1] // 2 - 1, -1 if name == "shift_x" else -2)
    return reflect(fields, mirror, **{name: True})
