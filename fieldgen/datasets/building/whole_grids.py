"""Build a family whose tasks are groups of whole fields, streaming each from its files."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike
from fieldgen._progress import progress_bar
from fieldgen.datasets.building._regions import RegionalSpecification
from fieldgen.datasets.building.blocks import split_in_time
from fieldgen.datasets.building.grouping import Group
from fieldgen.datasets.reading.credit import attribution
from fieldgen.datasets.reading.grid import take
from fieldgen.datasets.reading.joining import channel_labels
from fieldgen.datasets.store.masks import warn_of_moving_mask
from fieldgen.datasets.store.splits import matching, splits_by_name
from fieldgen.datasets.store.task import RESERVED, Task
from fieldgen.datasets.store.writer import write_family


@dataclass(frozen=True)
class GridPlan:
    """What a build will write: lazy tasks, and how their pools are kept apart from their references."""

    tasks: list[Task]
    separation: str
    periodic: bool


def plan_grids(
    groups: Sequence[Group], specification: RegionalSpecification, periodic: bool, ordered: bool
) -> GridPlan:
    """Choose splits and blocks. If groups are `ordered` by value, the two extremes are trained on."""
    _check_channels(groups)
    names, named = [group.name for group in groups], dict(specification.splits)
    if ordered and len(names) > 2:
        placed = {name for patterns in named.values() for p in patterns for name in matching(names, p)}
        ends = [end for end in (names[0], names[-1]) if end not in placed]
        named["train"] = (*named.get("train", ()), *ends)
    splits = splits_by_name(names, named, "task")
    if len(names) == 1:
        warnings.warn(
            "There is only one task, so none is left unseen. See --task-by and --tile.", stacklevel=3
        )
    tasks, descriptions = [], []
    for group in groups:
        fields, description = _with_blocks(group, specification)
        fields = fields.assign_attrs(attribution(fields.attrs, {"attribution": specification.credit}))
        parameters = {name: value for name, value in group.parameters.items() if name not in RESERVED}
        tasks.append(Task(group.name, splits[group.name], parameters, fields))
        descriptions.append(description)
    return GridPlan(tasks, "; ".join(dict.fromkeys(descriptions)), periodic)


def _check_channels(groups: Sequence[Group]) -> None:
    def held(group: Group) -> str:
        fields = group.fields
        channels = f" in {fields.sizes['channel']} channels" if "channel" in fields.dims else ""
        return channel_labels(fields) or f"{fields.name}{channels}"

    for group in groups:
        if held(group) != held(groups[0]):
            raise FieldgenError(
                f"Task {group.name} holds {held(group)}, and {groups[0].name} holds {held(groups[0])}. "
                "Choose the same for all with --variable, or leave one out."
            )


def _with_blocks(group: Group, specification: RegionalSpecification) -> tuple[xr.DataArray, str]:
    try:
        blocks = split_in_time(
            group.fields, specification.block_days, specification.gap_days, specification.pool_blocks
        )
    except FieldgenError as error:
        raise FieldgenError(f"Task {group.name}: {error}") from None
    fields = group.fields.assign_coords(
        is_reference=("sample", blocks.is_reference), block=("sample", blocks.block)
    )
    return take(fields, "sample", np.flatnonzero(blocks.kept)), blocks.description


def build_grids(
    plan: GridPlan,
    path: PathLike,
    *,
    specification: Mapping[str, Any],
    symmetries: Sequence[str],
    attrs: Mapping[str, Any],
    overwrite: bool,
    progress: bool,
) -> None:
    """Write a plan, or resume it."""
    with (
        write_family(
            path,
            tasks=[task.name for task in plan.tasks],
            specification=specification,
            periodic=plan.periodic,
            symmetries=symmetries,
            attrs={"separation": plan.separation, **attrs},
            overwrite=overwrite,
        ) as writer,
        progress_bar("Writing", len(plan.tasks), progress) as advance,
    ):
        for task in plan.tasks:
            if not writer.has(task.name):
                data = task.fields.data.map_blocks(
                    _checked, task.name, plan.periodic, meta=task.fields.data._meta
                )
                fields = task.fields.copy(data=data).assign_attrs(periodic=int(plan.periodic))
                writer.write(task.name, task.split, fields, task.parameters)
            advance(note=task.name)


def _checked(values: np.ndarray, task: str, periodic: bool) -> np.ndarray:
    """NaN may mask part of a grid that does not wrap round. Any other value must be finite."""
    if np.isfinite(values).all():
        return values
    missing = np.isnan(values)
    if np.isinf(values).any() or periodic or missing.all((-2, -1)).any():
        raise FieldgenError(
            f"Task {task} has infinite or missing values that are no mask. Mend its files, or leave them out."
        )
    if (missing != missing[0]).any():
        warn_of_moving_mask()
    return values
