import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fieldgen


@pytest.fixture(scope="session")
def model():
    return fieldgen.load(device="cpu")


@pytest.fixture(scope="session")
def weather(skewed_fields):
    """Temperatures on a grid of 8×12, whose latitude falls as in ERA5. The last three are the truth."""
    coords = {
        "time": pd.date_range("2020-01-13", periods=19),
        "latitude": 54 - np.arange(8.0),
        "longitude": -4 + np.arange(12.0),
    }
    values = 280 + 3 * np.log(skewed_fields(19, (8, 12), 1.2))
    return xr.DataArray(values, coords, tuple(coords), "t2m", {"units": "K"})


@pytest.fixture(scope="session")
def krige(model, weather):
    """Kriging reads observations as the model does, and is far faster."""

    def run(observed, context=weather[:16], n=2, **options):
        return model.reconstruct(observed, context, n, method="kriging", **options)

    return run


@pytest.fixture(scope="session")
def area_means():
    """Means over blocks of cells in degrees, whose sides are given by name."""

    def coarsened(fine, **sides):
        north = next(dim for dim in sides if dim.startswith("lat"))
        weights = fine.notnull() * xr.DataArray(np.cos(np.deg2rad(fine[north].values)), dims=north)
        means = (fine * weights).coarsen(sides).sum() / weights.coarsen(sides).sum()
        return means.rename(fine.name)

    return coarsened
