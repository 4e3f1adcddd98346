"""Join fields end to end along `sample`, and side by side along `channel`."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import channel_coordinates
from fieldgen.fields.canonical import STATED_TIME, has_dates
from fieldgen.fields.orientation import TOLERANCE, take
from fieldgen.fields.units import convert
from fieldgen.io.credit import attribution


def _check_grids(parts: Sequence[tuple[str, xr.DataArray]]) -> None:
    (first_name, first), *others = parts
    for name, part in others:
        if part.shape[1:] != first.shape[1:]:
            fault = f"has fields of shape {part.shape[1:]}, and {first_name} of shape {first.shape[1:]}"
        elif not _same_points(part, first):
            fault = f"lies on other grid points than {first_name}"
        else:
            continue
        raise FieldgenError(
            f"{name} {fault}. Open them separately, cut a box that they share, or build with --size."
        )


def _same_points(part: xr.DataArray, first: xr.DataArray) -> bool:
    """Along a curvilinear grid y and x only count steps, so its latitude and longitude must agree too."""
    curved = [name for name in ("latitude", "longitude") if name in part.coords and name in first.coords]
    return all(np.allclose(part[dim], first[dim], rtol=0, atol=TOLERANCE) for dim in ("y", "x")) and all(
        np.allclose(part[name], first[name], rtol=0, atol=10 * TOLERANCE, equal_nan=True) for name in curved
    )


def _labels(fields: xr.DataArray) -> list[str]:
    """The coordinates that tell samples apart, with time last."""
    along = [str(name) for name in fields.coords if fields[name].dims == ("sample",)]
    return sorted(set(along) - {"preliminary"}, key=lambda name: (name == "time", name))


def _index(fields: xr.DataArray, labels: Sequence[str]) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([fields[name].values for name in labels])


def end_to_end(parts: Sequence[tuple[str, xr.DataArray]]) -> xr.DataArray:
    """Join the parts of one variable, each with the name of its file. Dated fields are put in order."""
    _check_grids(parts)
    (first_name, first), *others = parts
    for name, part in others:
        for kind, ours, theirs in (
            ("channels", channel_labels(first), channel_labels(part)),
            ("calendar", _calendar(first), _calendar(part)),
        ):
            if ours and theirs and ours != theirs:
                raise FieldgenError(
                    f"{name} has the {kind} {theirs}, and {first_name} has {ours}. Convert one of them."
                )
    arrays = [_in_units_of(first, part, name) for name, part in parts]
    if any("preliminary" in part.coords for part in arrays):
        arrays = [_with_preliminary(part) for part in arrays]
    shared = set.intersection(*(set(part.coords) for part in arrays))
    arrays = [part.drop_vars(set(part.coords) - shared) for part in arrays]
    joined = xr.concat(arrays, "sample", coords="minimal", compat="override", join="override")
    labels = _labels(joined)
    if others and labels and not _index(joined, labels).is_unique:
        if has_dates(joined):
            warnings.warn(f"Some times of {first.name} are in several files. All are kept.", stacklevel=2)
        files = np.repeat(np.arange(len(arrays)), [part.sizes["sample"] for part in arrays])
        return joined.assign_coords(file=("sample", files))
    if has_dates(joined) and labels in (["time"], ["member", "time"]):
        return take(joined, "sample", _index(joined, labels).argsort())
    return joined


def channel_labels(fields: xr.DataArray) -> str:
    """The names of the channels in order, if they have any."""
    return ", ".join(map(str, fields.indexes.get("channel", ())))


def _in_units_of(first: xr.DataArray, part: xr.DataArray, name: str) -> xr.DataArray:
    ours, theirs = (str(each.attrs.get("units", "")) for each in (first, part))
    return part.copy(deep=False, data=convert(part.data, theirs, ours, f"The fields of {name}"))


def _calendar(fields: xr.DataArray) -> str:
    return fields["time"].dt.calendar if has_dates(fields) else ""


def _with_preliminary(fields: xr.DataArray) -> xr.DataArray:
    if "preliminary" in fields.coords:
        return fields
    return fields.assign_coords(preliminary=("sample", np.zeros(fields.sizes["sample"], bool)))


def side_by_side(channels: Mapping[str, xr.DataArray]) -> xr.DataArray:
    """Make channels of several variables, at the times that all have. An undated single field is repeated."""
    _check_grids(list(channels.items()))
    if any("channel" in fields.dims for fields in channels.values()):
        raise FieldgenError(f"Some of {', '.join(channels)} have channels already. Open them separately.")
    moving = {name: fields for name, fields in channels.items() if not _is_static(fields)}
    timed = {name: fields for name, fields in moving.items() if not _is_steady(fields)}
    moving = timed if timed and all("trajectory" in fields.coords for fields in timed.values()) else moving
    aligned = {**channels, **_align(moving or channels)}
    model = aligned[next(iter(moving or channels))].drop_vars("level", errors="ignore")
    for name, fields in channels.items():
        if name not in moving and _is_steady(fields) and moving:
            aligned[name] = _along_trajectories(name, fields, model)
    data = [np.broadcast_to(fields.data, model.shape) for fields in aligned.values()]
    coords: dict = {**model.coords, "channel": list(channels), **channel_coordinates(channels.values())}
    joined = xr.DataArray(np.stack(data, axis=1), coords, ("sample", "channel", "y", "x"), name="fields")
    shared = {"periodic": model.attrs["periodic"]} if "periodic" in model.attrs else {}
    return (
        joined.chunk(channel=-1)
        .assign_attrs(attribution(*(f.attrs for f in channels.values())))
        .assign_attrs(shared)
    )


def _is_static(fields: xr.DataArray) -> bool:
    """Whether this is one undated field, such as a land mask. A date in a file attribute does not count."""
    is_undated = "time" not in fields.coords or fields["time"].attrs.get("long_name") == STATED_TIME
    return fields.sizes["sample"] == 1 and is_undated


def _is_steady(fields: xr.DataArray) -> bool:
    """Whether there is one field for each trajectory, such as a forcing."""
    return "trajectory" in fields.coords and "time" not in fields.coords


def _along_trajectories(name: str, steady: xr.DataArray, model: xr.DataArray) -> xr.DataArray:
    labels = [label for label in _labels(steady) if label in model.coords]
    index = _index(steady, labels)
    if not index.is_unique or (places := index.get_indexer(_index(model, labels))).min() < 0:
        raise FieldgenError(f"{name} cannot be paired with the others by trajectory. Open it separately.")
    return take(steady, "sample", places)


def _months(fields: xr.DataArray) -> xr.DataArray:
    return fields["time"].dt.year * 12 + fields["time"].dt.month


def _align(channels: Mapping[str, xr.DataArray]) -> dict[str, xr.DataArray]:
    arrays = list(channels.values())
    labels = [name for name in _labels(arrays[0]) if all(name in fields.coords for fields in arrays)]
    if not labels:
        if len({fields.sizes["sample"] for fields in arrays}) > 1:
            raise FieldgenError(f"{', '.join(channels)} differ in length. Open them separately.")
        return dict(channels)
    if "file" in labels and len({int(fields["file"].max()) for fields in arrays}) > 1:
        raise FieldgenError(
            f"{', '.join(channels)} are in different numbers of files or groups, and cannot be paired. Leave "
            "out the runs that lack one of them."
        )
    # ERA5 stamps monthly means of different variables with different hours of the month's first day.
    if all(has_dates(fields) and _is_monthly(fields) for fields in arrays):
        arrays = [fields.assign_coords(time=_months(fields).variable) for fields in arrays]
    indexes = [_index(fields, labels) for fields in arrays]
    if all(index.equals(indexes[0]) for index in indexes):
        return dict(channels)
    common = indexes[0]
    for index in indexes[1:]:
        common = common[common.isin(index)]
    if common.empty or not all(index.is_unique for index in indexes):
        raise FieldgenError(
            f"{', '.join(channels)} cannot be paired by {' and '.join(labels)}. Open them separately."
        )
    warnings.warn(f"{', '.join(channels)} are read at the {len(common)} times that all have.", stacklevel=2)
    return {
        name: take(fields, "sample", index.get_indexer(common))
        for (name, fields), index in zip(channels.items(), indexes, strict=True)
    }


def _is_monthly(fields: xr.DataArray) -> bool:
    count = len(np.unique(fields["time"]))
    return bool((fields["time"].dt.day == 1).all()) and len(np.unique(_months(fields))) == count
