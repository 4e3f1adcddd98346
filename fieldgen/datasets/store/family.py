"""Read a family: a Zarr store with one group per task."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from fieldgen._errors import FieldgenError, unknown
from fieldgen._outputs import PathLike, beside

FORMAT = "fieldgen-family"
FORMAT_VERSION = 1
# Lists a task's metadata files and the chunks of its coordinates. Zarr would read a lost one as zeros, which
# turns held-out fields into ones to train on. It lies in an array's folder, where Zarr ignores other files.
MANIFEST = "fields/.manifest"
READ_FAULTS = (OSError, ValueError, KeyError, RuntimeError)
_DAMAGED = "The store is damaged: restore it, or build it again."


@dataclass(frozen=True)
class Task:
    """One distribution of fields.

    `fields` is lazy, with axes (sample, [channel,] y, x). Two coordinates run along `sample`:
    `is_reference` marks the held-out fields, and fields with one value of `block` are correlated
    (one trajectory, or one run of days).
    """

    name: str
    split: str
    parameters: Mapping[str, Any]
    fields: xr.DataArray

    @property
    def pool(self) -> xr.DataArray:
        """The fields that may be used as context or trained on."""
        return self.fields.isel(sample=np.flatnonzero(~self.fields["is_reference"].values))

    @property
    def reference(self) -> xr.DataArray:
        """The held-out fields that samples are scored against."""
        return self.fields.isel(sample=np.flatnonzero(self.fields["is_reference"].values))

    def context(self, size: int, seed: int = 0) -> xr.DataArray:
        """A random context of `size` fields from the pool, in memory."""
        pool = self.pool
        if not 0 < size <= pool.sizes["sample"]:
            raise FieldgenError(
                f"Task {self.name} has {pool.sizes['sample']} fields to draw a context from, and {size} "
                "were asked for. Change the context size."
            )
        chosen = np.random.default_rng(seed).permutation(pool.sizes["sample"])[:size]
        return self.load(pool.isel(sample=np.sort(chosen)))

    def load(self, fields: xr.DataArray) -> xr.DataArray:
        """Read some of this task's fields into memory, and refuse a chunk that is damaged or missing."""
        try:
            fields = fields.compute()
        except (RuntimeError, ValueError) as error:
            raise FieldgenError(f"Task {self.name} cannot be read ({error}). {_DAMAGED}") from error
        if np.isnan(fields.values).all(axis=(-2, -1)).any():
            raise FieldgenError(f"Task {self.name} has fields with no data. {_DAMAGED}")
        return fields


@dataclass(frozen=True)
class Family(Mapping[str, Task]):
    """A set of tasks, by name."""

    path: Path
    attrs: Mapping[str, Any]
    tasks: tuple[Task, ...]

    def __getitem__(self, name: str) -> Task:
        for task in self.tasks:
            if task.name == name:
                return task
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (task.name for task in self.tasks)

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def periodic(self) -> bool:
        """Whether the grid wraps round in both directions."""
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
    """Open a family lazily."""
    path = Path(path)
    if not path.exists():
        if beside(path, "partial").exists():
            raise FieldgenError(f"The build of {path} did not finish. Repeat its command to resume it.")
        raise FieldgenError(f"{path} does not exist. Check the path, or make it with `fieldgen build`.")
    attrs = _root_attrs(path)
    try:
        tree = xr.open_datatree(path, engine="zarr", chunks=None, cache=False, consolidated=False)
        groups = {group: child.to_dataset() for group, child in tree.children.items()}
        tasks = (read_task(groups.get(group, xr.Dataset()), path / group) for group in attrs["tasks"])
        return Family(path, attrs, tuple(tasks))
    except READ_FAULTS as error:
        raise FieldgenError(f"{path} is not a readable family ({error}). {_DAMAGED}") from error


def _root_attrs(path: Path) -> dict[str, Any]:
    """These come first, so that a newer format is refused by its version whatever its groups hold."""
    try:
        attrs: dict[str, Any] = dict(zarr.open_group(path, mode="r", use_consolidated=False).attrs)
    except (OSError, ValueError) as error:
        raise FieldgenError(f"{path} is not a readable family ({error}). Use `fieldgen build`.") from error
    if attrs.get("format") != FORMAT:
        raise FieldgenError(f"{path} is not a finished family. Make one with `fieldgen build`.")
    if attrs["format_version"] > FORMAT_VERSION:
        raise FieldgenError(
            f"{path} has family format version {attrs['format_version']}, and this fieldgen reads up "
            f"to version {FORMAT_VERSION}. Upgrade fieldgen."
        )
    return attrs


def read_task(dataset: xr.Dataset, folder: Path) -> Task:
    """The task in the group at `folder`, with its coordinates in memory. Damage raises one of READ_FAULTS."""
    manifest = folder / MANIFEST
    for name in manifest.read_text("utf-8").splitlines() if manifest.exists() else ():
        if not (folder / name).exists():
            raise ValueError(f"it has lost {folder.name}/{name}")
    if "fields" not in dataset:
        raise ValueError(f"it has lost its task {folder.name}")
    for coordinate in dataset.coords.values():
        coordinate.load()
    parameters = dict(dataset.attrs)
    name, split = parameters.pop("task"), parameters.pop("split")
    del parameters["periodic"], parameters["format_version"]
    fields = dataset["fields"].rename(dataset["fields"].attrs.get("variable", "fields"))
    return Task(name, split, parameters, fields.drop_encoding())
