"""Real ERA5 and CMIP files, checked against the values that netCDF4 and ecCodes decode from them."""

import zipfile

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen.datasets import build_files, open_family, open_fields


@pytest.fixture
def era5(real_data):
    return lambda name: real_data(f"era5/{name}")


def stored(path, variable):
    with netCDF4.Dataset(path) as file:
        return np.ma.filled(file[variable][:].astype(float), np.nan)


def messages(path, **wanted):
    """The fields of the matching messages in the file's order, with north up."""
    import eccodes

    with eccodes.FileReader(str(path)) as reader:
        return np.array(
            [
                message.data.reshape(message["Nj"], message["Ni"])[::-1]
                for message in reader
                if all(message[key] == value for key, value in wanted.items())
            ]
        )


@pytest.mark.parametrize(
    ("name", "variable"), [("telangana_tp_hourly_2023jja.nc", "tp"), ("oldcds_era5land_iberia.nc", "t2m")]
)
def test_plain_files(era5, name, variable):
    assert_allclose(open_fields(era5(name), variable), stored(era5(name), variable)[:, ::-1])


@pytest.mark.parametrize(
    ("name", "axis"), [("oldcds_levels.nc", "level"), ("newcds_pressure_levels_era5t.nc", "pressure_level")]
)
def test_levels(era5, name, axis):
    index = list(stored(era5(name), axis)).index(850)
    assert_allclose(open_fields(era5(name), "t", level=850), stored(era5(name), "t")[:, index, ::-1])


def test_expver_dimension(era5):
    path = era5("oldcds_expver_dim.nc")
    fields, raw = open_fields(path, "u100"), stored(path, "u100")[:, :, ::-1]
    assert_allclose(fields, np.concatenate([raw[:512, 0], raw[512:, 1]]))
    assert_array_equal(np.flatnonzero(fields.preliminary), [512, 513])


def test_era5_land_totals(era5):
    path = era5("oldcds_era5land_hourly_accum.nc")
    with pytest.warns(UserWarning, match="running daily total"):
        fields = open_fields(path, "tp")
    assert_allclose(fields.values.cumsum(0), stored(path, "tp")[1:, ::-1], atol=2e-5)
    assert fields.min() >= 0
    assert open_fields(path, "t2m").sizes["sample"] == 24


def test_different_packing(era5, tmp_path):
    paths = [era5("packed_global_201902.nc"), era5("packed_global_201905.nc")]
    open_fields(paths[::-1]).to_netcdf(tmp_path / "joined.nc")
    assert_allclose(stored(tmp_path / "joined.nc", "t2m"), [stored(path, "t2m")[0, ::-1] for path in paths])


def test_zip_named_nc(era5, tmp_path):
    path = era5("newcds_zip_named_nc.nc")
    fields = open_fields(path, ["sst", "ssr"])
    with zipfile.ZipFile(path) as archive:
        for name, kind in (("sst", "instant"), ("ssr", "accum")):
            member = archive.extract(f"data_stream-oper_stepType-{kind}.nc", tmp_path)
            assert_allclose(fields.sel(channel=name), stored(member, name)[:, ::-1])


def test_mixed_grib(era5):
    path = era5("monthly_t2m_tp_mixed.grib")
    fields = open_fields(path, ["t2m", "tp"])
    assert_allclose(fields[:, 1], messages(path, shortName="tp"), rtol=1e-6)
    assert str(open_fields(path, "tp").time.values[0]).startswith("2008-01-01")


def test_ensemble_across_the_prime_meridian(era5):
    path = era5("ensemble_levels_0_360.grib")
    fields = open_fields(path, "t", level=500, box=(60, -6, 51, 3))
    assert_array_equal(fields.x, [-6, -3, 0, 3])
    expected = messages(path, shortName="t", level=500, number=3)[:, 47:51][..., [118, 119, 0, 1]]
    assert_allclose(fields[12:16], expected, rtol=1e-6)


def test_longitude_before_latitude(era5):
    path = era5("lonlat_order_gaussian.nc")
    expected = np.roll(stored(path, "temperature")[-1].T, 32, axis=1)
    assert_allclose(open_fields(path, "temperature", level=1000)[0], expected)


def test_cmip(era5):
    fields = open_fields(era5("cmip5_360day.nc"))
    assert fields.time.dt.calendar == "360_day"
    assert_allclose(fields.sel(x=0), stored(era5("cmip5_360day.nc"), "tas")[..., 0])


def test_uk_family(era5, tmp_path):
    path = era5("uk_t2m_hourly_201903.grib")
    family = open_family(build_files(path, tmp_path / "uk.zarr", tile=16, progress=False))
    assert sorted(task.split for task in family.tasks) == ["test", *["train"] * 4, "validation"]
    task = family["r1c2"]
    assert (len(task.pool), len(task.reference)) == (216, 288)
    hours = (task.fields.time - np.datetime64("2019-03-01")).values // np.timedelta64(1, "h")
    assert_allclose(task.fields, messages(path)[hours, 16:32, 32:48], rtol=1e-6)
