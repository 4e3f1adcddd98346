"""Describe a family, or the plan of one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fieldgen._text import abridged
from fieldgen.datasets.building.regional import Plan
from fieldgen.datasets.building.whole_grids import GridPlan
from fieldgen.datasets.reading.grid import Box
from fieldgen.datasets.store.family import Family, Task
from fieldgen.datasets.summary._tables import print_facts, print_rows, quantities, size, span, text

_MOST_ROWS, _MOST_PARAMETERS = 40, 8
_UNSHOWN = ("region", "seed", "stream")
# For parameters that are named like a column of every table.
_HEADINGS = {"grid": "solver grid", "pool": "parameter pool", "reference": "parameter reference"}


def _task_row(
    name: str, split: str, is_reference: np.ndarray, grid: Iterable[int], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    row = {"task": name, "split": split, "pool": (~is_reference).sum(), "reference": is_reference.sum()}
    row["grid"] = size(grid)
    rest = {key: value for key, value in parameters.items() if key not in _UNSHOWN}
    if set(Box._fields) <= set(rest):
        row["box (N, W, S, E)"] = Box(*(rest.pop(edge) for edge in Box._fields))
    if "valid_fraction" in rest:
        row["valid"] = f"{rest.pop('valid_fraction'):.1%}"
    if "empty_fields" in rest:
        row["dropped"] = rest.pop("empty_fields")
    return row | {_HEADINGS.get(key, key): value for key, value in rest.items()}


def print_family(family: Family) -> None:
    """Print a family's attributes and tasks. Many tasks are summed up by split."""
    optional = ("separation", "masked_regions", "credit", "created", "created_by")
    given = {name: family.attrs[name] for name in optional if family.attrs.get(name)}
    some = family.tasks[:: math.ceil(len(family) / _MOST_ROWS)]
    wrapping = {task.periodic for task in family.tasks}
    print_facts(
        {
            "family": family.path,
            "fields": abridged(dict.fromkeys(quantities(task.fields) for task in some), 3, "; "),
            "periodic": "some tasks" if len(wrapping) > 1 else "yes" if True in wrapping else "no",
            "tasks": ", ".join(f"{len(family.split(split))} {split}" for split in family.splits),
            **{
                name.replace("_", " "): abridged(value) if isinstance(value, list) else value
                for name, value in given.items()
            },
        }
    )
    _print_tasks(family.tasks)


def _print_tasks(tasks: Sequence[Task]) -> None:
    if len(tasks) <= _MOST_ROWS:
        print_rows([_task_row(t.name, t.split, t.is_reference, t.shape[1:], t.parameters) for t in tasks])
        return
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    names, grids, numbers = defaultdict(list), defaultdict(set), defaultdict(set)
    for task in tasks:
        held_out = int(task.is_reference.sum())
        counts[task.split].update(tasks=1, pool=len(task.is_reference) - held_out, reference=held_out)
        names[task.split].append(task.name)
        grids[task.split].add(task.shape[1:])
        for name, value in task.parameters.items():
            if isinstance(value, int | float) and name not in _UNSHOWN:
                numbers[name].add(value)
    print_rows(
        [
            {"split": split, **counts[split]}
            | {"grids": abridged(map(size, sorted(grids[split])), 3), "names": abridged(names[split], 3)}
            for split in counts
        ]
    )
    print()
    print_facts({text(name): span(numbers[name]) for name in list(numbers)[:_MOST_PARAMETERS]})


def print_grid_plan(plan: GridPlan) -> None:
    """Print what a build of whole grids would write."""
    print_facts(
        {
            "fields": quantities(plan.tasks[0].fields),
            "periodic": "yes" if plan.periodic else "no",
            "separation": plan.separation,
            "store": f"{sum(4e-6 * task.fields.size for task in plan.tasks):.1f} MB before compression",
        }
    )
    _print_tasks(plan.tasks)


def print_plan(plan: Plan) -> None:
    """Print what a build would write."""
    print_facts(
        {
            "fields": quantities(plan.fields),
            "source": f"{size(plan.fields.shape)}, {plan.fields.nbytes / 1e6:.1f} MB",
            "separation": plan.blocks.description,
            "store": f"{plan.nbytes / 1e6:.1f} MB before compression, and as much scratch space again",
        }
    )
    is_reference = plan.blocks.is_reference
    print_rows(
        [
            _task_row(t.name, t.split, is_reference[t.samples], plan.regions[t.region].shape, t.parameters)
            for t in plan.tasks
        ]
    )
