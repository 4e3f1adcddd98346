"""Describe a family, or the plan of one."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fieldgen.core.text import abridged
from fieldgen.datasets.sources.files.plan import FilesPlan, PlannedTask
from fieldgen.datasets.sources.files.regional import RegionalPlan
from fieldgen.datasets.store.family import Family, Task
from fieldgen.datasets.summary._tables import print_facts, print_rows, quantities, size, span, text
from fieldgen.io.grid import Box

_MOST_ROWS, _MOST_PARAMETERS = 40, 8
_UNSHOWN = ("region", "seed", "stream")
# For parameters that are named like a column of every table.
_HEADINGS = {"grid": "solver grid", "pool": "parameter pool", "reference": "parameter reference"}


def _counts(task: Task | PlannedTask) -> dict[str, int]:
    return {"pool": int((~task.is_reference).sum()), "reference": int(task.is_reference.sum())}


def _task_row(task: Task | PlannedTask) -> dict[str, Any]:
    row: dict[str, Any] = {
        "task": task.name,
        "split": task.split,
        **_counts(task),
        "grid": size(task.shape[1:]),
    }
    rest = {key: value for key, value in task.parameters.items() if key not in _UNSHOWN}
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


def _print_tasks(tasks: Sequence[Task | PlannedTask]) -> None:
    if len(tasks) <= _MOST_ROWS:
        print_rows(list(map(_task_row, tasks)))
        return
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    names, grids, numbers = defaultdict(list), defaultdict(set), defaultdict(set)
    for task in tasks:
        counts[task.split].update(tasks=1, **_counts(task))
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


def print_plan(plan: FilesPlan) -> None:
    """Print what a build would write."""
    values = sum(len(task.is_reference) * math.prod(task.shape) for task in plan.tasks)
    facts = {
        "fields": quantities(plan.fields),
        "periodic": "yes" if plan.periodic else "no",
        "separation": plan.attrs["separation"],
        "store": f"{4e-6 * values:.1f} MB before compression",
    }
    if isinstance(plan, RegionalPlan):
        facts["store"] += ", and as much scratch space again"
        facts["source"] = f"{size(plan.fields.shape)}, {plan.fields.nbytes / 1e6:.1f} MB"
    print_facts(facts)
    _print_tasks(plan.tasks)
