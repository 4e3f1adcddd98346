"""Turn ERA5-Land's running daily totals into amounts per time step.

ERA5-Land accumulates from 00:00, so the value at 01:00 is one hour's amount and the value at 00:00 is
the whole of the day before. ERA5 itself stores hourly amounts, under the same names and attributes.
A series counts as a running total only if its name, its 0.1° grid and its values all say so.
"""

import warnings

import numpy as np
import xarray as xr

from fieldgen.fields import is_geographic
from fieldgen.fields.orientation import TOLERANCE, spacing, take

_NEVER_NEGATIVE = {"tp", "sf", "ro", "sro", "ssro", "smlt", "ssr", "ssrd", "strd"}
_SIGNED = {"e", "pev", "es", "evabs", "evaow", "evatc", "evavt", "slhf", "sshf", "str"}
# A download keeps the long name that it was asked for by, if `SHORT_NAMES` does not list it.
_SIGNED |= {
    "total_evaporation",
    "snow_evaporation",
    "evaporation_from_bare_soil",
    "evaporation_from_open_water_surfaces_excluding_oceans",
    "evaporation_from_the_top_of_canopy",
    "evaporation_from_vegetation_transpiration",
}
_DAY = np.timedelta64(1, "D")
_STEPS_INSPECTED = 96


def per_step(fields: xr.DataArray, short_name: str) -> xr.DataArray:
    """Difference a running daily total, and return anything else as it is."""
    if short_name not in _NEVER_NEGATIVE | _SIGNED or not _could_be_era5_land(fields):
        return fields
    time, firsts = np.unique(fields["time"].values, return_index=True)  # Downloads may overlap.
    step = np.diff(time, append=time[-1] + _DAY).min()
    if step >= _DAY:
        return fields
    totals = take(fields, "sample", firsts)
    since_midnight = time - step - (time - step).astype("datetime64[D]")
    opens_day = since_midnight == np.timedelta64(0)
    follows = np.r_[False, np.diff(time) == step] & ~opens_day & (since_midnight + step <= _DAY)
    if not _accumulates(totals, follows, signed=short_name in _SIGNED):
        return fields
    before = totals.variable.shift(sample=1).where(xr.Variable("sample", follows), 0)
    amounts = totals.variable - before
    if short_name in _NEVER_NEGATIVE:
        amounts = amounts.clip(min=0)
    known = opens_day | follows
    hours = step / np.timedelta64(1, "h")
    warnings.warn(
        f"{fields.name} is a running daily total, as in ERA5-Land, and is read as amounts per {hours:g} h. "
        f"Times left out for want of the step before: {np.count_nonzero(~known)}.",
        stacklevel=2,
    )
    fields = totals.copy(data=amounts.data).assign_attrs(accumulation_hours=hours)
    return fields.isel(sample=np.flatnonzero(known))


def _could_be_era5_land(fields: xr.DataArray) -> bool:
    return (
        "accumulation_hours" not in fields.attrs
        and "time" in fields.coords
        and fields["time"].dtype.kind == "M"
        and "member" not in fields.coords
        and "start" not in fields.coords
        and is_geographic(fields)
        and abs(spacing(fields["x"].values) - 0.1) < TOLERANCE
    )


def _accumulates(fields: xr.DataArray, follows: np.ndarray, signed: bool) -> bool:
    """Within a day a total grows in size, where amounts fall about as much as they rise."""
    stride = max(1, max(fields.shape[-2:]) // 64)
    sizes = np.abs(fields[:_STEPS_INSPECTED, ..., ::stride, ::stride].values)
    changes = np.diff(sizes, axis=0)[follows[1:_STEPS_INSPECTED]]
    rise, fall = np.nansum(changes.clip(min=0)), -np.nansum(changes.clip(max=0))
    return bool(fall <= (0.5 if signed else 0.02) * rise)
