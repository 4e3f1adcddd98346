"""Generated files: the same data in every layout, and each way in which a file can mislead."""

import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fieldgen import FieldgenError
from fieldgen.datasets import open_family, open_fields
from fieldgen.fields import as_fields

PATTERN = np.arange(12.0).reshape(3, 4)


def cf_names(data):
    data["latitude"].attrs["units"], data["longitude"].attrs["units"] = "degrees_north", "degrees_east"
    return data.rename(latitude="a", longitude="b", time="when").transpose("b", "a", "when")


LAYOUTS = {
    "falling latitude": lambda data: data[:, ::-1],
    "falling longitude": lambda data: data[..., ::-1],
    "longitude first": lambda data: data.transpose("longitude", "time", "latitude"),
    "short names": lambda data: data.rename(latitude="lat", longitude="lon", time="valid_time"),
    "attributes only": cf_names,
    "0 to 360": lambda data: data.assign_coords(longitude=data.longitude % 360),
    "0 to 360, sorted": lambda data: data.assign_coords(longitude=data.longitude % 360).sortby("longitude"),
    "falling time": lambda data: data[::-1],
    "long name": lambda data: data.rename("2m_temperature"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(weather, save, layout):
    fields = open_fields(save(LAYOUTS[layout](weather())), "t2m")
    assert fields.dims == ("sample", "y", "x")
    assert fields.chunks
    assert fields.attrs["units"] == "K"
    assert fields.y.attrs["units"] == "degrees_north"
    assert_array_equal(fields, weather())
    for ours, theirs in {"y": "latitude", "x": "longitude", "longitude": "longitude", "time": "time"}.items():
        assert_array_equal(fields[ours], weather()[theirs])


@pytest.mark.parametrize("container", ["classic", "zarr2", "zarr3", "zipped zarr", "folder"])
@pytest.mark.filterwarnings("ignore:Consolidated")
def test_container_does_not_matter(weather, save, tmp_path, container):
    path = tmp_path / "misnamed[1].grib"
    if container == "classic":
        weather().to_netcdf(path, format="NETCDF3_64BIT")
    elif container == "folder":
        path.mkdir()
        (path / "notes.txt").write_text("About GRIB files")
        weather().to_netcdf(path / "a.nc")
    elif container == "zipped zarr":
        weather().to_zarr(tmp_path / "store")
        with zipfile.ZipFile(path, "w") as archive:
            for file in (tmp_path / "store").rglob("*"):
                archive.write(file, file.relative_to(tmp_path))
    else:
        weather().to_zarr(path, zarr_format=int(container[-1]))
    xr.testing.assert_identical(open_fields(path), open_fields(save(weather())))


@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 5), (3, 2, 4, 5)])
def test_npy(tmp_path, shape):
    values = np.arange(np.prod(shape), dtype=">i2").reshape(shape)
    np.save(tmp_path / "a.npy", values)
    fields = open_fields(tmp_path / "a.npy")
    assert fields.dims == (("sample", "channel", "y", "x") if len(shape) == 4 else ("sample", "y", "x"))
    assert fields.dtype == np.float32
    assert_array_equal(fields.values.reshape(shape), values)
    xr.testing.assert_equal(as_fields(values), fields)


def test_zip_named_nc_gives_every_member(weather, save, tmp_path):
    with zipfile.ZipFile(tmp_path / "download.nc", "w") as archive:
        archive.write(save(weather(), "a.nc"), "instant.nc")
        archive.write(save(-weather(name="tp").assign_attrs(units="m"), "b.nc"), "../accum.nc")
    fields = open_fields(tmp_path / "download.nc", ["tp", "t2m"])
    assert list(fields.channel) == ["tp", "t2m"]
    assert list(fields["units"]) == ["m", "K"]
    assert_array_equal(fields, np.stack([-weather(), weather()], 1))
    assert open_fields(save(fields, "samples.nc"), "tp").attrs["units"] == "m"
    xr.testing.assert_identical(open_fields(tmp_path / "samples.nc"), fields)


def test_expver_takes_final_data_and_fills_only_its_gaps(weather, save):
    final, early = weather(), weather() + 0.5
    final[4:], early[:3] = np.nan, np.nan
    both = xr.concat([early, final], pd.Index([5, 1], name="expver"))
    both[..., 0, 0] = np.nan
    fields = open_fields(save(both))
    assert_array_equal(fields[:, 1, 1] - weather().values[:, 1, 1], [0, 0, 0, 0, 0.5, 0.5])
    assert_array_equal(fields.preliminary, [0, 0, 0, 0, 1, 1])
    assert fields[:, 0, 0].isnull().all()


