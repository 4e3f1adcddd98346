"""Turn tensors, Datasets and lists into arrays, without importing the libraries that made them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.coding import without_codes

CHANNEL_LABELS = ("units", "standard_name", "long_name")
"""The attributes of a variable that become coordinates along `channel`, when it is one of several."""


def channel_coordinates(variables: Iterable[xr.DataArray], dim: str = "channel") -> dict[str, Any]:
    """The units of each variable, and those other `CHANNEL_LABELS` that any has."""
    attrs = [variable.attrs for variable in variables]
    labels = {key: [str(each.get(key, "")) for each in attrs] for key in CHANNEL_LABELS}
    return {key: (dim, texts) for key, texts in labels.items() if key == "units" or any(texts)}


def as_array(fields: Any) -> Any:
    """A DataArray, or a NumPy or dask array. A Dataset's variables become its channels."""
    if isinstance(fields, xr.Dataset):
        return _variables_as_channels(fields)
    if isinstance(fields, xr.DataArray):
        return without_codes(fields)
    if hasattr(fields, "dask"):
        return fields
    if hasattr(fields, "detach"):
        tensor = fields.detach().cpu()
        numpy_lacks_type = tensor.is_floating_point() and tensor.element_size() < 4
        return (
            tensor.float() if numpy_lacks_type and str(tensor.dtype) != "torch.float16" else tensor
        ).numpy()
    if np.ma.is_masked(fields):
        return np.where(fields.mask, np.nan, fields.data)
    if isinstance(fields, list | tuple) and any(hasattr(one, "detach") or np.ma.isMA(one) for one in fields):
        fields = [as_array(each) for each in fields]
    try:
        return np.asanyarray(fields)
    except ValueError:
        raise FieldgenError("The fields in a list differ in shape. Give them one shape.") from None


def _variables_as_channels(dataset: xr.Dataset) -> xr.DataArray:
    """Bounds, grid mappings and fixed maps have fewer axes than the fields, and are left out."""
    numeric = {name: each for name, each in dataset.items() if each.ndim >= 2 and each.dtype.kind in "fiub"}
    if not numeric:
        raise FieldgenError("The Dataset has no variable of numbers on a grid. Pass fields with y and x.")
    dims = max(numeric.values(), key=lambda each: (each.ndim, each.size)).dims
    kept = {name: without_codes(each) for name, each in numeric.items() if set(each.dims) == set(dims)}
    if unlike := [name for name, each in numeric.items() if name not in kept and each.ndim > 2]:
        raise FieldgenError(
            f"The Dataset's {unlike[0]} has dimensions {dataset[unlike[0]].dims}, and {next(iter(kept))} has "
            f"{dims}. Select variables that share theirs."
        )
    if len(kept) == 1:
        only = next(iter(kept.values()))
        return only.assign_attrs({**dataset.attrs, **only.attrs})
    dim = "variable" if "channel" in dims else "channel"
    stacked = dataset.assign(kept)[list(kept)].to_dataarray(dim)
    stacked = stacked.assign_coords(channel_coordinates(kept.values(), dim))
    return stacked.transpose(*dims[:-2], dim, *dims[-2:])
