"""Keep apart the arrays that share a name but not a meaning, such as CAPE at the surface and aloft.

A format tells of an array, in its encoding:

variant        a label for each aspect in which such arrays can differ, such as {"level type": "surface"}
single_level   a level that only counts if the variable comes on others too, as the 10 m of a wind
first_period   of a total since a forecast's start, its length if all its fields have the same

Where labels differ, among all the files that are opened together, they are added to the name.
"""

from collections.abc import Hashable, Sequence

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.levels import levels_of

TOTAL = "total"
PRESSURE = "isobaricInhPa"


def tell_apart(arrays: Sequence[xr.DataArray]) -> list[xr.DataArray]:
    """The arrays, with variants renamed. Each keeps its plain name in its encoding, as `variant_of`."""
    by_name: dict[Hashable, list[xr.DataArray]] = {}
    for array in arrays:
        if "variant" in array.encoding:
            by_name.setdefault(array.name, []).append(array)
    plain = [array for array in arrays if "variant" not in array.encoding]
    return plain + [array for alike in by_name.values() for array in _with_levels(_named(_by_period(alike)))]


def _by_period(arrays: list[xr.DataArray]) -> list[xr.DataArray]:
    """A total over hours 0–6 joins the 6-hour sums. It also stays a total if there are other totals."""
    periods = {array.encoding["variant"].get("period") for array in arrays} - {None, TOTAL}
    totals = [array for array in arrays if array.encoding["variant"].get("period") == TOTAL]
    firsts = [array.copy(deep=False) for array in totals if array.encoding.get("first_period") in periods]
    for array in firsts:
        array.encoding["variant"] = array.encoding["variant"] | {"period": array.encoding["first_period"]}
    if len(firsts) == len(totals):
        arrays = [array for array in arrays if array.encoding["variant"].get("period") != TOTAL]
    return firsts + arrays


def _aspects(arrays: Sequence[xr.DataArray]) -> list[str]:
    """Those in which the arrays differ. One that only some of them have must differ among those."""
    labels: dict[str, set[str]] = {}
    for array in arrays:
        for aspect, label in array.encoding.get("variant", {}).items():
            labels.setdefault(aspect, set()).add(label)
    return [aspect for aspect, found in labels.items() if len(found) > 1]


def _named(arrays: list[xr.DataArray]) -> list[xr.DataArray]:
    if not (aspects := _aspects(arrays)):
        return arrays
    named = []
    for array in arrays:
        labels = [array.encoding["variant"].get(aspect) for aspect in aspects]
        array.encoding["variant_of"] = array.name
        named.append(array.rename("_".join(filter(None, [str(array.name), *labels]))))
    return named


def _with_levels(arrays: list[xr.DataArray]) -> list[xr.DataArray]:
    levels: dict[Hashable, set[float]] = {}
    for array in arrays:
        single = [array.encoding["single_level"]] if "single_level" in array.encoding else []
        levels.setdefault(array.name, set()).update(single or levels_of([array]))
    return [
        array.assign_coords(level=array.encoding["single_level"])
        if "single_level" in array.encoding and len(levels[array.name]) > 1
        else array
        for array in arrays
    ]


def one_variant(parts: list[xr.DataArray], levels: Sequence[float]) -> list[xr.DataArray]:
    """The parts of the one variant that has the levels asked for, pressure first. Otherwise, ask which."""
    if len({part.name for part in parts if "variant_of" in part.encoding}) < 2:
        return parts
    stem = next(part.encoding["variant_of"] for part in parts if "variant_of" in part.encoding)
    names = list(dict.fromkeys(str(part.name) for part in parts))
    fitting = [part for part in parts if set(levels) & set(levels_of([part]))]
    on_pressure = [part for part in fitting if PRESSURE in part.encoding.get("variant", {}).values()]
    chosen = on_pressure or fitting
    if len({part.name for part in chosen}) == 1:
        return [part.rename(stem) for part in chosen]
    aspects, count = _aspects(parts), "two" if len(names) == 2 else len(names)
    ways = f"{aspects[0]}s" if len(aspects) == 1 else f"variants, by {' and '.join(aspects)}"
    raise FieldgenError(
        f"{stem} is given for {count} {ways}. Choose with --variable from: {', '.join(names)}."
    )
