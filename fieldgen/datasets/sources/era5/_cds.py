"""The Climate Data Store as a source: one box around every region, cut up locally."""

from datetime import UTC, datetime, timedelta

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.paths import local_path
from fieldgen.datasets.sources.era5._cache import Cache, default_folder
from fieldgen.datasets.sources.era5._requests import (
    FIRST_DAY,
    FIRST_DAY_OF_LAND,
    area_of,
    grid_step,
    is_on_levels,
    plan_requests,
)
from fieldgen.datasets.sources.era5._source import Source
from fieldgen.datasets.sources.era5._specification import Era5Specification
from fieldgen.fields import on_sphere
from fieldgen.io.era5_names import short_name
from fieldgen.io.grid import cut
from fieldgen.io.opening import select_fields

_LAG = timedelta(days=5)


def cds_source(specification: Era5Specification, progress: bool) -> Source:
    """The wanted fields, which are downloaded only when they are fetched."""
    holder, first = ("ERA5-Land", FIRST_DAY_OF_LAND) if specification.land else ("ERA5", FIRST_DAY)
    times = specification.times(first, datetime.now(UTC).date() - _LAG, holder)
    requests = plan_requests(specification, times)
    cache = Cache(local_path(specification.cache or default_folder()).resolve())
    names = list(dict.fromkeys(map(short_name, specification.variable)))
    blank = _zeros_like_download(specification, times, names)

    def fetch() -> xr.DataArray:
        return select_fields(cache.read(requests, progress), names, specification.level, specification.area)

    def facts(_: np.ndarray) -> dict[str, str]:
        parts = cache.parts(requests)
        fields = sum(request.fields for request in parts if not cache.has(request))
        return {
            "area": f"{area_of(specification)} as (north, west, south, east)",
            **{
                f"request {number}": f"{request}{', in the cache' * cache.has(request)}"
                for number, request in enumerate(parts, 1)
            },
            "download": f"{decimal(fields * blank[0, 0].nbytes)} before compression, into {cache.folder}",
        }

    return Source(cut(blank, specification.area), fetch, facts, {"requests": [r.name for r in requests]})


def _zeros_like_download(
    specification: Era5Specification, times: pd.DatetimeIndex, names: list[str]
) -> xr.DataArray:
    """Zeros in the shape of what the requests will deliver."""
    area, step = area_of(specification), grid_step(specification)
    latitude, longitude = (
        np.arange(low, high + step / 2, step).round(2)
        for low, high in ((area.south, area.north), (area.west, area.east))
    )
    channels = [
        name if level is None else f"{name}_{level:g}"
        for name in names
        for level in (dict.fromkeys(specification.level) if is_on_levels(name, specification) else [None])
    ]
    shape = (len(times), len(channels), len(latitude), len(longitude))
    coords = {"time": ("sample", times), "channel": channels, "units": ("channel", [""] * len(channels))}
    blank = xr.DataArray(
        dask.array.zeros(shape, dtype=np.float32, chunks=-1), coords, ("sample", "channel", "y", "x")
    )
    return on_sphere(blank, latitude, longitude)
