"""Tell what a dimension or a coordinate means, from its CF attributes, its values or its name."""

import re
import warnings
from collections.abc import Hashable
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from cf_xarray.criteria import coordinate_criteria

Axis = Literal["x", "y"]
Role = Literal["x", "y", "time", "lead", "member", "trajectory", "sample", "level", "channel"]

# What programs call the axes that they give no CF attributes. Names are matched whole, in lower case.
_NAMES: dict[Role, str] = {
    "x": r"n?x|x[cfhqtu]|x_?(\d|dim|grid\w*|[cf]aa)|[rn]lon|xi_(rho|u|v|psi)|easting|west_east(_stag)?",
    "y": r"n?y|y[cfhqtv]|y_?(\d|dim|grid\w*|a[cf]a)|[rn]lat|eta_(rho|u|v|psi)|northing|south_north(_stag)?",
    "lead": r"steps?|lead(_?time)?|prediction_timedelta|forecast_?(period|time\d*|hour|month)|frtime|fhour",
    "time": r"n?t|(\w+_|n|x|ref|valid|date)?times?(\d*|_\w+|steps?|stamps?)|dates?|start|init"
    r"|(hour|day|week|month|season|year)s?|dayofyear",
    "member": r"(\w+_)?members?(_id)?|number|reali[sz]ations?|ens(emble)?\d*",
    "trajectory": r"trajectory|trajectories|traj|runs?|sim(ulation)?s?|seeds?",
    "sample": r"(n_?)?(sample|snapshot|frame|draw|record|field|example|case|image)s?"
    r"|batch|n|index|iter(ation)?",
    "level": r"n?z|z[cfltw]|z_\w+|\w*(level|layer|depth|height|altitude)\w*|[a-z]?levs?\d*|isobaric\w*"
    r"|hybrid\d*|sigma|pres(sure)?|bottom_top(_stag)?|s_(rho|w)|lv_\w+",
    "channel": r"(channel|variable|component|band|feature)s?|var|comp",
}
_STANDARD_NAMES: dict[str, Role] = {
    "forecast_period": "lead",
    "forecast_reference_time": "time",
    "realization": "member",
}
_CRITERIA: dict[str, Role] = {"X": "x", "Y": "y", "T": "time", "Z": "level", "vertical": "level"}
_POSITIONS = {"y": "latitude", "x": "longitude"}
_POSITION_NAMES = {
    "y": r"(x|nav_|t|u|geo|grid)?lat(itude)?s?(_(rho|psi|[muv]|\d+)|_?2d)?",
    "x": r"(x|nav_|t|u|geo|grid)?lon(g|gitude)?s?(_(rho|psi|[muv]|\d+)|_?2d)?",
}
_ROTATED = {"rlat", "rlon", "grid_latitude", "grid_longitude"}
_PRESSURES = {"pa", "hpa", "mb", "mbar", "millibar", "millibars"}
_COUNTING = ("sample", "trajectory", "member", "time", "lead")


class Axes(NamedTuple):
    """An array's dimensions by meaning. Only `samples` count fields, and they are in order, time last."""

    y: Hashable
    x: Hashable
    samples: tuple[Hashable, ...]
    levels: tuple[Hashable, ...]
    channels: tuple[Hashable, ...]
    unknown: tuple[Hashable, ...]

    def assuming_samples(self) -> "Axes":
        """For arrays in memory: where nothing else counts fields, the first unknown axis does."""
        if self.samples or not self.unknown:
            return self
        warnings.warn(
            f"The axis {self.unknown[0]} is taken to count fields. Rename it to sample, time or member if it "
            "does, and to level or channel if not.",
            stacklevel=2,
        )
        return self._replace(samples=self.unknown[:1], unknown=self.unknown[1:])


def text_of(array: xr.DataArray, name: Hashable, attribute: str) -> str:
    """An attribute of a coordinate in lower case, which is empty if either is missing."""
    coordinate = array.coords.variables.get(name)
    return "" if coordinate is None else str(coordinate.attrs.get(attribute, "")).strip().lower()


def _meets(array: xr.DataArray, name: Hashable, criterion: str) -> bool:
    return any(
        text_of(array, name, attribute) in map(str.lower, values)
        for attribute, values in coordinate_criteria[criterion].items()
    )


def is_rotated(array: xr.DataArray, name: Hashable) -> bool:
    """Whether a coordinate is latitude or longitude about a displaced pole."""
    return bool({str(name).lower(), text_of(array, name, "standard_name")} & _ROTATED)


def is_position(array: xr.DataArray, name: Hashable, axis: Axis) -> bool:
    """Whether a coordinate or a dimension is true latitude (for y) or longitude (for x)."""
    if is_rotated(array, name) or text_of(array, name, "units") in ("m", "km"):
        return False
    named = re.fullmatch(_POSITION_NAMES[axis], str(name).lower())
    return bool(named) or _meets(array, name, _POSITIONS[axis])


def find_position(array: xr.DataArray, axis: Axis) -> Hashable | None:
    """The coordinate that gives latitude (for y) or longitude (for x) along one or more dimensions."""
    found = [
        name
        for name, coordinate in array.coords.variables.items()
        if coordinate.ndim and coordinate.dtype.kind in "iuf" and is_position(array, name, axis)
    ]
    return min(found, key=lambda name: name not in array.dims, default=None)


def holds_dates(values: xr.DataArray | xr.Variable) -> bool:
    """Whether the values are dates, in any calendar."""
    first = values.values.flat[0] if values.dtype == object and values.size else None
    return values.dtype.kind == "M" or hasattr(first, "calendar")


