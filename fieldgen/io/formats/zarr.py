"""A Zarr group, format 2 or 3. One task of a family is such a group."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.store.family import FORMAT, is_task, open_task
from fieldgen.datasets.store.task import MANIFEST
from fieldgen.io.codecs import refuse_pickled_arrays
from fieldgen.io.credit import credited
from fieldgen.io.formats._cf import UNDECODED, variables_of_groups
from fieldgen.io.formats._companions import variables_with_parameters
from fieldgen.io.formats.lazy import guarded


def matches(path: Path, head: bytes) -> bool:
    return path.is_dir() and any((path / marker).exists() for marker in (".zgroup", "zarr.json", MANIFEST))


def read(path: Path) -> list[xr.DataArray]:
    task = open_task(path) if is_task(path) else None  # Zarr would read what it has lost as zeros or NaN.
    refuse_pickled_arrays(path)
    options: dict[str, Any] = {"engine": "zarr", "cache": False, "consolidated": False}
    dataset = xr.open_dataset(path.resolve(), decode_cf=False, **options)
    if dataset.attrs.get("format") == FORMAT:
        tasks = [unquote(group) for group in dataset.attrs["tasks"]]
        raise FieldgenError(
            f"{path} is a whole family. Name one task, as in {path / tasks[0]}. "
            f"Choose from: {', '.join(tasks)}."
        )
    if task is not None:  # What fieldgen wrote is read unchanged.
        stored = variables_with_parameters(credited(xr.decode_cf(dataset, decode_timedelta=False)))
        arrays = [guarded(path, array).assign_attrs(periodic=int(task.periodic)) for array in stored]
    else:
        is_flat = any(item.ndim > 1 for item in dataset.data_vars.values())
        groups = {"/": dataset} if is_flat else xr.open_groups(path.resolve(), **UNDECODED, **options)
        arrays = variables_of_groups(path, groups, default_fills=False)
    return [array.rename(array.attrs.get("variable", array.name)) for array in arrays]
