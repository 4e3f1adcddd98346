"""Tell the user, before the long part of a build, which tasks are not what they may expect."""

import warnings
from collections.abc import Mapping

from fieldgen.datasets.sources.simulated.pilot import LARGEST_TAIL, Pilot
from fieldgen.datasets.sources.simulated.specification import PlannedTask, Specification

_ONE_EACH = "Each field is taken from a trajectory of its own"
_REGIMES = {
    "steady": f"is steady, so its fields may differ by a shift at most. {_ONE_EACH}. Lower the viscosity.",
    "periodic": f"repeats itself and never decorrelates. {_ONE_EACH}. Lower the viscosity.",
    "unsettled": f"was still drifting or correlated when its pilot ended. {_ONE_EACH}. Raise time.",
}


def warn_of_regimes(pilots: Mapping[PlannedTask, Pilot]) -> None:
    """Warn of forced flows that did not become stationary turbulence."""
    for regime, message in _REGIMES.items():
        if tasks := [task for task, pilot in pilots.items() if pilot.regime == regime]:
            _warn(f"The flow at viscosity {', '.join(f'{task.viscosity:g}' for task in tasks)} {message}")


def warn_of_grids(specification: Specification, pilots: Mapping[PlannedTask, Pilot]) -> None:
    """Warn of grids that are too coarse for the flow, or for the stored fields."""
    for task, pilot in pilots.items():
        if pilot.enstrophy_tail > LARGEST_TAIL:
            _warn(
                f"A grid of side {task.grid} under-resolves the viscosity {task.viscosity:g}: its shortest "
                f"waves hold {pilot.enstrophy_tail:.1%} of the enstrophy. Raise grid."
            )
    if specification.grid and 2 * specification.grid < 3 * specification.resolution:
        _warn(
            f"A grid of side {specification.grid} holds waves up to number {(specification.grid - 1) // 3}, "
            f"so the shorter ones of fields with side {specification.resolution} are empty. Raise grid."
        )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
