"""Open files as fields: choose variables and levels, cut a box, and join what comes of each file."""

import math
import numbers
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import xarray as xr

from fieldgen._axes import find_axis, grid_dims
from fieldgen._errors import FieldgenError, unknown
from fieldgen.datasets.reading import formats
from fieldgen.datasets.reading._accumulations import per_step
from fieldgen.datasets.reading.canonical import FIELD_DIMS, fold, name_axes
from fieldgen.datasets.reading.era5_names import short_name
from fieldgen.datasets.reading.formats.unnamed import Axes, check_named, is_unnamed, parse_axes, settle
from fieldgen.datasets.reading.grid import Box, cut
from fieldgen.datasets.reading.joining import end_to_end, side_by_side
from fieldgen.datasets.reading.paths import Paths, expand

_MOST_FIELDS, _MOST_SIDE = 10_000_000, 16_384
_MOST_GROUPS_LISTED = 4
_CHUNK_VALUES = 2**22
_NOT_PHYSICAL = ("_", "GRIB_", "valid_", "format_version", "periodic")

Variables = str | Sequence[str] | None
Levels = float | Sequence[float] | None
Regrid = Callable[[xr.DataArray], xr.DataArray]


def open_fields(
    paths: Paths,
    variable: Variables = None,
    level: Levels = None,
    box: Sequence[float] | None = None,
    *,
    axes: Axes = None,
) -> xr.DataArray:
    """Open NetCDF, GRIB, Zarr, HDF5, NumPy, MATLAB or PyTorch data, or pictures, as lazy fields.

    Parameters
    ----------
    paths
        A file, folder or glob, or a list of them. One task of a family is `family.zarr/TASK`.
    variable
        Needed if there is more than one. Several become channels.
    level
        Needed if there is more than one; hPa for pressure levels. Several become channels.
    box
        (north, west, south, east) in degrees, edges included. It may cross any meridian.
    axes
        The stored axes in order, such as "trajectory,time,x,y", where a file does not name them.

    Returns
    -------
    xarray.DataArray
        Axes (sample, [channel,] y, x), y northward and x eastward. Members, trajectories and times
        fold into `sample`, time fastest, and stay as its coordinates.
    """
    return select_fields(read_arrays(paths, axes), variable, level, box)


def read_arrays(paths: Paths, axes: Axes = None) -> list[xr.DataArray]:
    """The arrays in some files that hold fields, as the files have them but for unnamed axes."""
    arrays, names = [], parse_axes(axes)
    for path in expand(paths):
        found = [settle(array, names) for array in formats.read(path)]
        gridded = [array for array in found if array.dtype.kind in "biuf" and array.size and grid_dims(array)]
        named = [
            array
            for array in gridded
            if is_unnamed(array) or (find_axis(array, "y") and find_axis(array, "x"))
        ]
        if not gridded:
            listed = "; ".join(f"{array.name} has axes {dict(array.sizes)}" for array in found[:5])
            raise FieldgenError(
                f"{path} holds no fields on a 2-D grid{f' ({listed})' if listed else ''}. Check the path, "
                "and put unstructured data on a regular grid first."
            )
        arrays += named or gridded
    for place, array in enumerate(arrays):
        array.encoding["place"] = place
    if names and not any(is_unnamed(array) or array.encoding.get("axes") == "as given" for array in arrays):
        warnings.warn(
            f"The axes of {arrays[0].encoding['source']} are known, so --axes is not used.", stacklevel=3
        )
    return arrays


def select_fields(
    arrays: Sequence[xr.DataArray],
    variable: Variables,
    level: Levels,
    box: Sequence[float] | None,
    regrid: Regrid | None = None,
) -> xr.DataArray:
    """`open_fields` for arrays that are open already. `regrid` acts on each file before they join."""
    edges = None if box is None else Box.parse(box)
    levels = _levels(level)
    names = choose_variables(arrays, variable)
    channels = {}
    levelled = False
    for name in names:
        parts = [name_axes(check_named(part)) for part in parts_of(arrays, name)]
        levelled |= any("level" in part.coords or "level" in part.dims for part in parts)
        for label, chosen in _by_level(parts, levels).items():
            channels[label] = _assemble(chosen, edges, regrid)
    if levels and not levelled:
        raise FieldgenError(f"{', '.join(names)} is not on levels. Leave the level out.")
    if len(channels) > 1:
        return side_by_side(
            {name: each for item in channels.items() for name, each in _components(*item).items()}
        )
    (fields,) = channels.values()
    return fields.rename(_storable(str(fields.name)))


