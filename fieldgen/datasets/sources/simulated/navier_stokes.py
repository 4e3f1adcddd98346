"""What a Navier–Stokes family holds: a preset, changed by the user's own settings."""

import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Spec, merge_settings
from fieldgen.datasets.sources.simulated.plan import (
    Counts,
    Plan,
    PlannedTask,
    Sampling,
    read_preset,
    with_counts,
)
from fieldgen.datasets.sources.simulated.systems.flows import (
    FourierOperatorFlow,
    NavierStokes,
    PeakWavenumber,
)
from fieldgen.datasets.store.splits import by_split


class Split(Counts):
    """The tasks of one split."""

    viscosities: Annotated[
        tuple[PositiveFloat, ...],
        Field(min_length=1),
        BeforeValidator(lambda given: [given] if np.isscalar(given) else given),
    ]


class Specification(Sampling):
    """Everything that fixes the stored values."""

    splits: Annotated[dict[str, Split], Field(min_length=1), BeforeValidator(by_split)]
    flow: Literal["decaying", "kolmogorov", "fno"] = "decaying"
    drag: NonNegativeFloat = 0.0
    time: PositiveFloat = 2.945
    top_speed: PositiveFloat = 2.0
    peak_wavenumber: PeakWavenumber = 3.0
    cfl: PositiveFloat = 2.5

    @model_validator(mode="after")
    def _check_flow(self) -> Self:
        counts = Counter(viscosity for split in self.splits.values() for viscosity in split.viscosities)
        viscosity, count = counts.most_common(1)[0]
        if count > 1:
            raise FieldgenError(
                f"The viscosity {viscosity:g} is listed {count} times. Give it to one task only."
            )
        for name in ("top_speed", "peak_wavenumber"):
            if self.flow == "fno" and getattr(self, name) != Specification.model_fields[name].default:
                raise FieldgenError(f"{name} has no effect on the flow fno. Leave it out.")
        return self

    def tasks(self) -> list[PlannedTask]:
        """The tasks, split by split. A task's stream is the bits of its viscosity."""
        return [
            self.task(name, split, self._system(viscosity), ("viscosity",), _bits(viscosity))
            for name, split in self.splits.items()
            for viscosity in split.viscosities
        ]

    def plan(self) -> Plan:
        return Plan("navier_stokes", self, self.tasks(), self.model_dump())

    def _system(self, viscosity: float) -> NavierStokes:
        shared = self.model_dump(include=set(NavierStokes.model_fields))
        if self.flow == "fno":
            return FourierOperatorFlow(viscosity=viscosity, **shared)
        return NavierStokes(viscosity=viscosity, forcing=float(self.flow == "kolmogorov"), **shared)


def _bits(value: float) -> tuple[int, ...]:
    return struct.unpack("<II", struct.pack("<d", value))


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
    values = Specification.parse(read_preset("navier_stokes", preset or named) | own).model_dump()
    splits = values["splits"]
    if viscosities is not None:
        splits = {
            name: splits.get(name, {}) | {"viscosities": each} for name, each in by_split(viscosities).items()
        }
    return Specification.parse(values | {"splits": with_counts(splits, pool, reference)})
