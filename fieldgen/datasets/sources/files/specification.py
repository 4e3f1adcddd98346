"""Say which files to read, and how to make tasks of them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import xarray as xr
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from fieldgen.core.errors import FieldgenError
from fieldgen.core.settings import Settings, Spec
from fieldgen.datasets.blocks import Blocks, months_of, split_in_time
from fieldgen.datasets.store.splits import by_split
from fieldgen.datasets.store.symmetries import check_symmetries
from fieldgen.io.formats.unnamed import parse_axes
from fieldgen.io.grid import Box

_Side = Annotated[int, Field(ge=2, le=8192)]


def listed(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _words(value: Any) -> list[str]:
    return ",".join(map(str, listed(value))).replace(",", " ").lower().split()


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
# Words of our own, in any letter case, as a list or as text with commas.
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
Edges = Annotated[tuple[float, float, float, float], BeforeValidator(Box.parse)]


class RegionalSpecification(Settings):
    """How fields become a family of regions, whatever their source. See docs/files.md."""

    tile: Annotated[int, Field(ge=2)] | None = None
    regions: dict[str, Edges] = Field(default_factory=dict)
    splits: Annotated[dict[str, Names], BeforeValidator(by_split)] = Field(default_factory=dict)
    seasons: Words = ()
    snapshots: Annotated[int, Field(ge=2)] | None = None
    block_days: PositiveFloat | None = None
    gap_days: NonNegativeFloat | None = None
    pool_blocks: PositiveInt | None = None
    min_valid: float = Field(default=0.25, gt=0, le=1)
    credit: str | None = None

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.snapshots and self.block_days:
            raise FieldgenError("snapshots and block_days both set the length of a block. Give one of them.")
        return self

    def blocks(self, fields: xr.DataArray) -> Blocks:
        """The fields' pool and reference."""
        return split_in_time(fields, self.block_days, self.gap_days, self.pool_blocks, self.snapshots)

    @field_validator("regions")
    @classmethod
    def _check_names(cls, regions: dict[str, Edges]) -> dict[str, Edges]:
        for name in regions:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
                raise FieldgenError(f"{name!r} cannot name a region. Use letters, digits, - and _.")
        return regions

    @field_validator("seasons")
    @classmethod
    def _check_seasons(cls, seasons: Words) -> Words:
        return tuple(dict.fromkeys(season.upper() for season in seasons if months_of(season)))


def _sides(size: Any) -> Any:
    """Let one number stand for a square, and text such as "64x128" for two."""
    sides = re.split("[xX×,]", size) if isinstance(size, str) else listed(size)
    return sides * 2 if len(sides) == 1 else sides


class FilesSpecification(RegionalSpecification):
    """A regional specification, and the arguments of `open_fields`."""

    # What is excluded is not recorded in the family.
    paths: Annotated[tuple[Path, ...], BeforeValidator(listed), Field(exclude=True)] = ()
    test: Annotated[Names, Field(exclude=True)] = ()
    variable: Names = ()
    level: Annotated[tuple[float, ...], BeforeValidator(listed)] = ()
    box: Edges | None = None

    _PATHS = ("paths",)

    @classmethod
    def resolve(cls, spec: Spec, given: Mapping[str, Any] | None = None) -> Self:
        """As for any settings, and `test` takes the place of the split of that name."""
        merged = super().resolve(spec, given)
        return (
            merged.model_copy(update={"splits": merged.splits | {"test": merged.test}})
            if merged.test
            else merged
        )


class OwnDataSpecification(FilesSpecification):
    """The other ways to make tasks, and what the files do not say. See docs/files.md."""

    axes: Annotated[tuple[str, ...], BeforeValidator(parse_axes)] = ()
    task_by: Names = ()
    crop: tuple[int, int, int, int] | None = None
    size: Annotated[tuple[_Side, _Side], BeforeValidator(_sides)] | None = None
    periodic: bool | None = None
    symmetries: Words = ()
    mirror: Annotated[Words, Field(exclude=True)] = ()
    quantity: Literal["vorticity", "velocity"] | None = None

    @property
    def by_region(self) -> bool:
        return bool(self.tile or self.regions)

    @property
    def is_cut(self) -> bool:
        """Whether a task has only part of the grid."""
        return bool(self.by_region or self.crop or self.box)

    @field_validator("symmetries")
    @classmethod
    def _check_symmetries(cls, names: Words) -> Words:
        return tuple(check_symmetries(names))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.task_by and self.by_region:
            raise FieldgenError(
                "Tasks are either regions or groups of fields. Give --tile or --task-by, not both."
            )
        if len(self.task_by) > 1 and {"file", "folder"} & set(self.task_by):
            raise FieldgenError("--task-by file and --task-by folder each stand alone. Leave the others out.")
        if self.seasons and not self.by_region:
            raise FieldgenError("Seasons divide regions. Give --tile or `regions`, or leave the seasons out.")
        if self.periodic and self.is_cut:
            raise FieldgenError(
                "Part of a grid does not wrap round. Leave --periodic out, or use the whole grid."
            )
        return self
