"""What a Navier–Stokes family holds: a preset, changed by the user's own settings."""

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fieldgen._errors import FieldgenError, unknown
from fieldgen._settings import Settings, Spec, merge_settings, read_toml
from fieldgen.datasets.sources.simulated._flows import FLOWS
from fieldgen.datasets.store.splits import by_split

_PRESETS = Path(__file__).parent / "presets"
# The sides that the compiled solver is fastest on.
_GRIDS = sorted(base * 2**power for base in (48, 64) for power in range(7))
_LARGEST_SIDE = 8192
_MOST_FIELDS = 1_000_000
# The initial field is drawn on 64 points for every 3 of its peak wavenumber.
_HIGHEST_PEAK = 3 * _LARGEST_SIDE // 64


class Split(Settings):
    """The tasks of one split, and how many fields each has."""

    viscosities: Annotated[
        tuple[PositiveFloat, ...],
        Field(min_length=1),
        BeforeValidator(lambda given: [given] if np.isscalar(given) else given),
    ]
    pool: Annotated[int, Field(ge=2, le=_MOST_FIELDS)] = 256
    reference: Annotated[int, Field(ge=0, le=_MOST_FIELDS)] = 256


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

    resolution: Annotated[int, Field(ge=8, le=_LARGEST_SIDE)]
    splits: Annotated[dict[str, Split], Field(min_length=1), BeforeValidator(by_split)]
    flow: Literal["decaying", "kolmogorov", "fno"] = "decaying"
    drag: NonNegativeFloat = 0.0
    grid: Annotated[int, Field(le=_LARGEST_SIDE)] | None = None
    time: PositiveFloat = 2.945
    stationary: bool = False
    snapshots: PositiveInt = 16
    top_speed: PositiveFloat = 2.0
    peak_wavenumber: Annotated[float, Field(ge=1, le=_HIGHEST_PEAK)] = 3.0
    cfl: PositiveFloat = 2.5
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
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

    @model_validator(mode="after")
    def _check_flow(self) -> Self:
        if self.stationary and FLOWS[self.flow].forcing is None:
            raise FieldgenError("stationary is true, but a decaying flow never is. Choose a forced flow.")
        idle = {} if self.stationary else {"snapshots": "unless stationary is true"}
        if self.flow == "fno":
            idle |= dict.fromkeys(("top_speed", "peak_wavenumber"), "on the flow fno")
        for name, when in idle.items():
            if getattr(self, name) != Specification.model_fields[name].default:
                raise FieldgenError(f"{name} has no effect {when}. Leave it out.")
        return self

    def tasks(self) -> list[PlannedTask]:
        """The tasks, split by split."""
        return [
            PlannedTask(name, viscosity, self.grid or self._grid_for(viscosity), split.pool, split.reference)
            for name, split in self.splits.items()
            for viscosity in split.viscosities
        ]

    def _grid_for(self, viscosity: float) -> int:
        """The smallest fast grid that resolves the flow and keeps every stored mode clear of dealiasing."""
        needed = max(FLOWS[self.flow].points(self, viscosity), 2 * self.resolution)
        if needed > _GRIDS[-1]:
            raise FieldgenError(
                f"At resolution {self.resolution}, the viscosity {viscosity:g} needs a grid of side "
                f"{needed:.0f}, and the largest chosen unasked is {_GRIDS[-1]}. Raise the viscosity, lower "
                "the resolution, or set grid."
            )
        return next(side for side in _GRIDS if side >= needed)


def specify(
    preset: str | None,
    spec: Spec,
    changes: Mapping[str, Any] | None = None,
    *,
    viscosities: Mapping[str, Sequence[Any]] | None = None,
    pool: int | None = None,
    reference: int | None = None,
) -> Specification:
    """A preset, overridden by `spec`, then by the `changes` that are not None, then by the rest."""
    known = ["preset", *Specification.model_fields]
    own = merge_settings(spec, changes or {}, known)
    named = own.pop("preset", "quick")
    values = Specification.parse(_read_preset(preset or named) | own).model_dump()
    splits = values["splits"]
    if viscosities is not None:
        splits = {
            name: splits.get(name, {}) | {"viscosities": each} for name, each in by_split(viscosities).items()
        }
    for name, split in splits.items():
        if pool is not None:
            split["pool"] = pool
        if reference is not None and name != "train":
            split["reference"] = reference
    return Specification.parse(values | {"splits": splits})


def _read_preset(name: Any) -> dict[str, Any]:
    presets = {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}
    if (stem := str(name).strip().lower()) not in presets:
        raise unknown("preset", name, presets)
    return read_toml(presets[stem])
