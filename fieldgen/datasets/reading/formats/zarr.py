"""A Zarr group, format 2 or 3. One task of a family is such a group."""

from pathlib import Path
from urllib.parse import unquote

import xarray as xr
import zarr

from fieldgen._errors import FieldgenError
from fieldgen.datasets.reading.credit import credited
from fieldgen.datasets.reading.formats._companions import variables_with_parameters
from fieldgen.datasets.reading.formats.lazy import guarded
from fieldgen.datasets.store.codecs import refuse_pickled_arrays
from fieldgen.datasets.store.family import FORMAT, is_task, open_task
from fieldgen.datasets.store.task import MANIFEST


def matches(path: Path, head: bytes) -> bool:
    return path.is_dir() and any((path / marker).exists() for marker in (".zgroup", "zarr.json", MANIFEST))


def is_family(path: Path) -> bool:
    """Whether a path is the root of a family."""
    try:
        return (
            matches(path, b"")
            and zarr.open_group(path, mode="r", use_consolidated=False).attrs.get("format") == FORMAT
        )
    except ValueError:
        return False


def read(path: Path) -> list[xr.DataArray]:
    if is_task(path):
        open_task(path)  # Zarr would read what the task has lost as zeros or NaN.
    refuse_pickled_arrays(path)
    dataset = xr.open_dataset(
        path.resolve(), engine="zarr", cache=False, consolidated=False, decode_timedelta=False
    )
    if dataset.attrs.get("format") == FORMAT:
        tasks = [unquote(group) for group in dataset.attrs["tasks"]]
        raise FieldgenError(
            f"{path} is a whole family. Name one task, as in {path / tasks[0]}. "
            f"Choose from: {', '.join(tasks)}."
        )
    return [
        guarded(path, array).rename(array.attrs.get("variable", array.name))
        for array in variables_with_parameters(credited(dataset))
    ]
