"""Keep the tasks that a run was trained on out of its test."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.datasets import Family, Task
from fieldgen.datasets.episodes.fingerprints import was_trained_on

_SPLITTING = {"splits", "test", "validation", "train_classes", "test_classes", "validation_classes"}
"""The keys of a specification that only say which split each task is in."""


def without_trained(
    tasks: Sequence[Task], family: Family, runs: Sequence[Mapping[str, Any]]
) -> tuple[list[Task], list[str]]:
    """The tasks that are a fair test of every run, and notes on the others. Each run is its run.json.

    A run knows a task by its fields, or by its name in a family of the same specification. The train split
    is kept, since whoever asks for that knows what it is.
    """
    tests = [task for task in tasks if task.split != "train"]
    trained = [task.name for task in tests if any(_knows(run, task, family) for run in runs)]
    if len(trained) == len(tasks):
        raise FieldgenError(
            f"A run was trained on {abridged(trained)}, so {family.path} has no task left to test it on. "
            "Score it on a family whose test tasks were held out of its training."
        )
    older = [each for run in runs if "trained_on" not in run for each in _families(run)]
    names = {name for each in older for name in each["tasks"]}.difference(trained)
    notes = [f"Left out, because a run was trained on them: {abridged(trained)}."] * bool(trained)
    if doubtful := [task.name for task in tests if task.name in names]:
        notes.append(
            f"A run was trained on tasks called {abridged(doubtful)}, from other files or settings, and is "
            "too old to record their fields. If these are the same tasks, their scores are no test."
        )
    return [task for task in tasks if task.name not in trained], notes


def _families(run: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    return run.get("families") or [run["family"]]


def _knows(run: Mapping[str, Any], task: Task, family: Family) -> bool:
    namesakes = (each.get("specification", "{}") for each in _families(run) if task.name in each["tasks"])
    return any(_alike(each, family.attrs["specification"]) for each in namesakes) or was_trained_on(task, run)


def _alike(*specifications: str) -> bool:
    """Whether two families make the same task of a name. An equation's task is the same with any seed."""
    first, second = map(json.loads, specifications)
    keys = (first.keys() & second.keys()) - _SPLITTING
    keys -= {"seed", "pool", "reference"} if "equation" in keys else set()
    return bool(keys) and all(first[key] == second[key] for key in keys)
