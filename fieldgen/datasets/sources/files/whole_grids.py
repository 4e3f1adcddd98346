"""Plan a family whose tasks are groups of whole fields, each streamed from its files."""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.datasets.sources.files.grouping import Group
from fieldgen.datasets.sources.files.plan import FilesPlan, PlannedTask
from fieldgen.datasets.sources.files.specification import RegionalSpecification
from fieldgen.datasets.store.masks import warn_of_moving_mask
from fieldgen.datasets.store.splits import splits_by_name
from fieldgen.datasets.store.task import RESERVED, Task, field_shape
from fieldgen.datasets.writing import Tasks, Unwritten
from fieldgen.fields.orientation import take
from fieldgen.io.credit import attribution
from fieldgen.io.joining import channel_labels


def plan_grids(groups: Sequence[Group], specification: RegionalSpecification, ordered: bool) -> FilesPlan:
    """Choose splits and blocks. If groups are `ordered` by value, the two extremes are trained on.

    The attribute `periodic` of each group's fields says whether they wrap round.
    """
    _check_channels(groups)
    names = [group.name for group in groups]
    extremes = [names[0], names[-1]] if ordered and len(names) > 2 else []
    splits = splits_by_name(names, specification.splits, "task", trained=extremes)
    if len(names) == 1:
        warnings.warn(
            "There is only one task, so none is left unseen. See --task-by and --tile.", stacklevel=3
        )
    planned, descriptions, tasks = [], [], {}
    for group in groups:
        fields, description = _with_blocks(group, specification)
        credit = attribution(fields.attrs, {"attribution": specification.credit})
        parameters = {name: value for name, value in group.parameters.items() if name not in RESERVED}
        shape, is_reference = field_shape(fields.shape), fields["is_reference"].values
        planned.append(PlannedTask(group.name, splits[group.name], parameters, shape, is_reference))
        periodic = bool(fields.attrs["periodic"])
        data = fields.data.map_blocks(_refuse_unusable, group.name, periodic, meta=fields.data._meta)
        fields = fields.copy(data=data).assign_attrs(credit)
        tasks[group.name] = Task(group.name, splits[group.name], parameters, fields, periodic)
        descriptions.append(description)

    def make(unwritten: Unwritten) -> Tasks:
        for name in unwritten.names:
            yield tasks[name]
            unwritten.advance(note=name)

    return FilesPlan(
        names,
        make,
        specification.model_dump(mode="json"),
        periodic=all(task.periodic for task in tasks.values()),
        attrs={"separation": abridged(dict.fromkeys(descriptions), 4, "; ")},
        tasks=planned,
        fields=tasks[names[0]].fields,
    )


def _check_channels(groups: Sequence[Group]) -> None:
    def channels_of(group: Group) -> str:
        fields = group.fields
        channels = f" in {fields.sizes['channel']} channels" if "channel" in fields.dims else ""
        return channel_labels(fields) or f"{fields.name}{channels}"

    first = channels_of(groups[0])
    for group in groups:
        if channels_of(group) != first:
            raise FieldgenError(
                f"Task {group.name} holds {channels_of(group)}, and {groups[0].name} holds {first}. "
                "Choose the same for all with --variable, or leave one out."
            )


def _with_blocks(group: Group, specification: RegionalSpecification) -> tuple[xr.DataArray, str]:
    try:
        blocks = specification.blocks(group.fields)
    except FieldgenError as error:
        hint = " If the files are snapshots of one run, give --task-by folder." * (len(group.fields) == 1)
        raise FieldgenError(f"Task {group.name}: {error}{hint}") from None
    return take(blocks.label(group.fields), "sample", np.flatnonzero(blocks.kept)), blocks.description


def _refuse_unusable(values: np.ndarray, task: str, periodic: bool) -> np.ndarray:
    """NaN may mask part of a grid that does not wrap round. Any other value must be finite."""
    if np.isfinite(values).all():
        return values
    missing = np.isnan(values)
    if np.isinf(values).any() or missing.all((-2, -1)).any():
        raise FieldgenError(
            f"Task {task} has infinite or missing values that are no mask. Mend its files, or leave them out."
        )
    if periodic:
        raise FieldgenError(
            f"Task {task} has missing values, and a periodic family takes no mask. Pass --no-periodic if "
            "they are one. Otherwise mend its files, or leave them out."
        )
    if (missing != missing[0]).any():
        warn_of_moving_mask()
    return values
