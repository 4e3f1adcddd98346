"""The boundary: turn what users pass into aligned, single-channel sets of fields, and results back."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen._axes import find_axis, is_geographic
from fieldgen._errors import FieldgenError, unknown
from fieldgen.evaluation._blocks import block_labels, sample_coordinates
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._grid import Grid, Transform

Fields = ArrayLike | xr.DataArray
Score = float | xr.DataArray

_KILOMETRES_PER_DEGREE = 6371.0 * np.pi / 180
_SAMPLE_NAMES = {"time", "valid_time", "step", "number", "member", "realization", "ensemble", "trajectory"}
_CHANNEL_NAMES = {"channel", "variable", "level", "lev", "plev", "pressure_level", "isobaricinhpa", "depth"}
_GEOGRAPHIC_NAMES = {"lat", "latitude", "xlat", "nav_lat"}
_POSITIONAL = {2: ("y", "x"), 3: ("sample", "y", "x"), 4: ("sample", "channel", "y", "x")}


@dataclass(frozen=True)
class Inputs:
    """Sets on one grid, by role, each with axes (sample, *channel axes, y, x)."""

    arrays: dict[str, xr.DataArray]
    grid: Grid
    labels: dict[str, np.ndarray | None] = field(default_factory=dict)

    def using(self, *, transform: Transform | None = None, area_weighted: bool = False) -> Self:
        """The same sets, analysed as the user chose."""
        grid = self.grid
        if transform not in (None, *get_args(Transform)):
            raise unknown("transform", transform, get_args(Transform))
        if transform == "fft" and not grid.periodic:
            raise FieldgenError("A plain FFT needs a periodic grid. Use 'dct' or 'window', or periodic=True.")
        if transform == "zonal" and not (grid.periodic or grid.circles):
            raise FieldgenError("A zonal spectrum needs rows that circle the Earth. Use 'dct' or 'window'.")
        if area_weighted and grid.latitudes is None:
            raise FieldgenError("Area weights need latitude and longitude. Pass DataArrays that have them.")
        return replace(
            self, grid=replace(grid, transform=transform or grid.transform, area_weighted=area_weighted)
        )

    def in_blocks(self, block: int | str | None = None) -> Self:
        """The same sets, with their correlated fields labelled."""
        return replace(self, labels=block_labels(self.arrays, block))

    @property
    def units(self) -> str:
        """The units of the values, or an empty string."""
        return next((str(a.attrs["units"]) for a in self.arrays.values() if a.attrs.get("units")), "")

    def map(self, function: Callable[..., Any]) -> Any:
        """Call `function` on each channel's sets, and join its results along the channel axes."""
        first = next(iter(self.arrays.values()))

        def walk(index: dict[Hashable, int]) -> Any:
            if len(index) == first.ndim - 3:
                sets = (
                    FieldSet(array.variable.isel(index), self.grid, role, self.labels.get(role))
                    for role, array in self.arrays.items()
                )
                return function(*sets)
            dim = first.dims[1 + len(index)]
            parts = [walk({**index, dim: at}) for at in range(first.sizes[dim])]
            labelled = next((array for array in self.arrays.values() if dim in array.coords), first)
            parts = [xr.DataArray(part) if isinstance(part, float) else part for part in parts]
            return xr.concat(parts, dim, join="outer").assign_coords({dim: labelled[dim].variable})

        return walk({})

    def score(self, function: Callable[..., float]) -> Score:
        """A float for one channel, else a DataArray over the channels."""
        return as_score(self.map(function))


def as_score(scores: Score) -> Score:
    """A float for one channel, else the DataArray."""
    return float(np.asarray(scores).item()) if np.size(scores) == 1 else scores


def read_inputs(periodic: bool | None, **sets: Fields) -> Inputs:
    """Check and align sets of fields. An array without coordinates takes those of the others."""
    arrays = {role: _standard_axes(_labelled(fields, role), role) for role, fields in sets.items()}
    if len({array.dims for array in arrays.values()}) > 1:
        arrays = {role: _without_single_channels(array) for role, array in arrays.items()}
    lead = max(arrays, key=lambda role: ("y" in arrays[role].coords) + ("x" in arrays[role].coords))
    template = arrays[lead]
    ordered = _ascending(template)
    arrays = {role: _aligned(array, role, template, ordered, lead) for role, array in arrays.items()}
    _check_units(arrays)
    return Inputs(arrays, _grid(ordered, _is_periodic(periodic, list(arrays.values()))))


