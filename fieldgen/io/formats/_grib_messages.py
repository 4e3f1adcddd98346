"""Single GRIB fields through ecCodes: what each is, the grid that it lies on, and its values."""

import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.projection import find_origin
from fieldgen.io._variants import PRESSURE

# One message may hold several fields, as GFS's winds do. ecCodes' switch for that is global.
_LOCK = threading.Lock()
_MISSING = float(np.finfo(np.float32).max)
_UNNAMED = (None, "unknown", "undef", "~")
# Keys of edition 2 that make another variable of the same parameter.
_QUALIFIERS = {
    "percentile": ("percentileValue",),
    "threshold": ("scaledValueOfLowerLimit", "scaledValueOfUpperLimit"),
    "statistic": ("derivedForecast",),
    "constituent": ("constituentType", "aerosolType"),
    "wave number": ("scaledValueOfCentralWaveNumber",),
}
_DESCRIBED = {"long_name": "name", "units": "units", "standard_name": "cfName"}
# By the code for the unit of a step, which is an hour unless it is here.
_HOURS = {0: 1 / 60, 2: 24, 3: 720, 10: 3, 11: 6, 12: 12, 13: 1 / 3600, 14: 1 / 4, 15: 1 / 2, 254: 1 / 3600}
_MRMS, _MRMS_RAIN, _MRMS_NO_COVERAGE, _MRMS_NO_ECHO = 209, 6, -999, -99
Get = Callable[..., Any]
Parameters = dict[int, tuple[str, dict[str, str]]]


class Grid(NamedTuple):
    """The axes and coordinates of a field, with rows and columns in the order that they are scanned."""

    sizes: dict[str, int]
    coords: dict[str, xr.Variable]


class Field(NamedTuple):
    """A field's header. `place` finds it again, and `period` is the hours that it sums or averages over."""

    place: Any
    name: str
    variant: Mapping[str, str]
    attrs: Mapping[str, Any]
    grid: str
    level: float | None
    member: int | None
    start: np.datetime64
    time: np.datetime64
    period: float | None
    from_start: bool


def _get(handle: Any, key: str, kind: type | None = None) -> Any:
    """A key's value, or None if the message has none."""
    import eccodes

    try:
        value = eccodes.codes_get(handle, key, kind)
    except eccodes.CodesInternalError:
        return None
    return None if value in (eccodes.CODES_MISSING_LONG, eccodes.CODES_MISSING_DOUBLE) else value


def _messages(path: Path) -> Iterator[tuple[Any, Any]]:
    from cfgrib.messages import FileStream

    try:
        yield from FileStream(str(path), errors="raise").items()
    except KeyError as error:  # A file that is cut short fails in another way.
        raise FieldgenError(
            f"{path} has a message whose layout ecCodes does not know, such as one that gives its grid only "
            "by number. Convert it to NetCDF first, with ncl_convert2nc for one."
        ) from error


def scan(path: Path) -> tuple[list[Field], dict[str, Grid]]:
    """The header of every field in a file, and the grids that they lie on."""
    fields, grids = [], {}
    parameters: Parameters = {}
    with _LOCK:
        for place, message in _messages(path):
            fields.append(field := _header(place, partial(_get, message.codes_id), parameters))
            if field.grid not in grids:
                grids[field.grid] = _grid(message.codes_id)
    return fields, grids


def values_at(path: Path, place: Any) -> np.ndarray:
    """A field's values, with NaN where its bitmap has none."""
    import eccodes
    from cfgrib.messages import FileStream

    with _LOCK:
        message = FileStream(str(path), errors="raise")[place]
    handle = message.codes_id
    eccodes.codes_set(handle, "missingValue", _MISSING)
    values = eccodes.codes_get_values(handle)
    values = _as_rows(handle, np.where(values == _MISSING, np.nan, values))
    if _get(handle, "discipline", int) == _MRMS:
        values = _without_mrms_codes(values, _get(handle, "parameterCategory", int))
    if values.ndim == 2 and _get(handle, "alternativeRowScanning"):
        lines = values.T if _get(handle, "jPointsAreConsecutive") else values
        lines[1::2] = lines[1::2, ::-1].copy()
    return values


def _without_mrms_codes(values: np.ndarray, category: int) -> np.ndarray:
    """NOAA's radar mosaics have no bitmap. Their rain is negative where it is unknown."""
    if category == _MRMS_RAIN:
        return np.where(values < 0, np.nan, values)
    return np.where(np.isin(values.round(2), (_MRMS_NO_COVERAGE, _MRMS_NO_ECHO)), np.nan, values)


