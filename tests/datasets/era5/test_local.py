"""Local files, from the file to the family. The numbers are those of failures that users have reported."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import build_files, open_family, open_fields


@pytest.fixture
def month(weather):
    return weather(124, step="6h").astype(np.float32)


def assert_from(task, data, atol=0):
    fields = task.fields
    expected = data.sel(time=fields.time.values, latitude=fields.y.values, longitude=fields.x.values)
    assert_allclose(fields, expected, rtol=0, atol=atol)


def test_expver_slices_that_overlap_are_not_summed(build, save, month):
    """Failure 2."""
    final, early = month.where(month.time < month.time[100]), month.where(month.time >= month.time[90])
    both = xr.concat([final, early.where(final.isnull(), early + 7)], pd.Index([1, 5], name="expver"))
    with pytest.warns(UserWarning, match="24 fields are preliminary"):
        task = build(paths=save(both), tile=3)["r0c1"]
    assert_from(task, month)
    assert_array_equal(task.fields.preliminary, task.fields.time >= month.time.values[100])


def test_old_and_new_layouts_join_by_level_value(build, save, month, tmp_path):
    """Failure 3."""
    levelled = (month + xr.DataArray([500, 850], {"level": [500, 850]})).rename("t")
    save(levelled[:60], "old.nc")
    save(levelled[60:, ::-1, :, ::-1].rename(time="valid_time", level="pressure_level"), "new.nc")
    assert_from(
        build(paths=tmp_path / "*.nc", variable="temperature", level=850, tile=3)["r0c0"], month + 850
    )


def test_months_named_date(build, save, weather):
    """Failure 4."""
    data = weather(36, step="MS").astype(np.float32)
    dated = data.assign_coords(time=data.time.dt.strftime("%Y%m%d").astype(int)).rename(time="date")
    task = build(paths=save(dated), start=2021, end=2022, tile=3)["r0c0"]
    assert set(task.fields.time.dt.year.values) == {2021, 2022}
    assert_from(task, data)


def test_files_packed_differently(build, save, month):
    """Failure 5."""
    paths = []
    for part in (month[:40], month[40:]):
        packing = {
            "dtype": "int16",
            "scale_factor": 2.0,
            "add_offset": float(part.mean()),
            "_FillValue": -32767,
        }
        paths.append(save(part, f"{len(paths)}.nc", encoding={"t2m": packing}))
    assert_from(build(paths=paths, tile=3)["r0c1"], month, atol=1.01)


def test_a_region_over_the_prime_meridian(build, save, weather):
    """Failure 6."""
    path = save(weather(124, step="6h", longitude=np.arange(0, 360, 2.0)).astype(np.float32))
    task = build(paths=path, regions={"a": [52, -4.4, 50, 2.3], "b": [54, 10, 53, 14]})["a"]
    assert_array_equal(task.fields.x, [-4, -2, 0, 2])
    assert_array_equal(task.fields[0, 0], 50 + np.array([356, 358, 0, 2]) / 512)
    with pytest.raises(FieldgenError, match="not covered"):
        build("other.zarr", paths=path, regions={"a": [60, -4, 50, 2]})


def test_grib_variables_with_different_time_axes(build, save_grib):
    """Failure 8. Rain is stamped with the start of its forecast, on the evening before."""
    messages = []
    for index, day in enumerate(pd.date_range("2020-01-02", periods=20)):
        before = int(f"{day - pd.Timedelta(days=1):%Y%m%d}")
        messages += [
            ({"paramId": 167, "dataDate": int(f"{day:%Y%m%d}"), "dataTime": 0}, np.arange(12) + index),
            ({"paramId": 228, "dataDate": before, "dataTime": 1800, "step": 6}, np.arange(12) + 2 * index),
        ]
    fields = build(paths=save_grib(messages), variable=["t2m", "tp"], tile=2)["r0c1"].fields
    assert_allclose(fields[:, 1, 0, 0] - fields[:, 0, 0, 0], fields.time.dt.day - 2, atol=1e-2)


def test_regions_at_sea_are_reported_and_never_filled(build, save, month):
    """Failure 12."""
    month[:, :2, :2] = month[:, 0, 2] = np.nan
    with pytest.warns(UserWarning, match=r"r0c0 \(0%\)"):
        task = build(paths=save(month), tile=2)["r0c1"]
    assert task.parameters["valid_fraction"] == 0.75
    assert_from(task, month)
    with pytest.raises(FieldgenError, match=r"site \(0%\)"):
        build(
            "site.zarr",
            paths=save(month, "b.nc"),
            regions={"a": [54, -3, 52, 3], "site": [51, -3, 50, -2]},
            test="site",
        )


def test_a_mask_that_moves_is_reported(build, save, month):
    month[3, 0, 0] = np.nan
    with pytest.warns(UserWarning, match="differ from one time to another"):
        assert_from(build(paths=save(month), tile=3)["r0c0"], month)


def test_a_period_and_a_step_select_from_files(build, save, month, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text('Paths = "*.nc"\ntile = 3\nstart = 2020-01-05\nstep-hours = 12\n')
    save(month)
    with pytest.warns(UserWarning, match="only part of the period"):
        time = build(spec=spec, end=2020)["r0c0"].fields.time
    assert (time[0], set(time.dt.hour.values)) == (np.datetime64("2020-01-05"), {0, 12})
    with pytest.raises(FieldgenError, match="run from 2020-01-01 to 2020-01-31"):
        build("later.zarr", spec=spec, start=2021)
    with pytest.raises(FieldgenError, match="would replace the input"):
        build("data.nc", spec=spec, overwrite=True)


@pytest.mark.parametrize(
    ("attrs", "is_era5"),
    [
        ({"title": "ERA5 single-levels"}, True),
        ({"history": "grib_to_netcdf -o /cache/data2/adaptor.mars.internal-1.nc"}, True),
        ({"history": 'GRIB to CDM+CF via cfgrib-0.9 with {"source": "tmp0/data.grib"}'}, True),
        ({"history": "grib_to_netcdf -o forecast.nc", "title": "Camera 5"}, False),
    ],
)
def test_era5_is_recognised_in_a_plain_file(save, month, tmp_path, attrs, is_era5):
    path = save(xr.merge([month, month.rename("skt")]).drop_attrs().assign_attrs(attrs))
    assert ("Copernicus" in open_fields(path, "t2m").attrs.get("attribution", "")) == is_era5
    options = {"variable": ["t2m", "skt"], "tile": 3, "spec": {"credit": "Our lab."}, "progress": False}
    credit = open_family(build_files(path, tmp_path / "f.zarr", **options))["r0c0"].fields.attrs[
        "attribution"
    ]
    assert ("Copernicus" in credit, "Our lab." in credit) == (is_era5, True)


@pytest.mark.parametrize(
    ("name", "variable", "is_era5"),
    [
        ("monthly_t2m_tp_mixed.grib", "tp", True),
        ("oldcds_era5land_iberia.nc", "t2m", True),
        ("newcds_zip_named_nc.nc", "sst", True),
        ("packed_global_201902.nc", "t2m", True),
        ("telangana_tp_hourly_2023jja.nc", "tp", True),
        ("cmip5_360day.nc", "tas", False),
    ],
)
def test_real_files_are_credited(real_data, name, variable, is_era5):
    attrs = open_fields(real_data(f"era5/{name}"), variable).attrs
    assert ("Copernicus" in attrs.get("attribution", "")) == is_era5


def test_a_slow_variable_is_parted_by_a_month(build, weather, save):
    task = build(paths=save(weather(730, step="D", name="sst")), tile=3).tasks[0]
    apart = abs(task.pool.time.values[:, None] - task.reference.time.values).min()
    assert apart == np.timedelta64(31, "D")
