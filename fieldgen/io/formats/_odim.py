"""Weather radar images and composites in the OPERA Data Information Model (ODIM_H5).

A variable is a quantity, such as DBZH. `nodata` marks cells that were not scanned, which become NaN, and
`undetect` those with no echo, which are dry. Rows are stored from the north.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.formats import _hdf5
from fieldgen.io.formats.lazy import converted, on_disk
from fieldgen.io.paths import naturally

_REFLECTIVITIES = ("DBZH", "DBZV", "DBZ", "TH", "TV")
_AMOUNTS = {"RATE": "mm h-1", "ACRR": "mm", "VIL": "kg m-2", "HGHT": "km"}
_LONG_NAMES = {"RATE": "rain rate", "ACRR": "accumulated precipitation", "DBZH": "reflectivity"}
_NO_ECHO_DBZ = -32.0
_POLAR = ("PVOL", "SCAN", "AZIM", "ELEV", "RAY")


def matches(path: Path, head: bytes) -> bool:
    return _hdf5.has_layout(path, head, lambda file: "dataset1" in file and "what" in file)


def _attributes(node: h5py.Group, topic: str) -> dict[str, Any]:
    """The attributes of `what` or `where` that apply to a group. The nearest outrank those above."""
    above = {} if node.name == "/" else _attributes(node.parent, topic)
    own = {name: np.ravel(value) for name, value in (node[topic].attrs if topic in node else {}).items()}
    single = {name: value.tolist()[0] for name, value in own.items() if value.size == 1}
    return above | {
        name: v.decode(errors="replace") if isinstance(v, bytes) else v for name, v in single.items()
    }


@dataclass(frozen=True)
class _Calibration:
    what: Mapping[str, Any]

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        what = self.what
        values = what.get("gain", 1.0) * stored.astype(float) + what.get("offset", 0.0)
        quantity, no_echo = what.get("quantity"), stored == what.get("undetect", np.nan)
        if quantity in _REFLECTIVITIES:  # The foot of the scale, unless the code lies far off it.
            values = np.where(no_echo & ((values < -100) | (values > 0)), _NO_ECHO_DBZ, values)
        else:
            values = np.where(no_echo, 0.0 if quantity in _AMOUNTS else np.nan, values)
        return np.where(stored == what.get("nodata", np.nan), np.nan, values)


def read(path: Path) -> list[xr.DataArray]:
    with h5py.File(path) as file:
        if (kind := _attributes(file, "what").get("object")) in _POLAR:
            raise FieldgenError(
                f"{path} is a radar scan in range and azimuth ({kind}). Put it on a Cartesian grid first, "
                "with wradlib or Py-ART, or use a composite."
            )
        names: list[str] = []
        file.visititems(lambda name, node: names.append(name) if _is_image(name, node) else None)
        arrays = [_quantity(path, file[name]) for name in sorted(names, key=naturally)]
    seen: Counter[object] = Counter()
    for array in arrays:
        seen[array.name] += 1
        array.encoding["variant"] = {"product": str(seen[array.name])}
    return arrays


def _is_image(name: str, node: h5py.HLObject) -> bool:
    return name.endswith("/data") and isinstance(node, h5py.Dataset) and node.ndim == 2


def _quantity(path: Path, dataset: h5py.Dataset) -> xr.DataArray:
    group = dataset.parent
    what, is_quality = _attributes(group, "what"), "quality" in group.name
    if is_quality:
        what = {
            name: value
            for name, value in what.items()
            if name in ("date", "time", *group.get("what", group).attrs)
        }
    name = str(what.get("quantity", "quality" if is_quality else "data"))
    stored = on_disk(path, partial(_hdf5.take, dataset.name), name, dataset.shape, dataset.dtype, ("y", "x"))
    array = converted(path, stored, _Calibration(what), np.dtype(np.float32))
    array = array.assign_coords(_grid(_attributes(group, "where"), *dataset.shape))
    time = pd.to_datetime(f"{what.get('date')}{what.get('time')}", format="%Y%m%d%H%M%S", errors="coerce")
    described = {
        "units": "dBZ" if name in _REFLECTIVITIES else _AMOUNTS.get(name),
        "long_name": _LONG_NAMES.get(name),
    }
    array = array.assign_attrs({key: text for key, text in described.items() if text}, periodic=0)
    array.encoding |= {"path": dataset.name[1:], "secondary": is_quality or name == "QIND"}
    return array if pd.isna(time) else array.assign_coords(time=time.to_datetime64())


def _grid(where: Mapping[str, Any], rows: int, columns: int) -> dict[str, Any]:
    """The centres of cells. The corners that the file gives are the image's outer ones."""
    up, across = np.arange(rows)[::-1] + 0.5, np.arange(columns) + 0.5
    if not (where.get("xscale") and where.get("yscale")):
        return {"y": up, "x": across}
    coords: dict[str, Any] = {}
    west = south = 0.0
    if {"projdef", "LL_lon", "LL_lat"} <= set(where):
        import pyproj

        try:
            crs = pyproj.CRS(where["projdef"].replace("+units=km", "+units=m"))
        except pyproj.exceptions.CRSError:  # The image can still be read, though no box can be cut from it.
            return _grid({name: where[name] for name in ("xscale", "yscale")}, rows, columns)
        if crs.is_geographic:
            return {
                "latitude": ("y", where["LL_lat"] + up * (where["UR_lat"] - where["LL_lat"]) / rows),
                "longitude": ("x", where["LL_lon"] + across * (where["UR_lon"] - where["LL_lon"]) / columns),
            }
        west, south = pyproj.Proj(crs)(where["LL_lon"], where["LL_lat"])
        coords["crs"] = ((), 0, crs.to_cf())
    for dim, points in (("y", south + up * where["yscale"]), ("x", west + across * where["xscale"])):
        coords[dim] = (dim, points, {"standard_name": f"projection_{dim}_coordinate", "units": "m"})
    return coords