def role_of(array: xr.DataArray, name: Hashable) -> Role | None:
    """What a dimension or a coordinate is, or None if nothing tells."""
    coordinate = array.coords.variables.get(name)
    if name in ("sample", "channel"):
        return "sample" if name == "sample" else "channel"
    if coordinate is not None and holds_dates(coordinate):
        return "time"
    for axis in ("y", "x"):
        if is_position(array, name, axis):
            return axis
    if role := _STANDARD_NAMES.get(text_of(array, name, "standard_name")):
        return role
    named = (role for role, pattern in _NAMES.items() if re.fullmatch(pattern, str(name).lower()))
    stated = (role for criterion, role in _CRITERIA.items() if _meets(array, name, criterion))
    if role := next(named, None) or next(stated, None):
        return role
    return None if coordinate is None else _role_by_values(coordinate, text_of(array, name, "units"))


def _role_by_values(coordinate: xr.Variable, units: str) -> Role | None:
    if coordinate.dtype.kind == "m":
        return "lead"
    if " since " in units:
        return "time"
    return "level" if units in _PRESSURES else None


def find_axis(array: xr.DataArray, axis: Axis) -> Hashable | None:
    """The dimension that runs along `axis`, or None. Latitude and longitude outrank a bare name."""
    for dim in array.dims:
        if is_position(array, dim, axis):
            return dim
    if (position := find_position(array, axis)) is not None:
        dims = array.coords.variables[position].dims
        if len(dims) == 1 and role_of(array, dims[0]) in (axis, None):
            return dims[0]
    return next((dim for dim in array.dims if role_of(array, dim) == axis), None)


def is_geographic(array: xr.DataArray) -> bool:
    """Whether the grid's own axes are latitude and longitude."""
    return all(any(is_position(array, dim, axis) for dim in array.dims) for axis in ("y", "x"))


def grid_dims(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """The y and x dimensions, or None if there is no 2-D grid.

    They are found by attribute or name, then as those of a 2-D latitude, and failing that they are the last
    two, which is the CF order. In a simulation's vertical slice, height serves as y.
    """
    y, x = find_axis(array, "y"), find_axis(array, "x")
    if upright := _vertical_slice(array, [dim for dim in (y, x) if dim is not None]):
        return upright
    if y is not None and x is not None:
        return None if y == x else (y, x)
    if curved := _curvilinear_dims(array):
        return curved
    return _last_two(array)


def _last_two(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    if array.ndim < 2 or "sample" in array.dims[-2:]:
        return None
    y, x = array.dims[-2:]
    positions = [find_position(array, axis) for axis in ("y", "x")]
    if None not in positions and array[positions[0]].dims == array[positions[1]].dims:
        return None  # Stations, or the cells of an unstructured mesh.
    fits = role_of(array, y) in (None, "y", "sample") and role_of(array, x) in (None, "x", "sample")
    return (y, x) if fits or (y, x) == ("height", "width") else None


def _vertical_slice(array: xr.DataArray, horizontal: list[Hashable]) -> tuple[Hashable, Hashable] | None:
    wide = [dim for dim in horizontal if array.sizes[dim] > 1]
    if len(wide) != 1 or find_position(array, "y") is not None or find_position(array, "x") is not None:
        return None
    tall = [dim for dim in array.dims if array.sizes[dim] > 1 and role_of(array, dim) == "level"]
    return (tall[0], wide[0]) if len(tall) == 1 else None


def _curvilinear_dims(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """Of two nameless axes, y is the first, unless latitude changes far more along the second."""
    if (name := find_position(array, "y")) is None:
        return None
    latitude = array.coords.variables[name]
    dims = [dim for dim in array.dims if dim in latitude.dims and role_of(array, dim) in (None, "y", "x")]
    if len(dims) != 2:
        return None
    plane = latitude.isel({dim: 0 for dim in latitude.dims if dim not in dims}).transpose(*dims).values
    first, second = (np.nansum(np.abs(np.diff(plane, axis=axis))) for axis in (0, 1))
    return (dims[1], dims[0]) if second > 3 * first else (dims[0], dims[1])


def find_axes(array: xr.DataArray) -> Axes | None:
    """The meaning of every dimension, or None if there is no 2-D grid.

    An axis that nothing explains is one of channels if it has text labels. Off the Earth, it counts fields if
    it is the first, has no units and nothing else does, as in a bare array.
    """
    if (grid := grid_dims(array)) is None:
        return None
    roles = {dim: role_of(array, dim) or implied_role(array, dim) for dim in array.dims if dim not in grid}
    first = next(iter(roles), None)
    is_bare = not (set(roles.values()) & set(_COUNTING)) and find_position(array, "y") is None
    if roles and roles[first] is None and is_bare and not text_of(array, first, "units"):
        roles[first] = "sample"

    def having(*wanted: str | None) -> tuple[Hashable, ...]:
        return tuple(dim for dim, role in roles.items() if role in wanted)

    samples = having("sample", "trajectory", "member") + having("time", "lead")
    return Axes(*grid, samples, having("level"), having("channel"), having(None, "y", "x"))


def implied_role(array: xr.DataArray, dim: Hashable) -> Role | None:
    """What the coordinates along a nameless dimension say of it."""
    along = {name: item for name, item in array.coords.variables.items() if item.dims == (dim,)}
    roles = (role_of(array, name) for name in along)
    if role := next((role for role in roles if role in (*_COUNTING, "level")), None):
        return role
    return "channel" if dim in along and along[dim].dtype.kind in "OSUT" else None
