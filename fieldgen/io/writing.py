"""Stream lazy samples to a file, a batch at a time."""

import re
import shutil
from pathlib import Path

import numpy as np
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.checkpoints import Checkpoints
from fieldgen.core.errors import FieldgenError
from fieldgen.fields import OwnAxes
from fieldgen.fields.canonical import as_variable
from fieldgen.io._conventions import conforming
from fieldgen.io.netcdf import write_netcdf

KEPT_ATTRIBUTES = ("units", "standard_name", "long_name", "attribution", "quantity")
"""Those of a context that its samples get."""
_SUFFIXES = (".nc", ".zarr", ".npy")
_MARKS = ("title", "source", "comment", "attribution", "processing")


def _legal_name(name: object, samples: xr.DataArray) -> str:
    """A name that NetCDF and Zarr both allow for a variable, and that no axis or coordinate has."""
    legal = re.sub(r"^\W+|[/\\\x00-\x1f\x7f]|\s+$", "_", str(name)[:200]) or "fields"
    return f"{legal}_field" if legal in (*samples.dims, *samples.coords) else legal


def _variables(samples: xr.DataArray) -> xr.Dataset:
    """CF gives a variable one unit, so each channel is a variable. `channel_index` rejoins them."""
    variables = {}
    for index in range(samples.sizes["channel"]):
        channel = as_variable(samples.isel(channel=index))
        marks = {"channel_name": channel.name, "channel_index": index}
        variables[_legal_name(channel.name, samples)] = channel.assign_attrs(marks)
    return xr.Dataset(variables)


def as_dataset(samples: xr.DataArray) -> xr.Dataset:
    """Marks of provenance are global attributes too, where CF tools look for them."""
    dataset = (
        _variables(samples)
        if "units" in samples.coords
        else samples.to_dataset(name=_legal_name(samples.name, samples))
    )
    return dataset.assign_attrs({name: samples.attrs[name] for name in _MARKS if name in samples.attrs})


def _write_numpy(samples: xr.DataArray, path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": samples.dtype.str, "fortran_order": False, "shape": samples.shape}
        np.lib.format.write_array_header_1_0(file, header)
        # Only single sequences are cut in time, so the blocks are in the file's order.
        whole = {dim: -1 for dim in samples.dims[1:] if dim != "time"}
        for batch in samples.chunk(whole).data.to_delayed().ravel():
            file.write(batch.compute().tobytes())


def check_format(path: Path) -> None:
    """Refuse a path that `write_fields` cannot write, before the time to draw the fields is spent."""
    if path.suffix.lower() not in _SUFFIXES:
        raise FieldgenError(f"Cannot tell the format of {path}. End its name in {', '.join(_SUFFIXES)}.")


def write_fields(results: xr.DataArray | xr.Dataset, path: Path, axes: OwnAxes, suffix: str = "") -> None:
    """Write results with canonical y and x on the user's `axes`. The format is `suffix`, or the path's."""
    suffix = (suffix or path.suffix).lower()
    check_format(path.with_suffix(suffix))
    if suffix == ".npy":
        assert isinstance(results, xr.DataArray)
        grid = [axes.names[dim] for dim in ("xy" if axes.is_transposed else "yx")]
        _write_numpy(axes.restore(results).transpose(..., *grid), path)
        return
    dataset = axes.restore(as_dataset(results) if isinstance(results, xr.DataArray) else results)
    dataset = conforming(dataset, axes.names["y"], axes.names["x"])
    if suffix == ".nc":
        write_netcdf(dataset, path)
    else:
        dataset.to_zarr(path, zarr_format=2)


def check_room(samples: xr.DataArray | xr.Dataset, path: Path, checkpoints: Checkpoints) -> None:
    """Refuse fields that cannot fit, before the time to draw them is spent."""
    free = shutil.disk_usage(path.parent).free + checkpoints.size()
    if 2 * samples.nbytes > free:
        raise FieldgenError(
            f"The fields need {decimal(samples.nbytes)}, and as much again until they are finished, and "
            f"{path.parent} has {decimal(free)} free. Ask for fewer, or write them elsewhere."
        )
