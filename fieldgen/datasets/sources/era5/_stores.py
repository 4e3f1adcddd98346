"""The public Zarr stores, WeatherBench2 and ARCO-ERA5.

A stored chunk holds the whole globe and every level, so one read serves all regions and levels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import urlsplit

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.datasets.sources.era5._http_store import open_store
from fieldgen.datasets.sources.era5._source import Source
from fieldgen.datasets.sources.era5._specification import Era5Specification
from fieldgen.fields import name_axes
from fieldgen.io.era5_names import long_name, short_name
from fieldgen.io.grid import locate
from fieldgen.io.opening import select_fields

HOST = "https://storage.googleapis.com"
_ARCO = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
_WEATHERBENCH = {
    5.625: "6h-64x32_equiangular_conservative",
    1.5: "6h-240x121_equiangular_with_poles_conservative",
    0.25: "wb13-6h-1440x721_with_derived_variables",
}
_BYTES_A_READ = 2**24


def store_source(specification: Era5Specification) -> Source:
    """The wanted fields of a store, with one dask chunk for every few stored ones."""
    specification.period()  # Refuse an incomplete command before any request.
    url = specification.url or _address(specification)
    store = open_store(url)
    if "time" not in store.indexes:
        raise FieldgenError(f"{url} has no time axis. Check --url.")
    times = specification.times(*_valid_days(store), "The store")
    steps = _steps(store, times)
    arrays = _variables(store, specification.variable)
    moving = [array for array in arrays if "time" in array.dims]
    if not moving:
        raise FieldgenError(f"{', '.join(specification.variable)} does not change in time. Add a variable.")

    unit = math.lcm(*(array.encoding["preferred_chunks"]["time"] for array in moving))
    unit_bytes = unit * sum(array.nbytes // array.sizes["time"] for array in moving)
    stored = np.unique(steps // unit, return_inverse=True)[1]
    per_read = max(1, _BYTES_A_READ // unit_bytes)
    chunk = stored // per_read
    fields = _lazy_fields(arrays, steps, np.bincount(chunk), specification).assign_coords(
        time=("sample", times)
    )
    if "valid_time_stop_era5t" in store.attrs:
        final = pd.Timestamp(store.attrs.get("valid_time_stop", times[-1])).normalize()
        fields = fields.assign_coords(preliminary=("sample", times.normalize() > final))

    def facts(wanted: np.ndarray) -> dict[str, str]:
        count = len(np.unique(stored[np.isin(chunk, chunk[wanted])]))
        return {
            "from": url,
            "requests": f"{count * len(moving):,} chunks",
            "download": f"{decimal(count * unit_bytes)} before compression",
        }

    address = urlsplit(url)
    provenance = {"store": f"{address.hostname}{address.path}"}
    return Source(fields, lambda: fields, facts, provenance, per_read * unit_bytes)


def _address(specification: Era5Specification) -> str:
    if specification.origin == "arco":
        return f"{HOST}/{_ARCO}"
    resolution = 5.625 if specification.resolution is None else specification.resolution
    if resolution not in _WEATHERBENCH:
        raise unknown("resolution", resolution, _WEATHERBENCH)
    return f"{HOST}/weatherbench2/datasets/era5/1959-2023_01_10-{_WEATHERBENCH[resolution]}.zarr"


def _valid_days(store: xr.Dataset) -> tuple[date, date]:
    """ARCO's time axis is padded with NaN at both ends, and only its attributes say where the data are."""
    attrs, axis = store.attrs, store.indexes["time"]
    first = attrs.get("valid_time_start", axis[0])
    last = attrs.get("valid_time_stop_era5t", attrs.get("valid_time_stop", axis[-1]))
    return max(pd.Timestamp(first), axis[0]).date(), min(pd.Timestamp(last), axis[-1]).date()


def _steps(store: xr.Dataset, times: pd.DatetimeIndex) -> np.ndarray:
    steps = store.indexes["time"].get_indexer(times)
    if (steps < 0).any():
        raise FieldgenError(
            f"The store has no field at {times[steps < 0][0]}. WeatherBench2 has one every 6 hours: change "
            "--step-hours, or use --source arco."
        )
    return steps


def _variables(store: xr.Dataset, names: Sequence[str]) -> list[xr.DataArray]:
    """The variables, under the short names that they have in ERA5's own files."""
    stored = {short_name(name): name for name in store.data_vars}
    for name in names:
        if short_name(name) not in stored:
            raise unknown("variable", long_name(name), store.data_vars)
    return [store[stored[name]].rename(name) for name in dict.fromkeys(map(short_name, names))]


def _lazy_fields(
    arrays: Sequence[xr.DataArray], steps: np.ndarray, lengths: np.ndarray, specification: Era5Specification
) -> xr.DataArray:
    """Only the labels come from `select_fields`, which would download each chunk once for every level."""
    once = [array.isel(time=steps[:1], missing_dims="ignore") for array in arrays]
    model = select_fields(
        once, [str(array.name) for array in arrays], specification.level, specification.area
    )
    shape = (len(steps), *model.shape[1:])
    reader = _StoreFields([_cut(array, specification) for array in arrays], steps, shape)
    chunks = (tuple(lengths.tolist()), *shape[1:])
    data = dask.array.from_array(reader, chunks, name=False, meta=np.empty((0,) * len(shape), np.float32))
    coords = {name: label.variable for name, label in model.coords.items() if "sample" not in label.dims}
    attrs = {key: value for key, value in model.attrs.items() if key != "short_name"}
    return xr.DataArray(data, coords, model.dims, model.name, attrs)


def _cut(array: xr.DataArray, specification: Era5Specification) -> xr.Variable:
    array = name_axes(array)
    rows, columns, _ = locate(array, specification.area)
    if "level" in array.dims and specification.level:
        array = array.sel(level=list(dict.fromkeys(specification.level)), method="nearest")
    variable = array.variable.isel(y=rows, x=columns)
    return variable if "time" in variable.dims else variable.load()


@dataclass(frozen=True)
class _StoreFields:
    """Whole fields at some of the `steps`, as an array that dask can slice."""

    variables: Sequence[xr.Variable]
    steps: np.ndarray
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        steps = self.steps[key[0]]
        channels = []
        for variable in self.variables:
            try:
                values = variable.isel(time=steps, missing_dims="ignore").compute()
            except RuntimeError as error:  # The codec's word for a damaged chunk.
                raise FieldgenError(
                    f"A chunk arrived damaged ({error}). Repeat the command to resume. If it is damaged "
                    "again, use another source or period."
                ) from error
            channels.append(
                values.set_dims({"time": len(steps), "level": 1, "y": 0, "x": 0} | dict(values.sizes)).values
            )
        fields = np.concatenate(channels, axis=1, dtype=self.dtype).reshape(len(steps), *self.shape[1:])
        return fields[(slice(None), *key[1:])]
