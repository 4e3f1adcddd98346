"""Open files as fields: choose variables and levels, cut a box, and join what comes of each file."""

from collections import Counter
from collections.abc import Sequence

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import is_rotated, name_axes
from fieldgen.fields.own_axes import OwnAxes, note_file_axes, numbered, unnumbered
from fieldgen.io._assembly import Regrid, assemble
from fieldgen.io._variants import one_variant
from fieldgen.io.formats.unnamed import Axes, check_named
from fieldgen.io.formats.wrf import at_centres
from fieldgen.io.grid import Box
from fieldgen.io.joining import side_by_side
from fieldgen.io.levels import Levels, by_level, parse_levels
from fieldgen.io.listing import read_arrays
from fieldgen.io.paths import Paths
from fieldgen.io.variables import Variables, channel_of, choose_variables, parts_of, storable


def open_fields(
    paths: Paths,
    variable: Variables = None,
    level: Levels = None,
    box: Sequence[float] | None = None,
    *,
    axes: Axes = None,
) -> xr.DataArray:
    """Open NetCDF, GRIB, Zarr, HDF5, GeoTIFF, NumPy, MATLAB or PyTorch data, or pictures, as lazy fields.

    Parameters
    ----------
    paths
        A file, folder or glob, or a list of them. One task of a family is `family.zarr/TASK`.
    variable
        Needed if there is more than one. Several become channels.
    level
        Needed if there is more than one; hPa for pressure levels. Several become channels.
    box
        (north, west, south, east) in degrees, edges included. It may cross any meridian. Of a projected
        or curvilinear grid, it keeps the rows and columns that have a point inside.
    axes
        The stored axes in order, such as "trajectory,time,x,y", where a file does not name them.

    Returns
    -------
    xarray.DataArray
        Axes (sample, [channel,] y, x), y northward and x eastward. Members, trajectories and times
        fold into `sample`, time fastest, and stay as its coordinates.
    """
    return select_fields(read_arrays(paths, axes), variable, level, box)


def select_fields(
    arrays: Sequence[xr.DataArray],
    variable: Variables,
    level: Levels,
    box: Sequence[float] | None,
    regrid: Regrid | None = None,
) -> xr.DataArray:
    """`open_fields` for arrays that are open already. `regrid` acts on each file before they join."""
    edges = None if box is None else Box.parse(box)
    levels = parse_levels(level)
    names = choose_variables(arrays, variable)
    channels: dict[str, xr.DataArray] = {}
    levelled, own_axes = False, None
    for name in names:
        parts = [check_named(at_centres(part) if names[1:] else part) for part in parts_of(arrays, name)]
        stored = {part.encoding.get("place"): part for part in parts}
        parts = one_variant([name_axes(numbered(part)) for part in parts], levels)
        levelled |= any("level" in part.coords or "level" in part.dims for part in parts)
        for label, chosen in by_level(parts, levels).items():
            fields = assemble(chosen, edges, regrid)
            if not (channels or regrid):
                own_axes = _axes_of(stored[chosen[0].encoding.get("place")], fields)
            channels[label] = unnumbered(fields)
    if levels and not levelled:
        raise FieldgenError(f"{', '.join(names)} is not on levels. Leave the level out.")
    if len(channels) > 1:
        fields = side_by_side(_single_channels(channels))
    else:
        fields = channels[label].rename(storable(str(fields.name)))
    for coordinate in fields.coords.variables.values():
        if coordinate.ndim < 2:
            coordinate.load()
    return note_file_axes(fields, own_axes) if own_axes else fields


def _axes_of(stored: xr.DataArray, fields: xr.DataArray) -> OwnAxes:
    """GRIB stores no true positions, and GDAL places no rotated grid that has them."""
    if stored.encoding.get("format") == "GRIB" and is_rotated(fields, "y"):
        stored = stored.drop_vars(["latitude", "longitude"], errors="ignore")
    return OwnAxes.between(stored, fields)


def _single_channels(variables: dict[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    """Every channel under its own name, after that of its variable where several have the same."""
    split = {label: _components(label, fields) for label, fields in variables.items()}
    counts = Counter(name for components in split.values() for name in components)
    return {
        name if counts[name] == 1 else f"{label}_{name}": fields
        for label, components in split.items()
        for name, fields in components.items()
    }


def _components(label: str, fields: xr.DataArray) -> dict[str, xr.DataArray]:
    """A variable's labelled channels one by one, or else the variable. Samples keep their own label."""
    names = fields.indexes.get("channel", [])
    if "channel_index" in fields.attrs:
        label = fields.attrs.get("channel_name", fields.attrs.get("long_name", label))
    return {str(name): channel_of(fields, name) for name in names} or {label: fields}
