"""Plan a family of any system. A split lists the values of some parameters, and its tasks share the rest."""

import hashlib
import inspect
import marshal
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.settings import Spec, merge_settings, read_spec, read_toml, renamed
from fieldgen.datasets.sources.simulated.plan import Counts, PlannedTask, Sampling
from fieldgen.datasets.sources.simulated.systems import SYSTEMS, System
from fieldgen.datasets.store.splits import by_split

REACTIONS = ("gray_scott", "swift_hohenberg", "cahn_hilliard")
"""The equations that the name reaction_diffusion stands for."""
_OWN_SETTINGS = ("equation", "preset", "splits", *Sampling.model_fields)


@dataclass(frozen=True)
class Sweep:
    """A family to simulate. `specification` is JSON data that fixes every stored value."""

    kind: str
    sampling: Sampling
    tasks: list[PlannedTask]
    specification: Mapping[str, Any]


def plan_sweep(
    equation: str | type[System],
    preset: str | None = None,
    spec: Spec = None,
    changes: Mapping[str, Any] | None = None,
    *,
    tasks: Mapping[str, Mapping[str, Any]] | None = None,
    pool: int | None = None,
    reference: int | None = None,
) -> Sweep:
    """A preset, overridden by `spec`, then by the `changes` that are not None, then by the rest.

    `tasks` are splits that take the place of all others, but keep the numbers of fields of their namesakes.
    """
    spec, changes = spec if isinstance(spec, Mapping) else read_toml(spec) if spec else {}, changes or {}
    kind, system = _choose(equation, [spec, changes])
    own = merge_settings(spec, changes, [*_OWN_SETTINGS, *system.model_fields])
    values = {**_preset(system, preset or own.get("preset")), **own}

    sampling = Sampling.parse(_among(values, Sampling.model_fields))
    shared = _among(values, system.model_fields)
    splits = _read_splits(values.get("splits"), system)
    if tasks is not None:
        counts = {name: _among(split, Counts.model_fields) for name, split in splits.items()}
        splits = {name: counts.get(name, {}) | split for name, split in _read_splits(tasks, system).items()}
    for name, split in splits.items():
        split |= {} if pool is None else {"pool": pool}
        split |= {} if reference is None or name == "train" else {"reference": reference}
    for name in _among(own, shared):
        if all(name in split for split in splits.values()):
            raise FieldgenError(f"{name} has no effect, as every split lists its own. Change it there.")
    by_name = {
        name: list(_tasks(kind, sampling, system, shared, name, each)) for name, each in splits.items()
    }
    planned = list(chain(*by_name.values()))
    _check_distinct(planned)
    common = {
        key: value
        for task in planned
        for key, value in task.system.model_dump(exclude=set(task.keys)).items()
    }
    listed = {name: _listed(each) for name, each in by_name.items()}
    specification = {"equation": kind, **sampling.model_dump(), **common, "splits": listed}
    specification |= _own_code(system)
    return Sweep(kind, sampling, planned, specification)


def _own_code(system: type[System]) -> dict[str, str]:
    """A digest of the methods that a user wrote, so that no family mixes two versions of them."""
    own = [
        each
        for each in system.__mro__[: system.__mro__.index(System)]
        if not each.__module__.startswith(__package__)
    ]
    code = [method.__code__ for each in own for method in vars(each).values() if inspect.isfunction(method)]
    # Later versions of marshal depend on reference counts.
    return {"code": hashlib.sha256(marshal.dumps(code, 2)).hexdigest()[:16]} if code else {}


def _preset(system: type[System], name: object) -> Mapping[str, Any]:
    if not name:
        return system.presets.get("quick", {})
    if (key := str(name).strip().lower()) not in system.presets:
        raise unknown("preset", name, system.presets)
    return system.presets[key]


def _choose(equation: str | type[System], layers: list[Mapping[str, Any]]) -> tuple[str, type[System]]:
    """The system and its name. The setting `equation` chooses a reaction, and must agree with any other."""
    if isinstance(equation, type) and issubclass(equation, System):
        options = {equation.__name__: equation}
    else:
        command = _one_of(equation, [*SYSTEMS, "reaction_diffusion"])
        options = {name: SYSTEMS[name] for name in ([command] if command in SYSTEMS else REACTIONS)}
    named = [value for layer in layers for key, value in layer.items() if _folded(key) == "equation"]
    kind = _one_of(named[-1], list(options)) if named else next(iter(options))
    _check_names(options[kind])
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
    known, read = [*Counts.model_fields, *system.model_fields, *system.plurals], {}
    for name, table in by_split(splits).items():
        with _naming(name):
            read[name] = renamed(read_spec(table, known), lambda key: system.plurals.get(key, str(key)))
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
        own = {key: column[index % len(column)] for key, column in columns.items()}
        each, keys = system.parse({**shared, **own}), tuple(columns)
        yield sampling.task(name, counts, each, keys, each.stream(kind, keys))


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