def _date(day: int, time: int) -> np.datetime64:
    month = np.datetime64(f"{day // 10_000:04}-01") + (day // 100 % 100 - 1)
    minutes = (day % 100 - 1) * 1440 + time // 100 * 60 + time % 100
    return month.astype("datetime64[s]") + np.timedelta64(minutes, "m")


def _name(get: Get) -> str:
    """A parameter that ecCodes' tables lack goes by its numbers."""
    for key in ("cfVarName", "shortName"):
        if get(key) not in _UNNAMED:
            return get(key)
    numbers = ("discipline", "parameterCategory", "parameterNumber")
    keys = numbers if get("edition") == 2 else ("table2Version", "indicatorOfParameter")
    return "_".join(["parameter", *(str(get(key, int)) for key in keys)])


def _parameter(get: Get, known: Parameters) -> tuple[str, dict[str, Any]]:
    """The name and the attributes. ecCodes searches its tables anew for each key, so they are kept."""
    if not (number := get("paramId", int)) or number not in known:
        attrs = {name: text for name, key in _DESCRIBED.items() if (text := get(key, str)) not in _UNNAMED}
        if not number and not str(get("parameterName", str) or 0).isdigit():  # The WMO's table may have it.
            attrs |= {"long_name": get("parameterName", str), "units": get("parameterUnits", str) or ""}
        known[number] = _name(get), attrs
    name, attrs = known[number]
    own = {"GRIB_marsClass": get("marsClass", str), "GRIB_uvRelativeToGrid": get("uvRelativeToGrid", int)}
    return name, attrs | {key: value for key, value in own.items() if value not in _UNNAMED}


def _header(place: Any, get: Get, parameters: Parameters) -> Field:
    level_type, level, step_type = get("typeOfLevel"), get("level", float), get("stepType") or "instant"
    if level_type == "isobaricInPa":
        level_type, level = PRESSURE, level / 100
    elif level_type == "unknown":
        level_type = f"level{get('typeOfFirstFixedSurface', int) or get('indicatorOfTypeOfLevel', int)}"
    variant = {"level type": level_type or "none", "step type": step_type}
    for aspect, keys in _QUALIFIERS.items() if get("edition") == 2 else ():
        if found := [str(value) for key in keys if (value := get(key, int)) is not None]:
            variant[aspect] = "_".join(found)
    start = _date(get("dataDate"), get("dataTime"))
    time = _date(get("validityDate"), get("validityTime")) if get("validityDate") else start
    first, last = (0, 0) if step_type == "instant" else (get("startStep", int) or 0, get("endStep", int) or 0)
    period = round((last - first) * _HOURS.get(get("stepUnits", int), 1), 6) if last else None
    name, attrs = _parameter(get, parameters)
    grid = get("md5GridSection") or f"{get('gridType')} {get('numberOfPoints')}"
    return Field(place, name, variant, attrs, grid, level, get("number", int), start, time, period, not first)


def _shape(handle: Any) -> tuple[int, int] | None:
    rows, columns = _get(handle, "Ny") or _get(handle, "Nj"), _get(handle, "Nx") or _get(handle, "Ni")
    return (rows, columns) if rows and columns and rows * columns == _get(handle, "numberOfPoints") else None


def _as_rows(handle: Any, points: np.ndarray) -> np.ndarray:
    if (shape := _shape(handle)) is None:
        return points
    return points.reshape(shape, order="F" if _get(handle, "jPointsAreConsecutive") else "C")


def _grid(handle: Any) -> Grid:
    import eccodes

    get = partial(_get, handle)
    if (shape := _shape(handle)) is None:
        return Grid({"values": get("numberOfPoints") or get("numberOfValues")}, {})
    sizes, coords = dict(zip("yx", shape, strict=True)), _axes(get, *shape)
    try:
        north, east = (
            _as_rows(handle, eccodes.codes_get_array(handle, key)) for key in ("latitudes", "longitudes")
        )
    except eccodes.CodesInternalError:  # A projection that ecCodes cannot invert is still a grid.
        return Grid(sizes, coords)
    if get("gridType") in ("regular_ll", "regular_gg"):
        lines = {"latitude": north[:, 0].copy(), "longitude": east[0].copy()}
        return Grid(
            dict(zip(lines, shape, strict=True)), {dim: xr.Variable(dim, v) for dim, v in lines.items()}
        )
    planes = {"latitude": xr.Variable(("y", "x"), north), "longitude": xr.Variable(("y", "x"), east)}
    return Grid(sizes, coords | planes | _projection(get, north, east, coords))


def _projection(
    get: Get, north: np.ndarray, east: np.ndarray, axes: dict[str, xr.Variable]
) -> dict[str, xr.Variable]:
    """The grid mapping `crs`, and y and x as it counts them, where the message gives enough."""
    if str(get("gridType")).startswith("rotated") and not get("angleOfRotationInDegrees"):
        pole = {
            "grid_mapping_name": "rotated_latitude_longitude",
            "grid_north_pole_latitude": -get("latitudeOfSouthernPoleInDegrees"),
            "grid_north_pole_longitude": get("longitudeOfSouthernPoleInDegrees") % 360 - 180,
        }
        return {"crs": xr.Variable((), 0, pole)}
    definition = axes["x"].attrs.get("units") == "m" and get("projString", str)
    if not (found := definition and find_origin(definition, north, east, axes["y"].values, axes["x"].values)):
        return {}
    crs, origin = found
    return {"crs": crs} | {dim: axis.copy(data=axis.values + origin[dim]) for dim, axis in axes.items()}


def _axes(get: Get, rows: int, columns: int) -> dict[str, xr.Variable]:
    """The projection's own y and x, signed by the directions of the scan."""
    y = np.arange(rows) if get("jScansPositively") else np.arange(rows)[::-1]
    x = np.arange(columns)[::-1] if get("iScansNegatively") else np.arange(columns)
    if str(get("gridType")).startswith("rotated"):
        ends = ["OfFirstGridPointInDegrees", "OfLastGridPointInDegrees"]
        south, north = sorted(get(f"latitude{end}") for end in ends)
        west, east = (get(f"longitude{end}") for end in ends[:: -1 if x[0] else 1])
        along_y = south + y * (north - south) / max(rows - 1, 1)
        along_x = (west + 180) % 360 - 180 + x * ((east - west) % 360) / max(columns - 1, 1)
        return {
            "y": xr.Variable("y", along_y, {"standard_name": "grid_latitude"}),
            "x": xr.Variable("x", along_x, {"standard_name": "grid_longitude"}),
        }
    dy, dx = get("DyInMetres") or get("DjInMetres"), get("DxInMetres") or get("DiInMetres")
    if not (dy and dx):
        return {"y": xr.Variable("y", y), "x": xr.Variable("x", x)}
    return {"y": xr.Variable("y", dy * y, {"units": "m"}), "x": xr.Variable("x", dx * x, {"units": "m"})}
