import numpy as np
import pytest
import xarray as xr
from scipy import fft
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


@pytest.fixture(scope="session")
def turbulence():
    """112 fields of decaying two-dimensional turbulence, as vorticity on a 24 × 32 grid."""
    k_y, k_x = np.fft.fftfreq(24, 1 / 32)[:, None], np.fft.rfftfreq(32, 1 / 32)
    k = np.hypot(k_y, k_x)
    inverse, decay, step = np.where(k > 0, k, np.inf) ** -2, np.exp(-2e-4 * k**2), 0.04

    def tendency(w):
        u, v, w_x, w_y = fft.irfft2(
            np.stack([1j * each * w for each in (k_y * inverse, -k_x * inverse, k_x, k_y)])
        )
        return -fft.rfft2(u * w_x + v * w_y) * (k < 32 / 3)

    w = fft.rfft2(np.random.default_rng(0).standard_normal((112, 24, 32))) * np.exp(-((k - 3) ** 2) / 2)
    w *= 2.5 / fft.irfft2(w).std()
    for _ in range(35):
        w = decay**2 * w + step * decay * tendency(decay * (w + step / 2 * tendency(w)))
    fields = fft.irfft2(w)
    fields.flags.writeable = False
    return fields
