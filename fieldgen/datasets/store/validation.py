"""Check that a family is sound, by reading all of it."""

from collections.abc import Iterator

import numpy as np

from fieldgen._errors import FieldgenError
from fieldgen.datasets.store.family import Family, Task
from fieldgen.datasets.store.writer import check_split

_VALUES_AT_ONCE = 2**22


def validate(family: Family) -> int:
    """Read every field, raise an error for the first fault, and otherwise return how many there are."""
    for task in family.tasks:
        check_split(task.split)
        for fault in _faults(task, family.tasks[0]):
            raise FieldgenError(f"Task {task.name} of {family.path} {fault}. Build the family again.")
    return sum(task.fields.sizes["sample"] for task in family.tasks)


def _faults(task: Task, first: Task) -> Iterator[str]:
    fields = task.fields
    if fields.dims not in (("sample", "y", "x"), ("sample", "channel", "y", "x")):
        yield f"has axes {fields.dims}, not (sample, [channel,] y, x)"
    if fields.shape[1:-2] != first.fields.shape[1:-2]:
        yield f"has other channels than task {first.name}"
    for name in ("is_reference", "block"):
        if name not in fields.coords:
            yield f"has no coordinate {name}"
    if np.intersect1d(task.pool["block"], task.reference["block"]).size:
        yield "has a block in both its pool and its reference"
    step = max(1, _VALUES_AT_ONCE * fields.sizes["sample"] // fields.size)
    for start in range(0, fields.sizes["sample"], step):
        if np.isinf(task.load(fields[start : start + step]).values).any():
            yield "has infinite values"