def _storable(name: str) -> str:
    """A name that NetCDF and Zarr take for a variable on the axes y and x."""
    return f"{name}_field" if name in FIELD_DIMS else name.replace("/", "_")


def _components(label: str, fields: xr.DataArray) -> dict[str, xr.DataArray]:
    """A variable's labelled channels one by one, or else the variable. Samples keep a label as long_name."""
    names = fields.indexes.get("channel", [])
    if "channel_index" in fields.attrs:
        label = fields.attrs.get("long_name", label)
    return {str(name): _channel(fields, name) for name in names} or {label: fields}


def _levels(level: Levels) -> list[float]:
    given = [] if level is None else [level] if isinstance(level, str | numbers.Real) else level
    try:
        return [float(value) for value in given]  # type: ignore[union-attr]
    except (TypeError, ValueError):
        raise FieldgenError(f"A level is a number, such as 500, not {level!r}.") from None


def variables_of(arrays: Iterable[xr.DataArray]) -> list[str]:
    """The names of some arrays, each once. One that many HDF5 groups hold goes by its last part alone."""
    lasts = {str(array.name): str(array.name).rpartition("/")[2] for array in arrays}
    counts = Counter(lasts.values())
    shared = {last for last, count in counts.items() if count > _MOST_GROUPS_LISTED and last not in lasts}
    return list(dict.fromkeys(last if last in shared else name for name, last in lasts.items()))


def numeric_parameters(array: xr.DataArray) -> dict[str, float]:
    """The single numbers that came with an array, but for those that only describe its storage."""
    return {
        name: value
        for name, value in array.encoding.get("parameters", {}).items()
        if not isinstance(value, str) and not name.startswith(_NOT_PHYSICAL)
    }


def choose_variables(arrays: Sequence[xr.DataArray], variable: Variables) -> list[str]:
    """Those asked for; or else the only one, or all that fieldgen wrote as the channels of samples."""
    if variable:
        return [variable] if isinstance(variable, str) else list(dict.fromkeys(variable))
    if all("channel_index" in array.attrs for array in arrays):
        return variables_of(sorted(arrays, key=lambda array: array.attrs["channel_index"]))
    names = variables_of(arrays)
    if len(names) > 1:
        hint = " The last part of a path alone joins every group that has it." * ("/" in names[-1])
        raise FieldgenError(
            f"There are several variables. Choose with --variable from: {', '.join(names)}.{hint}"
        )
    return names


def parts_of(arrays: Sequence[xr.DataArray], name: str) -> list[xr.DataArray]:
    """The arrays of a variable, under its own name or ERA5's other, or else in any HDF5 group or channel."""
    exact = [array for array in arrays if array.name == name]
    sources = {array.encoding.get("source") for array in exact}
    parts = [
        array
        for array in arrays
        if array.name == name
        or (short_name(array.name) == short_name(name) and array.encoding.get("source") not in sources)
    ]
    parts = parts or [array.rename(name) for array in arrays if str(array.name).endswith(f"/{name}")]
    parts = parts or [array for array in arrays if _storable(str(array.name)) == _storable(name)]
    labelled = [array for array in arrays if "channel" in array.indexes]
    parts = parts or [_channel(array, name) for array in labelled if name in array.indexes["channel"]]
    if not parts:
        labels = [str(label) for array in labelled for label in array.indexes["channel"]]
        raise unknown("variable", name, dict.fromkeys(variables_of(arrays) + labels))
    return parts


def holding(arrays: Sequence[xr.DataArray], names: Sequence[str]) -> list[xr.DataArray]:
    """The arrays that the named variables are read from."""
    wanted = {part.encoding["place"] for name in names for part in parts_of(arrays, name)}
    return [array for array in arrays if array.encoding["place"] in wanted]


