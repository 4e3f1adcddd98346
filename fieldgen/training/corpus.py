"""The families that one run trains on, taken together."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import PathLike
from fieldgen.datasets import Family, Task, open_family
from fieldgen.models import Layout

_REFLECTIONS = {"flip_x", "flip_y", "transpose"}


@dataclass(frozen=True)
class Corpus:
    """One family or several, each with tasks to train on."""

    families: tuple[Family, ...]

    @classmethod
    def open(cls, given: PathLike | Family | Sequence[PathLike | Family]) -> Self:
        listed = [given] if isinstance(given, str | os.PathLike | Family) else given
        families = tuple(one if isinstance(one, Family) else open_family(one) for one in listed)
        if not families:
            raise FieldgenError("No family was given. Name at least one.")
        places = [family.path.resolve() for family in families]
        for family in families:
            if places.count(family.path.resolve()) > 1:
                raise FieldgenError(f"{family.path} is given twice. Name each family once.")
            if "train" not in family.splits:
                raise FieldgenError(f"{family.path} has no train tasks. Give families that have some.")
        return cls(families)

    def tasks(self, split: str) -> list[Task]:
        """The tasks of a split, family by family."""
        return [task for family in self.families for task in _split(family, split)]

    def layouts(self, split: str) -> list[Layout]:
        """The layout of each of those tasks' own family."""
        return [
            layout for family in self.families for layout in [_layout(family)] * len(_split(family, split))
        ]

    @cached_property
    def layout(self) -> Layout:
        """The first family's channels and grid, and of all else only what holds for every family."""
        layouts = [_layout(family) for family in self.families]
        symmetries = [
            name for name in layouts[0].symmetries if all(name in one.symmetries for one in layouts)
        ]
        if len({one.vorticity for one in layouts}) > 1:
            # A mirror negates a vorticity and keeps the sign of all else, so none suits both.
            symmetries = [name for name in symmetries if name not in _REFLECTIONS]
        shared = {
            "periodic": all(one.periodic for one in layouts),
            "symmetries": tuple(symmetries),
            "vorticity": all(one.vorticity for one in layouts),
            "value_range": _common([one.value_range for one in layouts]),
        }
        return layouts[0].model_copy(update=shared)

    def check_alike(self, model: str) -> None:
        """Refuse families whose channels or periodicity differ."""
        kinds = [_kind(family) for family in self.families]
        for family, kind in zip(self.families, kinds, strict=True):
            if kind != kinds[0]:
                raise FieldgenError(
                    f"{self.families[0].path} is {kinds[0]}, and {family.path} is {kind}. The model {model} "
                    "serves only one kind of field. Train a run for each, or choose a model that serves any."
                )

    def describe(self) -> dict[str, Any]:
        """The keys of run.json. `family` sums several up, so that readers of one family can read the run."""
        each = [_describe(family) for family in self.families]
        if len(each) == 1:
            return {"family": each[0]}
        pooled = {name: _common([one[name] for one in each]) for name in ("variable", "units", "channels")}
        pooled["variable"] = pooled["variable"] or "fields"
        pooled["tasks"] = [task.name for task in self.tasks("train")]
        layouts = [_layout(family).model_dump(mode="json") for family in self.families]
        return {
            "family": pooled,
            "families": [{**one, "layout": layout} for one, layout in zip(each, layouts, strict=True)],
        }


def _common(values: Sequence[Any]) -> Any:
    return values[0] if all(value == values[0] for value in values) else None


def _split(family: Family, split: str) -> Sequence[Task]:
    return family.split(split) if split in family.splits else ()


def _kind(family: Family) -> str:
    count, names = _layout(family).channels, _describe(family)["channels"]
    channels = (
        "1 channel" if count == 1 else f"the channels {', '.join(names)}" if names else f"{count} channels"
    )
    return f"{'periodic' if family.periodic else 'not periodic'} with {channels}"


def _layout(family: Family) -> Layout:
    fields = family.split("train")[0].fields
    return Layout(
        channels=fields.sizes.get("channel", 1),
        shape=(fields.sizes["y"], fields.sizes["x"]),
        periodic=family.periodic,
        symmetries=family.attrs["symmetries"],
        vorticity=family.attrs.get("quantity") == "vorticity",
        value_range=family.attrs.get("value_range"),
    )


def _describe(family: Family) -> dict[str, Any]:
    tasks = family.split("train")
    fields = tasks[0].fields
    return {
        "variable": str(fields.name),
        "units": fields.attrs.get("units"),
        "channels": [str(name) for name in fields["channel"].values] if "channel" in fields.coords else None,
        "tasks": [task.name for task in tasks],
        "specification": family.attrs["specification"],
    }
