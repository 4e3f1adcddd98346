"""Find when each field is valid."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.fields._roles import holds_dates, role_of, text_of

_PREFERRED = ("valid_time", "time", "time_centered", "date", "t")
_STARTS = ("start", "init", "init_time", "reftime", "reference_time", "forecast_reference_time")


def label_time(array: xr.DataArray) -> xr.DataArray:
    """Give the name `time` to when each field is valid. A forecast's start, if it is an axis, is `start`."""
    array = _with_integer_dates(array)
    variables = array.coords.variables
    dated = [name for name, item in variables.items() if holds_dates(item)]
    if not dated:
        name = next((name for name in _PREFERRED if name in variables or name in array.dims), None)
        return array if name is None else _called_time(array, name)
    name = min(dated, key=lambda name: _rank(array, name))
    if (lead := _lead(array, name)) is not None:
        valid = variables[name].to_base_variable() + lead
        array, name = array.assign_coords(valid_time=(valid.dims, valid.values)), "valid_time"
    dims = array[name].dims
    copies = [other for other in dated if other not in (name, "start") and variables[other].dims == dims]
    array = array.drop_vars([other for other in copies if other not in ("valid_time", "sample")])
    if len(dims) == 1 and dims != (name,) and role_of(array, dims[0]) in ("time", None):
        array = array.drop_vars(dims, errors="ignore").swap_dims({dims[0]: name})
    return _called_time(array, name)


def _called_time(array: xr.DataArray, name: Hashable) -> xr.DataArray:
    if name == "time":
        return array
    if "time" in array.dims:
        array = array.drop_vars("start", errors="ignore").rename(time="start")
    return array.drop_vars("time", errors="ignore").rename({name: "time"})


def _is_start(array: xr.DataArray, name: Hashable) -> bool:
    return name in _STARTS or text_of(array, name, "standard_name") == "forecast_reference_time"


def _rank(array: xr.DataArray, name: Hashable) -> tuple[int, bool, int, bool, bool]:
    """The dates that vary most come first, then those that say that they are the valid time."""
    return (
        -array.coords.variables[name].size,
        _is_start(array, name),
        _PREFERRED.index(name) if name in _PREFERRED else len(_PREFERRED),
        name not in array.dims,
        text_of(array, name, "standard_name") != "time",
    )


def _lead(array: xr.DataArray, name: Hashable) -> xr.Variable | None:
    """The lead times to add to the dates `name`, if those are a forecast's starts."""
    variables = array.coords.variables
    for other, lead in variables.items():
        if name == "valid_time" or role_of(array, other) != "lead":
            continue
        if set(lead.dims) <= set(variables[name].dims) and not _is_start(array, name):
            continue
        try:
            unit = None if lead.dtype.kind == "m" else text_of(array, other, "units")
            spans = pd.to_timedelta(lead.values.ravel(), unit={"days": "D", "day": "D"}.get(unit or "", unit))
        except ValueError:  # Steps that are counted, or leads in months, give no valid time.
            continue
        values = spans.to_numpy() if variables[name].dtype.kind == "M" else spans.to_pytimedelta()
        return xr.Variable(lead.dims, np.reshape(values, lead.shape), fastpath=True)
    return None


def _with_integer_dates(array: xr.DataArray) -> xr.DataArray:
    """A `date` such as 20240101 becomes a date, where there is no other time."""
    if "date" not in array.coords or holds_dates(array["date"]) or {"time", "valid_time"} & set(array.coords):
        return array
    dates = pd.to_datetime(array["date"].values.ravel().astype(str), format="%Y%m%d", errors="coerce")
    if dates.hasnans:
        return array
    return array.assign_coords(date=(array["date"].dims, dates.values.reshape(array["date"].shape)))
