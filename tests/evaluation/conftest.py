import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter


@pytest.fixture
def smooth():
    """Make Gaussian fields that are smoother along x than along y."""

    def make(count, seed=0, shape=(12, 20), scale=1.0):
        noise = np.random.default_rng(seed).standard_normal((count, *shape))
        return gaussian_filter(noise, (0, 0.6 * scale, scale), mode="wrap")

    return make


@pytest.fixture
def region():
    """Put (time, y, x) values on a quarter-degree grid."""

    def make(values, west=-2.0, units="K"):
        coords = {
            "latitude": 59 + 0.25 * np.arange(values.shape[1]),
            "longitude": west + 0.25 * np.arange(values.shape[2]),
        }
        return xr.DataArray(values, coords, ("time", "latitude", "longitude"), attrs={"units": units})

    return make
