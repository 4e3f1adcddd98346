"""Find the arrays that make up a variable, by any of its names."""

from collections import Counter
from collections.abc import Iterable, Sequence

import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.fields.canonical import FIELD_DIMS, as_variable
from fieldgen.io.era5_names import short_name

_MOST_GROUPS_LISTED = 4
_MOST_NAMES_LISTED = 40
_NOT_PHYSICAL = ("_", "GRIB_", "valid_", "format_version", "periodic")

Variables = str | Sequence[str] | None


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
    main = [array for array in arrays if not array.encoding.get("secondary")] or arrays
    names = variables_of(main)
    stems = {array.encoding.get("variant_of", array.name) for array in main}
    if len(names) > 1 and len(stems) == 1:
        return [str(*stems)]
    if len(names) > 1:
        hint = " The last part of a path alone joins every group that has it." * ("/" in names[-1])
        if len(names) > _MOST_NAMES_LISTED:
            names[_MOST_NAMES_LISTED:] = [f"and {len(names) - _MOST_NAMES_LISTED} more (see `fieldgen info`)"]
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
    variants = [array for array in arrays if "variant_of" in array.encoding]
    parts += [
        array
        for array in variants
        if short_name(array.encoding["variant_of"]) == short_name(name) != array.name
    ]
    parts = parts or [array.rename(name) for array in arrays if _lies_at(array, name)]
    parts = parts or [array for array in arrays if storable(str(array.name)) == storable(name)]
    labelled = [array for array in arrays if "channel" in array.indexes]
    parts = parts or [channel_of(array, name) for array in labelled if name in array.indexes["channel"]]
    if not parts:
        labels = [str(label) for array in labelled for label in array.indexes["channel"]]
        raise unknown("variable", name, dict.fromkeys(variables_of(arrays) + labels))
    return parts


def _lies_at(array: xr.DataArray, path: str) -> bool:
    """Whether an array's place among its file's groups ends in `path`."""
    return f"/{array.encoding.get('path', array.name)}".endswith(f"/{path.lstrip('/')}")


def arrays_of(arrays: Sequence[xr.DataArray], names: Sequence[str]) -> list[xr.DataArray]:
    """The arrays that the named variables are read from."""
    wanted = {part.encoding["place"] for name in names for part in parts_of(arrays, name)}
    return [array for array in arrays if array.encoding["place"] in wanted]


def channel_of(array: xr.DataArray, name: str) -> xr.DataArray:
    return as_variable(array.sel(channel=name))


def storable(name: str) -> str:
    """A name that NetCDF and Zarr take for a variable on the axes y and x."""
    return f"{name}_field" if name in FIELD_DIMS else name.replace("/", "_")
