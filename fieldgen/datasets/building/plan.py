"""What a build from lazy fields will write, and the loop that writes it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.outputs import PathLike
from fieldgen.core.progress import progress_bar
from fieldgen.core.text import abridged
from fieldgen.datasets.store.family import Family, open_family
from fieldgen.datasets.store.writer import write_family


@dataclass(frozen=True)
class PlannedTask:
    """What is known of a task before its fields are read. The names mean what they do in `Task`."""

    name: str
    split: str
    parameters: Mapping[str, Any]
    shape: tuple[int, int, int]
    is_reference: np.ndarray


Reader = Callable[[PlannedTask], tuple[xr.DataArray, Mapping[str, Any]] | None]
"""Gives a task's lazy fields and its final parameters, or None if it turns out to have too little data."""


@dataclass(frozen=True)
class Plan(ABC):
    """The tasks of a family. `fields` are those of the source, or of the first task."""

    tasks: Sequence[PlannedTask]
    fields: xr.DataArray
    periodic: bool
    settings: Mapping[str, Any]
    """JSON data that, with the source, fixes every stored value."""
    attrs: Mapping[str, Any]

    @abstractmethod
    def reader(self, scratch: Path, progress: bool) -> Reader:
        """Do the work that the tasks share, keeping it in `scratch`."""


def write_plan(
    plan: Plan,
    path: PathLike,
    *,
    source: Mapping[str, Any],
    symmetries: Sequence[str] = (),
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> None:
    """Write a plan, or resume it. `source` is JSON data that changes whenever the fields' values do."""
    with write_family(
        path,
        tasks=[task.name for task in plan.tasks],
        specification={**plan.settings, "source": source},
        periodic=plan.periodic,
        symmetries=symmetries,
        attrs={**plan.attrs, **(attrs or {})},
        overwrite=overwrite,
    ) as writer:
        if unwritten := [task for task in plan.tasks if not writer.has(task.name)]:
            read = plan.reader(writer.scratch, progress)
            with progress_bar("Writing", len(unwritten), progress) as advance:
                for task in unwritten:
                    if content := read(task):
                        writer.write(task.name, task.split, *content)
                    advance(note=task.name)
    _warn_of_missing_data(open_family(path), plan)


def _warn_of_missing_data(family: Family, plan: Plan) -> None:
    regions = family.tasks if plan.attrs.get("kind") == "regions" else ()
    if counts := [count for task in regions if (count := task.parameters["empty_fields"])]:
        warnings.warn(
            f"Fields with no data were dropped: up to {max(counts)} in each of {len(counts)} tasks.",
            stacklevel=3,
        )
    if lost := [task.name for task in plan.tasks if task.name not in family]:
        warnings.warn(f"Left out, with no data for a pool or a reference: {abridged(lost)}.", stacklevel=3)
