"""Tell the user, before the long part of a build, which tasks are not what they may expect."""

import warnings
from collections.abc import Mapping

from fieldgen.datasets.sources.simulated.pilot import LARGEST_TAIL, Pilot
from fieldgen.datasets.sources.simulated.plan import PlannedTask, Sampling

_DRIVE = "Damp it less, as by a lower viscosity"
_REGIMES = {
    "steady": f"is steady, so its fields may differ by a shift at most. {_DRIVE}.",
    "periodic": f"repeats itself and never decorrelates. {_DRIVE}.",
    "unsettled": "was still drifting or correlated when its pilot ended. Raise time.",
    "faded": "fades to a uniform field, from some starts or from all. Change its parameters or lower time.",
}


def warn_of_regimes(pilots: Mapping[PlannedTask, Pilot]) -> None:
    """Warn of tasks that fade, or that were to be stationary and chaotic and are not."""
    for regime, message in _REGIMES.items():
        if tasks := [task for task, pilot in pilots.items() if pilot.regime == regime]:
            _warn(f"The task with {', with '.join(task.label for task in tasks)} {message}")


def warn_of_grids(sampling: Sampling, pilots: Mapping[PlannedTask, Pilot]) -> None:
    """Warn of grids that are too coarse for a task, or for the stored fields."""
    for task, pilot in pilots.items():
        if pilot.tail > LARGEST_TAIL:
            _warn(
                f"A grid of side {task.grid} under-resolves the {task.label}: its shortest "
                f"waves hold {pilot.tail:.1%} of the variance. Raise grid."
            )
    if sampling.grid and 2 * sampling.grid < 3 * sampling.resolution:
        _warn(
            f"A grid of side {sampling.grid} holds waves up to number {(sampling.grid - 1) // 3}, "
            f"so the shorter ones of fields with side {sampling.resolution} are empty. Raise grid."
        )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