def area_weights(fields: xr.DataArray) -> xr.DataArray:
    """Each latitude's share of the area of a latitude–longitude grid. The shares sum to 1."""
    grid = read_inputs(None, given=fields).using(area_weighted=True).grid
    latitude = fields[find_axis(fields, "y")]
    shares = grid.areas[latitude.values.argsort().argsort(), 0] / grid.shape[0]
    return xr.DataArray(shares, {latitude.name: latitude.variable}, latitude.dims, "area_weight")


def _labelled(fields: Any, role: str) -> xr.DataArray:
    if isinstance(fields, xr.Dataset):
        names = ", ".join(map(str, fields.data_vars))
        raise FieldgenError(f"The {role} fields are a Dataset. Pass one of its variables: {names}.")
    if not isinstance(fields, xr.DataArray):
        values = fields if hasattr(fields, "dask") else np.asanyarray(fields)
        fields = xr.DataArray(values, dims=_POSITIONAL.get(values.ndim))
        if fields.ndim > 4:
            raise FieldgenError(
                f"The {role} fields have shape {fields.shape}. Give (sample, [channel,] y, x)."
            )
    if fields.dtype.kind not in "fiub":
        raise FieldgenError(f"The {role} fields have type {fields.dtype}. Pass an array of real numbers.")
    if fields.size == 0:
        raise FieldgenError(f"The {role} fields are empty, with shape {fields.shape}. Pass at least one.")
    if fields.ndim < 2:
        raise FieldgenError(f"The {role} fields have shape {fields.shape}. Give (sample, [channel,] y, x).")
    return fields


def _sample_dims(array: xr.DataArray, others: list[Hashable]) -> list[Hashable]:
    """The dimensions that count fields. Those that remain are channels or levels, scored apart."""
    named = [
        d for d in others if d == "sample" or str(d).lower() in _SAMPLE_NAMES or array[d].dtype.kind == "M"
    ]
    vertical = [d for d in others if array[d].attrs.get("axis") == "Z" or "positive" in array[d].attrs]
    rest = [d for d in others if d not in vertical and str(d).lower() not in _CHANNEL_NAMES]
    return named or rest[:1]


def _standard_axes(array: xr.DataArray, role: str) -> xr.DataArray:
    """The array with axes (sample, *channel axes, y, x), and only the coordinates that matter here."""
    y, x = find_axis(array, "y"), find_axis(array, "x")
    if y is None or x is None or y == x:
        y, x = array.dims[-2:]
        if {str(y).lower(), str(x).lower()} & {"sample", *_SAMPLE_NAMES, *_CHANNEL_NAMES}:
            raise FieldgenError(f"The {role} fields have dimensions {array.dims}. Name two of them y and x.")
    others = [dim for dim in array.dims if dim not in (y, x)]
    samples = _sample_dims(array, others)
    channels = sorted((dim for dim in others if dim not in samples), key=str)
    data = array.variable.transpose(*samples, *channels, y, x)
    if len(samples) != 1:
        data = data.stack(_folded=samples) if samples else data.set_dims(("_folded", *data.dims))
        data = data.transpose("_folded", ...)
    data = data.copy(deep=False)
    data.dims = ("sample", *channels, "y", "x")
    names = {y: "y", x: "x"} | {dim: dim for dim in channels}
    coords: dict[Hashable, Any] = {
        new: (new, array[d].values, array[d].attrs) for d, new in names.items() if d in array.coords
    }
    coords |= sample_coordinates(array, samples)
    degrees = is_geographic(array)
    on_earth = degrees or any(str(name).lower() in _GEOGRAPHIC_NAMES for name in array.coords)
    attrs = {**array.attrs, "in_degrees": degrees, "on_earth": on_earth}
    return xr.DataArray(data, coords=coords, attrs=attrs)


def _without_single_channels(array: xr.DataArray) -> xr.DataArray:
    return array.squeeze([dim for dim in array.dims[1:-2] if array.sizes[dim] == 1], drop=True)


def _positions(array: xr.DataArray, axis: str) -> np.ndarray:
    """The coordinate along an axis, with no jump where longitudes cross the date line or the meridian."""
    values = array[axis].values.astype(np.float64)
    return np.unwrap(values, period=360) if axis == "x" and array.attrs["in_degrees"] else values