@pytest.mark.parametrize(
    ("name", "levels", "units"),
    [("level", [500, 850], "millibars"), ("pressure_level", [850, 500], "hPa"), ("plev", [85e3, 5e4], "Pa")],
)
def test_levels_are_chosen_by_value(weather, save, name, levels, units):
    level = xr.DataArray(levels, dims=name, attrs={"units": units})
    path = save((weather() + level / (100 if units == "Pa" else 1)).assign_coords({name: level}).rename("t"))
    assert_array_equal(open_fields(path, level=500), weather() + 500)
    both = open_fields(path, level=[850, 500])
    assert list(both.channel) == ["t_850", "t_500"]
    assert_array_equal(both[:, 0], weather() + 850)
    for level in (None, 700):
        with pytest.raises(FieldgenError, match="500, 850"):
            open_fields(path, level=level)


def test_integer_dates(weather, save):
    data = weather(3, step="MS")
    fields = open_fields(save(data.rename(time="date").assign_coords(date=[20200101, 20200201, 20200301])))
    assert_array_equal(fields.time, data.time)


def test_files_keep_their_own_packing_and_are_joined_in_time(weather, save, tmp_path):
    for name, part in (("b.nc", weather()[:3]), ("a.nc", weather()[3:].rename(time="valid_time"))):
        packing = {
            "dtype": "int16",
            "scale_factor": 0.04,
            "add_offset": float(part.mean()),
            "_FillValue": -32767,
        }
        save(part, name, encoding={"t2m": packing})
    joined = save(open_fields(tmp_path / "?.nc"), "joined.nc")
    assert_allclose(open_fields(joined), weather(), atol=0.021)


@pytest.mark.parametrize("first", [0, -180])
@pytest.mark.parametrize(
    ("west", "east", "expected"),
    [(-25, 10, [-20, -10, 0, 10]), (340, 10, [-20, -10, 0, 10]), (170, -160, [170, 180, 190, 200])],
)
def test_boxes_cross_any_meridian(weather, save, first, west, east, expected):
    path = save(weather(longitude=first + np.arange(0, 360, 10.0))[:, ::-1])
    fields = open_fields(path, box=(53, west, 51, east))
    assert_array_equal(fields.x, expected)
    assert_array_equal(fields, weather(latitude=[51, 52, 53], longitude=expected))
    assert_array_equal(open_fields(path), weather(longitude=np.arange(-180, 180, 10)))


@pytest.mark.parametrize(
    "box",
    [(54, -4, 50, 3), (55, -3, 50, 3), (54, 3, 50, -3), (50, -3, 54, 3), (51.6, 0, 51.4, 1), (1, 2, 3), "uk"],
)
def test_a_box_that_is_not_covered_is_refused(weather, save, box):
    with pytest.raises(FieldgenError, match="north, west, south, east"):
        open_fields(save(weather()), box=box)


def test_float32_edges_are_included(weather, save):
    tenths = np.arange(430, 440, dtype=np.float32) / 10
    fields = open_fields(save(weather(latitude=tenths, longitude=tenths)), box=(43.9, 43.1, 43.7, 43.3))
    assert_array_equal(fields.y, [43.7, 43.8, 43.9])
    assert_array_equal(fields.x, [43.1, 43.2, 43.3])


@pytest.mark.parametrize("hours", [1, 6])
def test_running_totals_are_differenced_and_amounts_are_not(weather, save, hours):
    steps = 24 // hours
    rain = weather(2 * steps + 1, longitude=np.arange(7) / 10, name="tp", step=f"{hours}h")
    rain.values = np.random.default_rng(0).exponential(size=rain.shape)
    totals = rain.copy()
    totals[1:] = rain.values[1:].reshape(2, steps, 5, 7).cumsum(1).reshape(-1, 5, 7)
    with pytest.warns(UserWarning, match="running daily total"):
        fields = open_fields([save(totals[:steps], "a.nc"), save(totals[steps:], "b.nc")])
    assert_allclose(fields, rain[1:])
    assert_array_equal(fields.time, rain.time[1:])
    assert_array_equal(open_fields(save(rain)), rain)
    assert_array_equal(open_fields(save(totals.assign_coords(longitude=np.arange(7) / 4), "c.nc")), totals)


@pytest.mark.parametrize(("name", "start"), [("tp", "00"), ("total_evaporation", "03")])
def test_running_totals_in_downloads_that_overlap(weather, save, name, start):
    """At 03:00, the step before lies in another day's total."""
    data = weather(12, longitude=np.arange(7) / 10, name=name, start=f"2020-01-01T{start}", step="6h")
    data[:] = ((data.time.dt.hour.values - 1) % 24 + 1)[:, None, None]
    with pytest.warns(UserWarning, match="running daily total"), pytest.warns(UserWarning, match="several"):
        fields = open_fields([save(data[:5], "a.nc"), save(data[4:], "b.nc")])
    assert_array_equal(fields.time, [t for t in data.time[1:].values if pd.Timestamp(t).hour != 3])
    assert_array_equal(fields, np.full(fields.shape, 6))


