"""A task: in memory, or in a group of a family that is opened when it is first needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.store._arrays import READ_FAULTS, StoredArray, read_json
from fieldgen.io.stored_tasks import DAMAGED, check_whole

RESERVED = ("task", "split", "periodic", "format_version", "symmetries", "mirror")
"""The attributes of a group that are not parameters. Format 1 has only the first four."""
_GROUPS_KEPT_OPEN = 256


@dataclass(frozen=True)
class Task:
    """One distribution of fields.

    `fields` is lazy, with axes (sample, [channel,] y, x). Two coordinates run along `sample`:
    `is_reference` marks the held-out fields, and fields with one value of `block` are correlated
    (one trajectory, or one run of days).

    `periodic` says whether the grid wraps round in both directions, and `symmetries` leave the distribution
    unchanged. `mirror` says what each channel is in a reflection: "scalar", "pseudoscalar", or the "x" or "y"
    component of a vector. Without it, all are scalars.
    """

    name: str
    split: str
    parameters: Mapping[str, Any]
    fields: xr.DataArray
    periodic: bool = False
    symmetries: tuple[str, ...] = ()
    mirror: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "mirror", tuple(self.mirror) or ("scalar",) * self.shape[0])

    @property
    def shape(self) -> tuple[int, int, int]:
        """The size of one field, as (channel, y, x)."""
        return field_shape(self.fields.shape)

    @property
    def is_reference(self) -> np.ndarray:
        """For each field, whether it is held out."""
        return self.fields["is_reference"].values

    @property
    def pool(self) -> xr.DataArray:
        """The fields that may be used as context or trained on."""
        return self.fields.isel(sample=np.flatnonzero(~self.is_reference))

    @property
    def reference(self) -> xr.DataArray:
        """The held-out fields that samples are scored against."""
        return self.fields.isel(sample=np.flatnonzero(self.is_reference))

    def pool_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The pool in memory as float32 (field, channel, y, x), and the block of each field."""
        pool = self.load(self.pool)
        blocks = pool["block"].values if "block" in pool.coords else np.flatnonzero(~self.is_reference)
        return pool.values.astype(np.float32).reshape(-1, *self.shape), blocks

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
        with refusing_damage(f"Task {self.name}"):
            fields = fields.compute()
        self._refuse_empty(fields.values)
        return fields

    def _refuse_empty(self, values: np.ndarray) -> None:
        if np.isnan(values).all(axis=(-2, -1)).any():
            raise FieldgenError(f"Task {self.name} has fields with no data. {DAMAGED}")


def field_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The (channel, y, x) of fields with the shape (sample, [channel,] y, x)."""
    return (shape[1] if len(shape) > 3 else 1, shape[-2], shape[-1])


@contextmanager
def refusing_damage(shown: object) -> Iterator[None]:
    """Turn what goes wrong in reading a store into one error that names it."""
    try:
        yield
    except FieldgenError:
        raise
    except READ_FAULTS as error:
        raise FieldgenError(f"{shown} cannot be read ({error}). {DAMAGED}") from error


class _Group:
    """A task's folder, checked against its manifest. `family` holds the attributes of the store's root."""

    def __init__(self, folder: Path, split: str, family: Mapping[str, Any]) -> None:
        self.folder = folder
        check_whole(folder)
        with refusing_damage(folder):
            attrs = read_json(folder / ".zattrs")
            first_format = attrs["format_version"] == 1
            self.array = StoredArray(folder / "fields")
            own = {name: attrs.pop(name) for name in RESERVED[: 4 if first_format else None] if name in attrs}
            self.parameters, self.periodic = attrs, bool(own["periodic"])
            if own["split"] != split:
                raise FieldgenError(
                    f"{folder} is in the split {own['split']}, and its family's attribute `index` "
                    f"says {split}. Make them agree, or delete that attribute."
                )
        self.shape = field_shape(self.array.shape)
        self.symmetries = tuple(own.get("symmetries", family.get("symmetries", ())))
        kind = "pseudoscalar" if family.get("quantity") == "vorticity" else "scalar"
        self.mirror = tuple(own.get("mirror", family.get("mirror", [kind] * self.shape[0])))

    @cached_property
    def is_reference(self) -> np.ndarray:
        return self.coordinate("is_reference").astype(bool)

    def coordinate(self, name: str) -> np.ndarray:
        with refusing_damage(self.folder):
            return StoredArray(self.folder / name).values()

    @cached_property
    def fields(self) -> xr.DataArray:
        with refusing_damage(self.folder):
            folders = sorted(file.parent for file in self.folder.glob("*/.zarray"))
            stored = {each.name: StoredArray(each).variable(lazy=each.name == "fields") for each in folders}
            dataset = xr.decode_cf(xr.Dataset(stored), decode_times={"fields": False})
            fields = dataset.set_coords([name for name in stored if name != "fields"])["fields"]
            for coordinate in fields.coords.values():
                coordinate.load()
        fields = fields.assign_attrs(periodic=int(self.periodic))
        return fields.rename(fields.attrs.get("variable", "fields")).drop_encoding()


@dataclass(frozen=True, eq=False)
class _Place:
    """Where a task is. Places are told apart by identity, so a family that is opened again is read again."""

    root: Path
    group: str
    split: str
    family: Mapping[str, Any]


@lru_cache(_GROUPS_KEPT_OPEN)
def _open(place: _Place) -> _Group:
    return _Group(place.root / place.group, place.split, place.family)


class _FromGroup:
    """An attribute that a stored task reads from its group. A value on the task itself comes first."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, task: "StoredTask", _: type) -> Any:
        return getattr(_open(task.place), self.name) if task else self


class StoredTask(Task):
    """A task that holds only its name, split and place, so that memory does not grow as tasks are read."""

    place: _Place
    parameters: Any = _FromGroup()
    fields: Any = _FromGroup()
    periodic: Any = _FromGroup()
    symmetries: Any = _FromGroup()
    mirror: Any = _FromGroup()
    shape: Any = _FromGroup()
    is_reference: Any = _FromGroup()
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __new__(cls, **values: Any) -> Any:
        """`dataclasses.replace` gives every value, and gets a plain task."""
        return Task(**values) if values else super().__new__(cls)

    @classmethod
    def at(cls, root: Path, group: str, name: str, split: str, family: Mapping[str, Any]) -> Self:
        """The task in a group of the store at `root`, which has the attributes `family`. Nothing is read."""
        task: Self = cls.__new__(cls)
        vars(task).update(name=name, split=split, place=_Place(root, group, split, family))
        return task

    def pool_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The pool in memory as float32 (field, channel, y, x), and the block of each field."""
        group = _open(self.place)
        pool = np.flatnonzero(~group.is_reference)
        values = group.array.rows(pool).astype(np.float32, copy=False).reshape(-1, *group.shape)
        self._refuse_empty(values)
        return values, group.coordinate("block")[pool]
