"""Open a family: a Zarr store with one group per task."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.outputs import beside
from fieldgen.core.paths import PathLike, local_path
from fieldgen.datasets.store._arrays import READ_FAULTS, read_json
from fieldgen.datasets.store.task import StoredTask, Task, refusing_damage
from fieldgen.io.stored_tasks import FORMAT, is_family, is_task, refuse_newer


@dataclass(frozen=True)
class Family(Mapping[str, Task]):
    """A set of tasks, by name. They may differ in grid, channels and wrapping."""

    path: Path
    attrs: Mapping[str, Any]
    tasks: tuple[Task, ...]

    @cached_property
    def _by_name(self) -> dict[str, Task]:
        return {task.name: task for task in self.tasks}

    def __getitem__(self, name: str) -> Task:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return (task.name for task in self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def periodic(self) -> bool:
        """Whether the grid wraps round in both directions, where a task does not say otherwise."""
        return bool(self.attrs["periodic"])

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the splits, in the order of their first tasks."""
        return tuple(dict.fromkeys(task.split for task in self.tasks))

    def split(self, name: str) -> tuple[Task, ...]:
        """The tasks of one split."""
        if name not in self.splits:
            raise unknown("split", name, self.splits)
        return tuple(task for task in self.tasks if task.split == name)


def open_family(path: PathLike) -> Family:
    """Open a family. A task is read, and checked against its manifest, when it is first used."""
    path = local_path(path)
    if not path.exists():
        if beside(path, "partial").exists():
            raise FieldgenError(f"The build of {path} did not finish. Repeat its command to resume it.")
        raise FieldgenError(f"{path} does not exist. Check the path, or make it with `fieldgen build`.")
    try:
        attrs = read_json(path / ".zattrs")
    except READ_FAULTS as error:
        raise FieldgenError(f"{path} is not a readable family ({error}). Use `fieldgen build`.") from error
    if attrs.get("format") != FORMAT:
        raise FieldgenError(f"{path} is not a finished family. Make one with `fieldgen build`.")
    root, shared = path.resolve(), _shared(attrs)
    with refusing_damage(path):
        refuse_newer(path, attrs)
        groups = attrs["tasks"]
        if outside := [group for group in groups if group == ".." or "/" in group or "\\" in group]:
            raise ValueError(f"its task {outside[0]} lies outside it")
        index = attrs.pop("index", {})
        tasks = [
            StoredTask.at(root, group, name, split, shared)
            for group in groups
            for name, split in [index.get(group) or name_and_split(root / group)]
        ]
    return Family(path, attrs, tuple(tasks))


def open_task(path: PathLike) -> Task:
    """Open one task, `FAMILY/TASK`, and check it against its manifest."""
    folder = local_path(path).resolve()
    if not is_task(folder):
        raise FieldgenError(f"{path} is not a task of a family. List the tasks with `fieldgen info FAMILY`.")
    with refusing_damage(path):
        refuse_newer(folder, read_json(folder / ".zattrs"))
        shared = _shared(read_json(folder.parent / ".zattrs") if is_family(folder.parent) else {})
        task = StoredTask.at(folder.parent, folder.name, *name_and_split(folder), shared)
    _ = task.fields
    return task


def name_and_split(folder: Path) -> tuple[str, str]:
    """What a task's group says of itself."""
    attrs = read_json(folder / ".zattrs")
    return attrs["task"], attrs["split"]


def _shared(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a family on which its tasks fall back."""
    return {name: attrs[name] for name in ("symmetries", "mirror", "quantity") if name in attrs}
