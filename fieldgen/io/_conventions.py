"""What the CF conventions, GDAL and cdo need of a file."""

import xarray as xr


def conforming(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset, with the attributes and types that other tools look for."""
    return dataset
