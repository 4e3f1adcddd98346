"""Write NetCDF, whose library reports a full disk as a RuntimeError with no cause."""

from pathlib import Path

import xarray as xr

from fieldgen.core.errors import FieldgenError


def write_netcdf(data: xr.Dataset | xr.DataTree, path: Path) -> None:
    """Write `data` to `path`, and say what to do if the library fails."""
    try:
        data.to_netcdf(path, engine="netcdf4")
    except RuntimeError as error:
        if not str(error).startswith("NetCDF:"):
            raise
        raise FieldgenError(
            f"{path} cannot be written ({error}). Free some space if the disk is full, or choose another "
            "format."
        ) from error
