import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cyclopts import App


@pytest.fixture
def weather():
    """Make (time, latitude, longitude) data whose every value tells where and when it is."""

    def make(times=6, latitude=None, longitude=None, name="t2m", start="2020-01-01", step="h"):
        latitude = np.arange(50.0, 55) if latitude is None else np.asarray(latitude)
        longitude = np.arange(-3.0, 4) if longitude is None else np.asarray(longitude)
        values = 1000.0 * np.arange(times)[:, None, None] + latitude[:, None] + (longitude % 360) / 512
        coords = {
            "time": pd.date_range(start, periods=times, freq=step),
            "latitude": latitude,
            "longitude": longitude,
        }
        return xr.DataArray(values, coords, tuple(coords), name, {"units": "K"})

    return make


@pytest.fixture
def save(tmp_path):
    """Write data as NetCDF, and return the path."""

    def write(data, name="data.nc", **options):
        data.to_netcdf(tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.fixture
def save_grib(tmp_path):
    """Write GRIB messages, each given as (keys, values) on a 3×4 grid stored from the north."""
    import eccodes

    grid = {
        "Ni": 4,
        "Nj": 3,
        "latitudeOfFirstGridPointInDegrees": 52,
        "latitudeOfLastGridPointInDegrees": 50,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 3,
        "iDirectionIncrementInDegrees": 1,
        "jDirectionIncrementInDegrees": 1,
        "bitsPerValue": 16,
    }

    def write(messages):
        with (tmp_path / "data.grib").open("wb") as file:
            for keys, values in messages:
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
                for key, value in {**grid, **keys}.items():
                    eccodes.codes_set(message, key, value)
                eccodes.codes_set_values(message, np.ravel(values).astype(float))
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)
        return tmp_path / "data.grib"

    return write


@pytest.fixture
def command(capsys):
    """Run `files` or `info` from its arguments, and return what it prints."""
    from fieldgen.cli.build_files import files
    from fieldgen.cli.info import info

    app = App(result_action="return_value")
    app.command(files)
    app.command(info)

    def run(*arguments):
        app([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run
