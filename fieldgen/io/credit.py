"""The credit that ERA5's licence asks for. It travels to the samples in the attribute `attribution`."""

import re
from collections.abc import Mapping
from typing import Any

import xarray as xr

COPERNICUS = (
    "Contains modified Copernicus Climate Change Service information. Neither the European Commission "
    "nor ECMWF is responsible for any use that may be made of it."
)
# ERA5 by name, or the traces that the old and the new Climate Data Store leave in a file's history.
_TRACES = re.compile(r"\bERA-?5|adaptor\.mars|GRIB to CDM\+CF.*/data\.grib", re.IGNORECASE)
_DESCRIPTIONS = ("title", "source", "summary", "history")
_MARS_CLASSES = ("ea", "l5")


def credited(dataset: xr.Dataset) -> xr.Dataset:
    """Give each variable the file's attribution, which is that of Copernicus if it is seen to be ERA5."""
    described = " ".join(str(dataset.attrs.get(name, "")) for name in _DESCRIPTIONS)
    is_era5 = _TRACES.search(described) or "valid_time_stop_era5t" in dataset.attrs
    for array in dataset.data_vars.values():
        default = COPERNICUS if is_era5 or array.attrs.get("GRIB_marsClass") in _MARS_CLASSES else None
        if credit := dataset.attrs.get("attribution", default):
            array.attrs.setdefault("attribution", credit)
    return dataset


def attribution(*attrs: Mapping[Any, Any]) -> dict[str, str]:
    """The attributions among some attributes, each once, as one attribute; or nothing if there is none."""
    credits = dict.fromkeys(
        line for each in attrs for line in str(each.get("attribution") or "").splitlines()
    )
    return {"attribution": "\n".join(credits)} if credits else {}