def _ascending(array: xr.DataArray) -> xr.DataArray:
    for axis in ("y", "x"):
        positions = _positions(array, axis)
        if (np.diff(positions) < 0).any():
            array = array.isel({axis: np.argsort(positions)})
    return array


def _aligned(
    array: xr.DataArray, role: str, template: xr.DataArray, ordered: xr.DataArray, lead: str
) -> xr.DataArray:
    """`array` on the grid and channels of `ordered`, which is `template` with its axes rising."""
    if array.shape[1:] != template.shape[1:]:
        raise FieldgenError(
            f"Each {role} field has shape {array.shape[1:]}, but each {lead} field {template.shape[1:]}. "
            "Put both on one grid with the same channels, with axes (sample, [channel,] y, x)."
        )
    if array.dims != template.dims:
        array = array.rename(dict(zip(array.dims, template.dims, strict=True)))
    for dim in template.dims[1:]:
        if dim in template.coords:
            own = (array if dim in array.coords else template)[dim].values
            order = _match(own, ordered, dim)
            if order is None:
                wanted = template[dim].values
                raise FieldgenError(
                    f"The {role} fields have {dim} from {own[0]} to {own[-1]}, which does not match the "
                    f"{lead} fields' ({wanted[0]} to {wanted[-1]}). Select or interpolate the same points."
                )
            if (order != np.arange(len(order))).any():
                array = array.isel({dim: order})
    return array


def _match(own: np.ndarray, ordered: xr.DataArray, dim: Hashable) -> np.ndarray | None:
    """Where in `own` each of the wanted labels is, or None if they differ."""
    wanted = ordered[dim].values
    if np.array_equal(own, wanted):
        return np.arange(len(own))
    if dim not in ("y", "x"):
        places = {label: at for at, label in enumerate(own.tolist())}
        return np.array([places[label] for label in wanted.tolist()]) if set(wanted) == set(own) else None
    wanted, own = _positions(ordered, str(dim)), own.astype(np.float64)
    tolerance = 0.02 * np.diff(wanted).min() if len(wanted) > 1 else 1e-6
    if dim == "x" and ordered.attrs["in_degrees"]:
        own = (own - wanted[0] + tolerance) % 360 + wanted[0] - tolerance
    order = np.argsort(own)
    return order if np.allclose(own[order], wanted, rtol=0, atol=tolerance) else None


def _check_units(arrays: dict[str, xr.DataArray]) -> None:
    units = {role: str(array.attrs["units"]) for role, array in arrays.items() if array.attrs.get("units")}
    if len({text.translate(str.maketrans("", "", "*^ ")) for text in units.values()}) > 1:
        found = ", ".join(f"{role} in {text}" for role, text in units.items())
        raise FieldgenError(f"The units differ: {found}. Convert to one, and set the `units` attribute.")


def _is_periodic(periodic: bool | None, arrays: list[xr.DataArray]) -> bool:
    on_earth = any(array.attrs["on_earth"] for array in arrays)
    if periodic is None:
        return not on_earth and all(array.attrs.get("periodic", True) for array in arrays)
    if periodic and on_earth:
        message = (
            "Fields with latitude and longitude do not wrap round in both directions, but periodic=True."
        )
        warnings.warn(f"{message} Their edges will show as small-scale power.", stacklevel=4)
    return periodic


def _grid(array: xr.DataArray, periodic: bool) -> Grid:
    grid = Grid((array.sizes["y"], array.sizes["x"]), periodic, "fft" if periodic else "dct")
    if "y" not in array.coords or "x" not in array.coords or min(grid.shape) < 2:
        return grid
    steps = [np.diff(_positions(array, axis)) for axis in ("y", "x")]
    even_y, even_x = (bool(step.min() > 0 and np.ptp(step) < 0.05 * step.mean()) for step in steps)
    dy, dx = (float(step.mean()) for step in steps)
    grid = replace(
        grid, spacing=(dy, dx), units=str(array["x"].attrs.get("units", "")), even=(even_y, even_x)
    )
    if not array.attrs["in_degrees"]:
        return grid
    latitudes, circles = _positions(array, "y"), abs(dx * grid.shape[1] - 360) < dx / 4
    return replace(
        grid,
        transform="zonal" if circles and not periodic else grid.transform,
        spacing=(
            dy * _KILOMETRES_PER_DEGREE,
            dx * _KILOMETRES_PER_DEGREE * np.cos(np.deg2rad(latitudes.mean())),
        ),
        units="km",
        circles=circles,
        latitudes=tuple(latitudes),
    )