def _channel(array: xr.DataArray, name: str) -> xr.DataArray:
    array = array.sel(channel=name).rename(name)
    units = {"units": array["units"].item()} if "units" in array.coords else {}
    return array.drop_vars(["channel", "units"], errors="ignore").assign_attrs(units)


def levels_of(parts: Iterable[xr.DataArray]) -> list[float]:
    """The levels on which any part of a variable is given, rising."""
    levelled = (part for part in parts if "level" in part.coords or "level" in part.dims)
    return sorted({float(f"{value:g}") for part in levelled for value in part["level"].values.flat})


def _by_level(parts: list[xr.DataArray], levels: list[float]) -> dict[str, list[xr.DataArray]]:
    name, options = str(parts[0].name), levels_of(parts)
    if not options:
        return {name: parts}
    if not levels and len(options) > 1:
        listed = ", ".join(f"{option:g}" for option in options)
        raise FieldgenError(f"{name} is on several levels. Choose with --level from: {listed}.")
    chosen = {}
    for level in levels or options:
        found = [part for part in parts if float(f"{level:g}") in levels_of([part])]
        if not found:
            raise unknown(f"level of {name}", f"{level:g}", (f"{option:g}" for option in options))
        chosen[f"{name}_{level:g}" if len(levels) > 1 else name] = [_at(part, level) for part in found]
    return chosen


def _at(part: xr.DataArray, level: float) -> xr.DataArray:
    if "level" not in part.dims:
        return part
    return part.isel(level=int(np.abs(part["level"].values - level).argmin()))


def _assemble(parts: list[xr.DataArray], box: Box | None, regrid: Regrid | None) -> xr.DataArray:
    sources = [part.encoding.get("source", str(part.name)) for part in parts]
    _check_size(sources, parts, box)
    folded = [fold(cut(part, box, _chunks(part))) for part in parts]
    folded = [regrid(part) for part in folded] if regrid else folded
    fields = end_to_end(list(zip(sources, folded, strict=True)))
    if "sample" in parts[0].dims:
        return fields
    if "member" in fields.coords and len(np.unique(fields["member"])) == 1:
        fields = fields.drop_vars("member")
    return per_step(fields, short_name(fields.name))


def _check_size(sources: Sequence[str], parts: Sequence[xr.DataArray], box: Box | None) -> None:
    count = sum(math.prod(n for dim, n in part.sizes.items() if dim not in FIELD_DIMS) for part in parts)
    if count > _MOST_FIELDS:
        raise FieldgenError(
            f"{parts[0].name} in {sources[0]} has {count:,} fields, and the limit is {_MOST_FIELDS:,}. Check "
            "its axes, or use fewer files."
        )
    for source, part in zip(sources, parts, strict=True):
        if not box and max(part.sizes["y"], part.sizes["x"]) > _MOST_SIDE:
            raise FieldgenError(
                f"{source} has a grid of {part.sizes['y']:,}×{part.sizes['x']:,}, and the limit is "
                f"{_MOST_SIDE:,} a side. Check its axes, or cut a box from it."
            )


def _chunks(part: xr.DataArray) -> dict[Hashable, int]:
    """Whole fields, in runs along time that end where the file's own chunks do."""
    leading = [dim for dim in part.dims if dim not in (*FIELD_DIMS, "expver")]
    chunks = {dim: 1 if dim in leading else -1 for dim in part.dims}
    if leading:
        fastest = "time" if "time" in leading else leading[-1]
        stored = part.encoding.get("preferred_chunks", {})
        unit = next((stored[name] for name in (fastest, "valid_time", "date") if name in stored), 1)
        count = max(1, _CHUNK_VALUES // int(np.prod([part.sizes[dim] for dim in chunks if chunks[dim] < 0])))
        # A stored chunk that spans a very long time is read more than once, to bound memory.
        chunks[fastest] = max(unit, count - count % unit) if unit <= 8 * count else 8 * count
    return chunks
