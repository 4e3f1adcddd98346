"""What a Navier–Stokes family holds: a preset, changed by the user's own settings."""

import math
import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from fieldgen._errors import FieldgenError, unknown
from fieldgen._outputs import PathLike
from fieldgen._settings import Settings, read_toml
from fieldgen.datasets._writer import check_split

_PRESETS = Path(__file__).parent / "presets"
# The sides that the compiled solver is fastest on.
_GRIDS = sorted(base * 2**power for base in (48, 64) for power in range(7))


class Split(Settings):
    """The tasks of one split, and how many fields each has."""

    viscosities: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    pool: Annotated[int, Field(ge=2)] = 256
    reference: NonNegativeInt = 256


@dataclass(frozen=True)
class PlannedTask:
    """A task, and the side of the grid that it is solved on."""

    split: str
    viscosity: float
    grid: int
    pool: int
    reference: int

    @property
    def name(self) -> str:
        return f"viscosity_{self.viscosity!r}"

    @property
    def count(self) -> int:
        return self.pool + self.reference

    @property
    def stream(self) -> tuple[int, int]:
        """The viscosity's own bits, as a key for random numbers: no other task can change or share them."""
        return struct.unpack("<II", struct.pack("<d", self.viscosity))


class Specification(Settings):
    """Everything that fixes the stored values."""

    resolution: Annotated[int, Field(ge=8)]
    splits: Annotated[dict[Annotated[str, AfterValidator(check_split)], Split], Field(min_length=1)]
    grid: int | None = None
    time: PositiveFloat = 2.945
    top_speed: PositiveFloat = 2.0
    peak_wavenumber: Annotated[float, Field(ge=1)] = 3.0
    cfl: PositiveFloat = 2.5
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        counts = Counter(viscosity for split in self.splits.values() for viscosity in split.viscosities)
        viscosity, count = counts.most_common(1)[0]
        if count > 1:
            raise FieldgenError(
                f"The viscosity {viscosity:g} is listed {count} times. Give it to one task only."
            )
        if self.grid is not None and self.grid < self.resolution:
            raise FieldgenError(
                f"grid is {self.grid}. It must be at least the resolution, {self.resolution}."
            )
        return self

    def tasks(self) -> list[PlannedTask]:
        """The tasks, split by split."""
        return [
            PlannedTask(name, viscosity, self.grid or self._grid_for(viscosity), split.pool, split.reference)
            for name, split in self.splits.items()
            for viscosity in split.viscosities
        ]

    def points_needed(self, viscosity: float) -> float:
        """The side of a grid that resolves the flow and keeps every stored mode clear of dealiasing.

        The constants are fitted to the measurements in docs/navier-stokes.md.
        """
        scales = math.sqrt(self.top_speed * self.peak_wavenumber / viscosity)
        return max(8 * self.peak_wavenumber + 1.3 * scales, 16 * self.peak_wavenumber, 2 * self.resolution)

    def _grid_for(self, viscosity: float) -> int:
        needed = self.points_needed(viscosity)
        if needed > _GRIDS[-1]:
            raise FieldgenError(
                f"The viscosity {viscosity:g} needs a grid of side {needed:.0f}, and the largest "
                f"chosen unasked is {_GRIDS[-1]}. Raise the viscosity, lower the resolution, or set grid."
            )
        return next(side for side in _GRIDS if side >= needed)


def specify(preset: str, spec: PathLike | Mapping[str, Any] | None, **settings: Any) -> Specification:
    """A preset, overridden by `spec` and then by the `settings` that are not None."""
    presets = {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}
    if preset not in presets:
        raise unknown("preset", preset, presets)
    own = {} if spec is None else spec if isinstance(spec, Mapping) else read_toml(spec)
    merged = Specification.parse({**_without(read_toml(presets[preset]), own), **own})
    given = {name: value for name, value in settings.items() if value is not None}
    return Specification.parse(merged.model_dump() | given)


def _without(values: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    taken = {name.strip().lower() for name in names}
    return {name: value for name, value in values.items() if name not in taken}