def test_files_whose_channels_differ_are_refused(weather, save):
    data = weather().expand_dims(channel=["u", "v"])
    with pytest.raises(FieldgenError, match="channels v, u"):
        open_fields([save(data, "a.nc"), save(data[::-1], "b.nc")])


def test_grib_variables_with_different_time_axes(save_grib):
    instants = [({"paramId": 167, "dataDate": 20200101, "dataTime": 100 * h}, PATTERN + h) for h in (5, 6, 7)]
    forecasts = [
        ({"paramId": 228, "dataDate": date, "dataTime": start, "step": step}, PATTERN * step)
        for date, start, step in [(20191231, 1800, 11), (20191231, 1800, 12), (20200101, 600, 1)]
    ]
    path = save_grib(instants + forecasts)
    fields = open_fields(path, ["t2m", "tp"])
    assert_array_equal(fields.time, pd.date_range("2020-01-01T05", periods=3, freq="h"))
    assert_allclose(fields[:, 0], [PATTERN[::-1] + hour for hour in (5, 6, 7)])
    assert_allclose(fields[:, 1], [PATTERN[::-1] * step for step in (11, 12, 1)])
    assert [file.name for file in path.parent.iterdir()] == ["data.grib"]


def test_grib_forecasts_that_overlap_are_all_kept(save_grib):
    keys = [(start, step) for start in (0, 6) for step in (0, 6)]
    path = save_grib(
        [({"paramId": 167, "dataTime": 100 * a, "step": b}, PATTERN + 10 * a + b) for a, b in keys]
    )
    fields = open_fields(path)
    assert_array_equal(fields.time.dt.hour, [0, 6, 6, 12])
    assert_allclose(fields[:, -1, 0], [0, 6, 60, 66])


def test_monthly_means_pair_up_whatever_their_hour(weather, save):
    rain = weather(name="tp", step="MS", start="2020-01-01T06")
    fields = open_fields([save(weather(step="MS"), "a.nc"), save(rain, "b.nc")], ["t2m", "tp"])
    assert_array_equal(fields[:, 0], fields[:, 1])
    assert fields.sizes["sample"] == 6


def test_channels_are_paired_by_time_and_a_static_one_is_repeated(weather, save):
    paths = [
        save(weather()[:5], "a.nc"),
        save(weather(name="msl")[2:], "b.nc"),
        save(weather(name="lsm").isel(time=0, drop=True), "c.nc"),
    ]
    with pytest.warns(UserWarning, match="3 times"):
        fields = open_fields(paths, ["lsm", "t2m", "msl"])
    assert_array_equal(fields[:, 1:], np.stack([weather()[2:5]] * 2, 1))
    assert_array_equal(fields[:, 0], [weather()[0]] * 3)


def test_members_fold_with_time_fastest(weather, save):
    members = xr.concat([weather(3), -weather(3)], pd.Index([7, 8], name="number")).transpose("time", ...)
    fields = open_fields(save(members))
    assert_array_equal(fields.member, [7, 7, 7, 8, 8, 8])
    assert_array_equal(fields.time.dt.hour, [0, 1, 2, 0, 1, 2])
    assert_array_equal(fields, np.concatenate([weather(3), -weather(3)]))


def test_360_day_calendar(weather, save):
    time = xr.date_range("2001-02-28", periods=6, calendar="360_day", use_cftime=True)
    fields = open_fields(save(weather().assign_coords(time=time)))
    assert_array_equal(fields.time.dt.day, [28, 29, 30, 1, 2, 3])


def test_as_fields_is_idempotent_and_keeps_longitudes(weather):
    data = weather(longitude=[200, 210, 220])
    for given in (data[:, ::-1].T, data.rename(time="t").expand_dims(run=1).stack(sample=("run", "t"))):
        fields = as_fields(given)
        assert_array_equal(fields, data)
        assert_array_equal(fields.x, [200, 210, 220])
        xr.testing.assert_identical(as_fields(fields), fields)


@pytest.mark.parametrize(
    "array", [np.ones(3), np.ones((1,) * 5), np.ones((0, 3, 3)), np.ones((3, 3), complex)]
)
def test_as_fields_refuses_what_is_not_fields(array):
    with pytest.raises(FieldgenError, match=r"shape|complex numbers"):
        as_fields(array)


