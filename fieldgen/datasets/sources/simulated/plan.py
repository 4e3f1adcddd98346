"""A task to simulate, and how its fields are taken."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Settings
from fieldgen.datasets.sources.simulated.systems import System

# The sides that the compiled solver is fastest on.
GRIDS = sorted(base * 2**power for base in (48, 64) for power in range(7))
_LARGEST_SIDE = 8192
_MOST_FIELDS = 1_000_000
_SNAPSHOTS = 16


class Counts(Settings):
    """How many fields each task of a split has."""

    pool: Annotated[int, Field(ge=2, le=_MOST_FIELDS)] = 256
    reference: Annotated[int, Field(ge=0, le=_MOST_FIELDS)] = 256


@dataclass(frozen=True)
class PlannedTask:
    """A system, the side of the grid that it is solved on, and the parameters that name it.

    `stream` is the task's key for random numbers. No other task can change or share it.
    """

    split: str
    system: System
    keys: tuple[str, ...]
    stream: tuple[int, ...]
    grid: int
    pool: int
    reference: int

    @property
    def values(self) -> dict[str, Any]:
        return {key: getattr(self.system, key) for key in self.keys}

    @property
    def name(self) -> str:
        return "_".join(f"{key}_{value}" for key, value in self.values.items())

    @property
    def label(self) -> str:
        return label(self.system, self.keys)

    @property
    def count(self) -> int:
        return self.pool + self.reference


def label(system: System, keys: tuple[str, ...]) -> str:
    """What messages call a task."""
    values = ((key, getattr(system, key)) for key in keys)
    return " and ".join(f"{key} {value:{'g' if isinstance(value, float) else ''}}" for key, value in values)


class Sampling(Settings):
    """How fields are taken from the trajectories of any system.

    With `interval`, a trajectory gives `snapshots` fields that far apart. Otherwise fields are independent.
    """

    resolution: Annotated[int, Field(ge=8, le=_LARGEST_SIDE)] = 32
    grid: Annotated[int, Field(le=_LARGEST_SIDE)] | None = None
    stationary: bool = False
    snapshots: PositiveInt = _SNAPSHOTS
    interval: PositiveFloat | None = None
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_sampling(self) -> Self:
        if self.grid is not None and self.grid < self.resolution:
            raise FieldgenError(
                f"grid is {self.grid}. It must be at least the resolution, {self.resolution}."
            )
        if not (self.stationary or self.interval) and self.snapshots != _SNAPSHOTS:
            raise FieldgenError(
                "snapshots has no effect unless interval is given or stationary is true. For trajectories, "
                "give the time between their snapshots with --interval."
            )
        if self.interval and self.snapshots < 2:
            raise FieldgenError("A trajectory needs 2 snapshots or more. Raise snapshots.")
        return self

    def task(
        self, split: str, counts: Counts, system: System, keys: tuple[str, ...], stream: tuple[int, ...]
    ) -> PlannedTask:
        """A task on `grid`, or else on the smallest fast grid that resolves it and its stored fields."""
        system.equation()  # These two refuse what a system cannot do, before anything is written.
        if self.stationary:
            system.relaxation()
        needed = max(system.points(), system.oversampling * self.resolution)
        grid = self.grid or next((side for side in GRIDS if side >= needed), None)
        if grid is None:
            raise FieldgenError(
                f"At resolution {self.resolution}, the task with {label(system, keys)} needs a grid of side "
                f"{needed:.0f}, and the largest default is {GRIDS[-1]}. Change its parameters, lower "
                "the resolution, or set grid."
            )
        return PlannedTask(split, system, keys, stream, grid, counts.pool, counts.reference)
