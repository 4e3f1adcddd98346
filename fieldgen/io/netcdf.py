"""Write NetCDF, whose library reports a full disk as a RuntimeError with no cause."""

from pathlib import Path

import xarray as xr

from fieldgen.core.errors import FieldgenError


def write_netcdf(data: xr.Dataset | xr.DataTree, path: Path) -> None:
    """Write `data` to `path`, and say what to do if the library fails."""
    if isinstance(data, xr.Dataset) and "crs" in data.coords:  # Where map tools look for the projection.
        data = data.copy()
        for array in data.data_vars.values():
            array.attrs["grid_mapping"] = "crs"
    try:
        data.to_netcdf(path, engine="netcdf4")
    except RuntimeError as error:
        if not str(error).startswith("NetCDF:"):
            raise
        raise FieldgenError(
            f"{path} cannot be written ({error}). Free some space if the disk is full, or choose another "
            "format."
        ) from error
