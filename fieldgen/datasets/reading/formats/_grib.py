"""GRIB, editions 1 and 2, through cfgrib.

cfgrib skips variables whose time axes differ, and pads accumulations out to a (start, step) rectangle.
So each variable is opened alone and indexed by valid time, unless forecasts overlap in valid time.
"""

from pathlib import Path

import pandas as pd
import xarray as xr

from fieldgen.datasets.reading.credit import credited
from fieldgen.datasets.reading.formats._archive import temporary_folder
from fieldgen.datasets.reading.formats.lazy import guarded

_VARIABLE_KEYS = ["paramId", "typeOfLevel", "stepType"]
_VALID_KEYS = ["validityDate", "validityTime"]
_START_KEYS = ["dataDate", "dataTime"]


def matches(path: Path, head: bytes) -> bool:
    """A message may follow a bulletin header. Its eighth byte is the edition."""
    start = head.find(b"GRIB")
    return start >= 0 and not head.startswith(b"PK") and head[start + 7 : start + 8] in (b"\x01", b"\x02")


def _headers(path: Path) -> pd.DataFrame:
    import eccodes

    keys = [*_VARIABLE_KEYS, *_VALID_KEYS, *_START_KEYS]
    rows = []
    with path.open("rb") as file:
        while (message := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                rows.append([eccodes.codes_get(message, key) for key in keys])
            finally:
                eccodes.codes_release(message)
    return pd.DataFrame(rows, columns=keys)


def read(path: Path) -> list[xr.DataArray]:
    index = temporary_folder() / "{short_hash}.idx"
    arrays: list[xr.DataArray] = []
    for _, headers in _headers(path).groupby(_VARIABLE_KEYS, sort=False):
        overlapping = headers.drop_duplicates(_VALID_KEYS + _START_KEYS).duplicated(_VALID_KEYS).any()
        dataset = xr.open_dataset(
            path.resolve(),
            engine="cfgrib",
            cache=False,
            decode_timedelta=True,
            indexpath=str(index),
            errors="raise",
            read_keys=["marsClass"],
            filter_by_keys=headers[_VARIABLE_KEYS].head(1).to_dict("records")[0],
            time_dims=("time", "step") if overlapping else ("valid_time",),
        )
        arrays += [guarded(path, array) for array in credited(dataset).data_vars.values()]
    return arrays