def test_choices_list_their_options(weather, save):
    path = save(xr.merge([weather(), weather(name="msl")]))
    for variable in (None, "t2"):
        with pytest.raises(FieldgenError, match="t2m, msl"):
            open_fields(path, variable)
    with pytest.raises(FieldgenError, match="not on levels"):
        open_fields(path, "t2m", level=500)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[..., 1:], "shape"),
        (lambda data: data.assign_coords(latitude=data.latitude + 1), "other grid points"),
    ],
)
def test_files_that_disagree_are_refused(weather, save, change, message):
    with pytest.raises(FieldgenError, match=rf"b\.nc.*{message}.*a\.nc"):
        open_fields([save(weather(), "a.nc"), save(change(weather(start="2021-01-01")), "b.nc")])


def test_labels_are_in_memory_though_the_fields_are_lazy(weather, save):
    fields = open_fields([save(weather(), "a.nc"), save(weather().rename("skt"), "b.nc")], ["t2m", "skt"])
    assert fields.chunks
    assert not any(label.chunks for label in fields.coords.values())


def test_files_in_other_units_are_converted_if_they_can_be(weather, save):
    first, later = save(weather(), "a.nc"), weather(start="2021-01-01")
    joined = open_fields([first, save((later - 273.15).assign_attrs(units="degC"), "b.nc")])
    assert_allclose(joined[-len(later) :], later, atol=1e-4)
    with pytest.raises(FieldgenError, match=r"c\.nc are in units of m, which cannot be converted to K"):
        open_fields([first, save(later.assign_attrs(units="m"), "c.nc")])


@pytest.mark.parametrize("kind", ["classic", "hdf5", "npy", "grib", "zip", "text", "pickle", "missing"])
def test_an_unreadable_file_is_named(weather, save, save_grib, tmp_path, kind):
    path = tmp_path / "data.npy"
    if kind in ("classic", "hdf5"):
        path = save(weather(40), format="NETCDF3_CLASSIC" if kind == "classic" else "NETCDF4")
    elif kind in ("npy", "pickle"):
        np.save(path, np.ones((9, 9, 9), object if kind == "pickle" else float))
    elif kind == "grib":
        path = save_grib([({"dataTime": 100 * hour}, PATTERN) for hour in range(3)])
    elif kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(save(weather()), "a.nc")
    elif kind == "text":
        path.write_text("<html>Service unavailable</html>")
    if kind not in ("missing", "pickle"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(FieldgenError, match=path.name):
        open_fields(path)


def test_importing_datasets_loads_no_torch():
    code = "import sys, fieldgen.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_variables_that_share_their_channels_labels_lose_none(tmp_path):
    values = np.arange(96.0).reshape(2, 2, 2, 3, 4)
    variables = {
        name: (("sample", "channel", "y", "x"), each) for name, each in zip("ab", values, strict=True)
    }
    xr.Dataset(variables, {"channel": ["red", "blue"]}).to_netcdf(tmp_path / "two.nc")
    fields = open_fields(tmp_path / "two.nc", ["a", "b"])
    assert fields["channel"].values.tolist() == ["a_red", "a_blue", "b_red", "b_blue"]
    assert_array_equal(fields, np.concatenate(values, 1))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("root", [{}, {"crs": 0}])
def test_a_zarr_stores_groups_are_read_unless_they_could_run_code(tmp_path, root):
    store = tmp_path / "nested.zarr"
    xr.Dataset(root).to_zarr(store, zarr_format=2)
    xr.Dataset({"ink": (("sample", "y", "x"), [PATTERN])}).to_zarr(store, group="run", zarr_format=2)
    assert_array_equal(open_fields(store), [PATTERN])
    file = store / "run/ink/.zarray"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(FieldgenError, match="could run any code"):
        open_fields(store)


def test_colour_pictures_do_not_clip_deep_grey_ones(tmp_path):
    Image.fromarray(np.full((3, 4), 4000, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGB", (4, 3)).save(tmp_path / "colour.png")
    with pytest.raises(FieldgenError, match="separate folders"):
        open_fields(tmp_path)


@pytest.mark.parametrize(("stated", "wraps"), [("true", True), ("false", False), (1, True), (0, False)])
def test_the_attribute_periodic_may_be_text(cli, tmp_path, stated, wraps):
    fields = xr.DataArray(np.random.default_rng(0).random((40, 8, 8)), dims=("sample", "y", "x"), name="ink")
    fields.assign_attrs(periodic=stated).to_netcdf(tmp_path / "ink.nc")
    assert re.search(rf"periodic +{'yes' if wraps else 'no'}", cli("info", tmp_path / "ink.nc")[1])
    assert cli("build", "files", tmp_path / "ink.nc", "--out", tmp_path / "ink.zarr")[0] == 0
    assert open_family(tmp_path / "ink.zarr").periodic == wraps
