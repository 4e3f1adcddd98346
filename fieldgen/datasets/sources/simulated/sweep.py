"""Plan a family of any system. A split lists the values of some parameters, and its tasks share the rest."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.settings import Spec, merge_settings, read_spec, read_toml
from fieldgen.datasets.sources.simulated.plan import (
    Counts,
    Plan,
    PlannedTask,
    Sampling,
    read_preset,
    with_counts,
)
from fieldgen.datasets.sources.simulated.systems import REACTIONS, SYSTEMS, System
from fieldgen.datasets.store.splits import by_split

_OWN_SETTINGS = ("equation", "preset", "splits", *Sampling.model_fields)


def plan_sweep(
    equation: str | type[System],
    preset: str | None,
    spec: Spec,
    changes: Mapping[str, Any] | None = None,
    *,
    pool: int | None = None,
    reference: int | None = None,
) -> Plan:
    """A preset, overridden by `spec`, then by the `changes` that are not None, then by the counts."""
    spec, changes = spec if isinstance(spec, Mapping) else read_toml(spec) if spec else {}, changes or {}
    kind, system = _choose(equation, [spec, changes])
    known = [*_OWN_SETTINGS, *system.model_fields]
    own = merge_settings(spec, changes, known)
    name = preset or own.get("preset")
    values = (read_preset(kind, name or "quick") if name or isinstance(equation, str) else {}) | own

    sampling = Sampling.parse(_among(values, Sampling.model_fields))
    shared = _among(values, system.model_fields)
    splits = with_counts(_read_splits(values.get("splits"), system), pool, reference)
    for name in _among(own, shared):
        if all(name in split for split in splits.values()):
            raise FieldgenError(f"{name} has no effect, as every split lists its own. Change it there.")
    tasks = [
        task for name, split in splits.items() for task in _tasks(kind, sampling, system, shared, name, split)
    ]
    _check_distinct(tasks)
    listed = {name: _listed([task for task in tasks if task.split == name]) for name in splits}
    common = {
        key: value
        for task in tasks
        for key, value in task.system.model_dump().items()
        if key not in task.keys
    }
    return Plan(
        kind, sampling, tasks, {"equation": kind, **sampling.model_dump(), **common, "splits": listed}
    )


def _choose(equation: str | type[System], layers: list[Mapping[str, Any]]) -> tuple[str, type[System]]:
    """The system and its name. The setting `equation` chooses a reaction, and must agree with any other."""
    if isinstance(equation, type) and issubclass(equation, System):
        _check_names(equation)
        options = {equation.__name__: equation}
    else:
        command = _one_of(equation, [*SYSTEMS, "reaction_diffusion"])
        options = REACTIONS if command == "reaction_diffusion" else {command: SYSTEMS[command]}
    named = [value for layer in layers for key, value in layer.items() if _folded(key) == "equation"]
    kind = _one_of(named[-1], list(options)) if named else next(iter(options))
    return kind, options[kind]


def _check_names(system: type[System]) -> None:
    """Settings are read in lower case, and share their names with a system's parameters."""
    taken = {*_OWN_SETTINGS, *Counts.model_fields}
    for name in system.model_fields:
        if name in taken or name != name.lower():
            raise FieldgenError(
                f"{system.__name__} has the parameter {name}. Rename it: use lower case, and none of "
                f"{', '.join(sorted(taken))}."
            )


def _one_of(name: object, options: list[str]) -> str:
    for option in options:
        if _folded(option) == _folded(name):
            return option
    raise unknown("equation", name, options)


def _folded(name: object) -> str:
    return "_".join(str(name).lower().replace("-", " ").replace("–", " ").split())


def _among(values: Mapping[str, Any], names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def _read_splits(splits: Any, system: type[System]) -> dict[str, dict[str, Any]]:
    tables = splits.values() if isinstance(splits, Mapping) else []
    if not (tables and all(isinstance(table, Mapping) for table in tables)):
        raise FieldgenError(
            f"splits is {splits!r}. Give a table of settings for each split, such as [splits.train]."
        )
    known, read = [*Counts.model_fields, *system.model_fields], {}
    for name, table in by_split(splits).items():
        with _naming(name):
            read[name] = read_spec(table, known)
    return read


def _tasks(
    kind: str,
    sampling: Sampling,
    system: type[System],
    shared: Mapping[str, Any],
    name: str,
    split: Mapping[str, Any],
) -> Iterator[PlannedTask]:
    """A split's lists are read side by side, and a single value holds for each of its tasks."""
    columns = {
        key: list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
        for key, value in sorted(_among(split, system.model_fields).items())
    }
    lengths = {key: len(column) for key, column in columns.items()}
    count = max(lengths.values(), default=0)
    with _naming(name):
        if not count:
            raise FieldgenError(f"It has no task. List values of some of {', '.join(system.model_fields)}.")
        if set(lengths.values()) - {1, count}:
            found = ", ".join(f"{length} for {key}" for key, length in lengths.items())
            raise FieldgenError(f"The numbers of values are {found}. Give one for each task, or one for all.")
        counts = Counts.parse(_among(split, Counts.model_fields))
    for index in range(count):
        each = system.parse(
            {**shared, **{key: column[index % len(column)] for key, column in columns.items()}}
        )
        digest = hashlib.sha256(repr([kind, *((key, getattr(each, key)) for key in columns)]).encode())
        yield sampling.task(name, counts, each, tuple(columns), struct.unpack_from("<II", digest.digest()))


@contextmanager
def _naming(split: str) -> Iterator[None]:
    try:
        yield
    except FieldgenError as error:
        raise FieldgenError(f"splits.{split}: {error}") from None


def _check_distinct(tasks: list[PlannedTask]) -> None:
    counts = Counter(task.system for task in tasks)
    for task in tasks:
        if counts[task.system] > 1:
            raise FieldgenError(
                f"The task with {task.label} is listed {counts[task.system]} times. Keep it in one place."
            )


def _listed(tasks: list[PlannedTask]) -> dict[str, Any]:
    """A split's tasks, as a specification gives them."""
    first = tasks[0]
    columns = {key: [task.values[key] for task in tasks] for key in first.keys}
    return columns | {"pool": first.pool, "reference": first.reference}
