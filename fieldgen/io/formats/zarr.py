"""A Zarr store, format 2 or 3, with its groups. One task of a family is such a group."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.codecs import refuse_pickled_arrays
from fieldgen.io.credit import credited
from fieldgen.io.formats._cf import variables_of_groups
from fieldgen.io.formats._companions import single_values, variables_with_parameters, with_companions
from fieldgen.io.formats.lazy import Key, decoded, guarded, on_disk
from fieldgen.io.formats.unnamed import plain_order
from fieldgen.io.stored_tasks import DAMAGED, FORMAT, MANIFEST, check_whole, is_task, refuse_newer

if TYPE_CHECKING:
    import zarr

_OPTIONS: dict[str, Any] = {"engine": "zarr", "cache": False, "consolidated": False, "decode_cf": False}


def matches(path: Path, head: bytes) -> bool:
    return path.is_dir() and any(
        (path / name).exists() for name in (".zgroup", ".zarray", "zarr.json", MANIFEST)
    )


def read(path: Path) -> list[xr.DataArray]:
    if of_family := is_task(path):
        check_whole(path)
    refuse_pickled_arrays(path)
    arrays = _task(path) if of_family else _store(path)
    return [array.rename(array.attrs.get("variable", array.name)) for array in arrays]


def _task(path: Path) -> list[xr.DataArray]:
    """What fieldgen wrote is read unchanged."""
    try:
        dataset = xr.open_dataset(path.resolve(), **_OPTIONS)
        refuse_newer(path, dataset.attrs)
        periodic = int(dataset.attrs["periodic"])
        stored = variables_with_parameters(credited(xr.decode_cf(dataset, decode_timedelta=False)))
    except FieldgenError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise FieldgenError(f"{path} cannot be read ({error}). {DAMAGED}") from error
    return [guarded(path, array).assign_attrs(periodic=periodic) for array in stored]


def _store(path: Path) -> list[xr.DataArray]:
    import zarr

    root = zarr.open(path.resolve(), mode="r", use_consolidated=False)
    if isinstance(root, zarr.Array):
        if _names_its_axes(root):
            raise FieldgenError(
                f"{path} is one array of a store, without its coordinates. Name {path.resolve().parent} "
                f"instead, with --variable {path.name} if it holds several."
            )
        return [_unnamed(path, root)]
    if root.attrs.get("format") == FORMAT:
        tasks = [unquote(group) for group in dict[str, Any](root.attrs)["tasks"]]
        raise FieldgenError(
            f"{path} is a whole family. Name one task, as in {path / tasks[0]}. "
            f"Choose from: {', '.join(tasks)}."
        )
    named, unnamed = {}, []
    for group in _groups(root):
        arrays = [array for _, array in sorted(group.arrays(), key=lambda named: named[0])]
        if all(map(_names_its_axes, arrays)):
            named[group.name] = xr.open_dataset(path.resolve(), group=group.path or None, **_OPTIONS)
        else:
            numeric = [_unnamed(path, array) for array in arrays if array.dtype.kind in "biufc"]
            unnamed += with_companions(numeric, single_values(group.attrs))
    return variables_of_groups(path, named, default_fills=False) + unnamed


def _groups(root: "zarr.Group") -> list["zarr.Group"]:
    return [
        root,
        *(
            inner
            for _, group in sorted(root.groups(), key=lambda named: named[0])
            for inner in _groups(group)
        ),
    ]


def _names_its_axes(array: "zarr.Array") -> bool:
    """xarray and NetCDF do, and the zarr library alone does not."""
    named = {"_ARRAY_DIMENSIONS", "_nczarr_array"} & set(array.attrs)
    return bool(named or not array.ndim or getattr(array.metadata, "dimension_names", None))


def _unnamed(path: Path, stored: "zarr.Array") -> xr.DataArray:
    array = on_disk(path, partial(_take, stored), stored.path or "fields", stored.shape, stored.dtype)
    array.encoding["convention"] = plain_order(stored.shape)
    return decoded(path, array.assign_attrs(stored.attrs))


def _take(stored: "zarr.Array", _: Path, key: Key) -> np.ndarray:
    return np.asarray(stored[key])
