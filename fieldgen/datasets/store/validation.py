"""Check that a family is sound, by reading all of it."""

from collections.abc import Iterator

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.store.family import Family
from fieldgen.datasets.store.splits import check_split
from fieldgen.datasets.store.symmetries import check_mirror, check_symmetries
from fieldgen.datasets.store.task import Task

AXES = (("sample", "y", "x"), ("sample", "channel", "y", "x"))
_VALUES_AT_ONCE = 2**22


def validate(family: Family) -> int:
    """Read every field, raise an error for the first fault, and otherwise return how many there are."""
    count = 0
    for task in family.tasks:
        check_split(task.split)
        check_mirror(task.mirror, task.shape[0], "transpose" in check_symmetries(task.symmetries))
        for fault in _faults(task):
            raise FieldgenError(f"Task {task.name} of {family.path} {fault}. Build the family again.")
        count += len(task.fields)
    return count


def fields_in_parts(task: Task) -> Iterator[np.ndarray]:
    """Read every field of a task, a few at a time."""
    fields = task.fields
    step = max(1, _VALUES_AT_ONCE * len(fields) // fields.size)
    for start in range(0, len(fields), step):
        yield task.load(fields[start : start + step]).values


def _faults(task: Task) -> Iterator[str]:
    fields = task.fields
    if fields.dims not in AXES:
        yield f"has axes {fields.dims}, not (sample, [channel,] y, x)"
    for name in ("is_reference", "block"):
        if name not in fields.coords:
            yield f"has no coordinate {name}"
    blocks = fields["block"].values
    if np.intersect1d(blocks[task.is_reference], blocks[~task.is_reference]).size:
        yield "has a block in both its pool and its reference"
    if any(np.isinf(part).any() for part in fields_in_parts(task)):
        yield "has infinite values"
