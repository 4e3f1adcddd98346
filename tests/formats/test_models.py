"""NetCDF as regional, ocean and forecast models write it."""

import json

import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen.datasets import build_files, open_family, open_fields
from fieldgen.evaluation import energy_spectrum, melr
from fieldgen.fields import grid_kind, spacing_km

DEGREE = 111.195
DAYS = pd.date_range("2001-01-01", periods=8)
pytestmark = pytest.mark.filterwarnings("ignore:There is only one")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def cordex(values):
    """A rotated grid with no latitude, whose origin is at 50.75°N 18°E."""
    points = 0.11 * (np.arange(32) - 16)
    pole = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}
    return xr.Dataset(
        {
            "tas": (("time", "rlat", "rlon"), values, {"grid_mapping": "rotated_pole", "units": "K"}),
            "rotated_pole": ((), b"", {"grid_mapping_name": "rotated_latitude_longitude", **pole}),
            "time_bnds": (("time", "bnds"), np.zeros((8, 2))),
        },
        {"time": DAYS, "rlat": points, "rlon": points},
    )


def wrf(hours=4):
    times = pd.date_range("2001-01-01", periods=hours, freq="h").strftime("%Y-%m-%d_%H:%M:%S")
    mass, stag = ("Time", "south_north", "west_east"), ("Time", "south_north", "west_east_stag")
    rows, columns = np.indices((hours, 8, 17))[1:]
    north, east = 45 + 0.09 * rows + 0.001 * columns, 10 + 0.13 * columns
    levels = np.broadcast_to(np.array([290.0, 280, 270])[:, None, None], (hours, 3, 8, 16))
    data = xr.Dataset(
        {
            "Times": ("Time", np.array(times, "S19")),
            "T": (("Time", "bottom_top", *mass[1:]), levels, {"coordinates": "XLONG XLAT"}),
            "T2": (mass, noise(hours, 8, 16), {"coordinates": "XLONG XLAT"}),
            "U": (stag, noise(hours, 8, 17), {"coordinates": "XLONG_U XLAT_U"}),
            "ZNU": (("Time", "bottom_top"), np.zeros((hours, 3))),
            "XLAT": (mass, north[..., :16]),
            "XLONG": (mass, east[..., :16]),
            "XLAT_U": (stag, north),
            "XLONG_U": (stag, east - 0.065),
        }
    )
    return data.assign_attrs(DX=1e4, DY=1e4)


def wrf_on_a_cone(hours=4):
    """Cells of 10 km, on a Lambert projection. Each wind is the projection's own coordinate, in km."""
    cone = pyproj.Proj("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=45 +lon_0=10 +R=6370000")
    data = wrf(hours)[["Times"]]
    for wind, end, (rows, columns) in (("T2", "", (0, 0)), ("U", "_U", (0, 1)), ("V", "_V", (1, 0))):
        dims = ("Time", "south_north" + "_stag" * rows, "west_east" + "_stag" * columns)
        _, y, x = np.indices((hours, 8 + rows, 16 + columns))
        y, x = 10 * (y - rows / 2) + 200, 10 * (x - columns / 2) - 500
        values = {"T2": noise(hours, 8, 16), "U": x, "V": y}[wind]
        data[wind] = dims, values, {"coordinates": f"XLONG{end} XLAT{end}"}
        for name, degrees in zip(("XLONG", "XLAT"), cone(1e3 * x, 1e3 * y, inverse=True), strict=True):
            data[name + end] = dims, np.float32(degrees)
    return data.assign_attrs(MAP_PROJ=1, TRUELAT1=30.0, TRUELAT2=60.0, MOAD_CEN_LAT=45.0, STAND_LON=10.0)


def nemo():
    """A globe stored from the north. Its seam is at 70°E, where two columns repeat. Values are longitudes."""
    north, east = np.meshgrid(np.arange(60.0, -61, -5), 70 + 5 * np.arange(-1.0, 73), indexing="ij")
    north, east, dims = north + 0.1 * np.cos(np.deg2rad(east)), (east + 180) % 360 - 180, ("y", "x")
    return xr.Dataset(
        {
            "tos": (("time_counter", *dims), np.broadcast_to(east, (8, *east.shape))),
            "bounds_lon": ((*dims, "nvertex"), np.zeros((*east.shape, 4))),
        },
        {"nav_lat": (dims, north), "nav_lon": (dims, east), "time_centered": ("time_counter", DAYS)},
    )


def test_blur_is_not_hidden_by_the_edges_of_a_rotated_grid(netcdf, cli):
    true = noise(8, 32, 32) + 5 * np.arange(32)[:, None]
    blurred = gaussian_filter(true, (0, 1, 1))
    paths = netcdf(cordex(blurred), "blurred.nc"), netcdf(cordex(true), "true.nc")
    right = melr(blurred, true, periodic=False)
    assert right > 5 * melr(blurred, true, periodic=True)
    assert melr(*map(open_fields, paths)) == pytest.approx(right, rel=1e-3)
    assert melr(*(xr.load_dataset(path)["tas"] for path in paths)) == pytest.approx(right, rel=1e-3)
    _, printed, _ = cli("score", *paths, "--scores", "melr", "--resamples", 0, "--json")
    assert pytest.approx(right, rel=1e-3) in numbers_in(json.loads(printed))
    assert energy_spectrum(open_fields(paths[1]))["wavelength"][1] == pytest.approx(391.4, rel=1e-3)


def numbers_in(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [number for item in tree for number in numbers_in(item)] if isinstance(tree, list) else [tree]


def test_a_box_is_cut_by_the_projection(netcdf):
    path = netcdf(cordex(noise(8, 32, 32)))
    fields = open_fields(path, box=(51, 17.6, 50.5, 18.4))
    assert_allclose(fields["y"], 0.11 * np.arange(-2, 3))
    assert_allclose(fields["x"], 0.11 * np.arange(-2, 3))
    with pytest.raises(FieldgenError, match="not covered"):
        open_fields(path, box=(1, -1, -1, 1))


def test_wrf(netcdf):
    path = netcdf(wrf())
    with pytest.raises(FieldgenError, match=r"from: T, T2, U\."):
        open_fields(path)
    with pytest.raises(FieldgenError, match="--level from: 0, 1, 2"):
        open_fields(path, "T")
    fields = open_fields(path, "T", level=0)
    assert_array_equal(fields, np.full((4, 8, 16), 290))
    assert_array_equal(fields["time"].dt.hour, range(4))
    assert (grid_kind(fields), spacing_km(fields)) == ("region", (10, 10))
    assert open_fields(path, "U")["longitude"][0, 0] == pytest.approx(9.935)
    assert open_fields(path, "T2", box=(45.4, 10.2, 45.15, 10.7)).shape == (4, 3, 4)


def test_wrf_has_its_projection_unless_the_positions_deny_it(netcdf):
    fields = open_fields(netcdf(wrf_on_a_cone()), "U")
    assert fields["crs"].attrs["grid_mapping_name"] == "lambert_conformal_conic"
    assert_allclose(fields["x"] / 1e3, fields[0, 0], atol=0.01)
    assert "crs" not in open_fields(netcdf(wrf_on_a_cone().assign_attrs(STAND_LON=40.0), "b.nc"), "U").coords


def test_staggered_winds_are_channels_at_the_centres(netcdf):
    path = netcdf(wrf_on_a_cone())
    with pytest.warns(UserWarning, match="is staggered"):
        fields = open_fields(path, ["U", "V", "T2"])
    assert_allclose(fields[0, :2], np.meshgrid(fields["x"] / 1e3, fields["y"] / 1e3), atol=0.01)
    assert_array_equal(fields["latitude"], open_fields(path, "T2")["latitude"])
    assert_array_equal(fields["time"].dt.hour, range(4))


def test_a_build_cuts_a_box_and_keeps_its_place_when_resampled(netcdf, cli, tmp_path):
    """The box lies across the date line, and each value is its own longitude."""
    data = nemo().isel(time_counter=[0] * 40).drop_vars("time_centered")
    data["tos"] = data["tos"] % 360
    flags = "--box", 16, 160, -11, -165, "--size", "3x4", "--out", tmp_path / "f.zarr"
    status, _, errors = cli("build", "files", netcdf(data), *flags)
    assert status == 0, errors
    fields = open_family(tmp_path / "f.zarr").tasks[0].fields
    assert_allclose(fields[0, 0], [162.5, 172.5, 182.5, 192.5])
    assert_allclose(fields["longitude"] % 360, fields[0], atol=0.01)
    assert_allclose(fields["latitude"][:, 0], [-7.5, 2.5, 12.5], atol=0.12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "data", "suffix"),
    [
        ("tas", cordex(noise(8, 32, 32)), ".nc"),
        ("T2", wrf_on_a_cone(8), ".nc"),
        ("tos", nemo().assign(tos=(("time_counter", "y", "x"), noise(8, 25, 74))), ".zarr"),
    ],
    ids=["rotated", "projected", "curvilinear"],
)
def test_samples_keep_their_grid_and_are_scored_on_it(netcdf, cli, tmp_path, name, data, suffix):
    path, out = netcdf(data), tmp_path / f"samples{suffix}"
    status, _, errors = cli(
        "sample", "--context", path, "--variable", name, "-n", 2, "--steps", 2, "--out", out
    )
    assert status == 0, errors
    samples, context = open_fields(out), open_fields(path, name)
    ours, theirs = (f.isel(sample=0, drop=True).coords.to_dataset() for f in (samples, context))
    xr.testing.assert_equal(ours, theirs)
    for label in theirs.coords:  # The file may gain attributes that CF asks for.
        np.testing.assert_equal(
            {key: ours[label].attrs[key] for key in theirs[label].attrs}, theirs[label].attrs
        )
    assert (grid_kind(samples), spacing_km(samples)) == ("region", spacing_km(context))
    status, printed, _ = cli("score", out, path, "--variable", name, "--scores", "melr", "--resamples", 0)
    assert (status, "not periodic; DCT" in printed) == (0, True)


def test_wrf_regions_are_split_by_days(netcdf, tmp_path):
    spec = {"regions": {"west": (45.6, 10, 45.1, 10.8)}}
    out = build_files(netcdf(wrf(24 * 12)), tmp_path / "f.zarr", variable="T2", spec=spec, progress=False)
    task = open_family(out)["west"]
    assert (grid_kind(task.fields), spacing_km(task.fields), task.fields.shape[1:]) == (
        "region",
        (10, 10),
        (5, 7),
    )
    assert np.abs(task.pool["time"].values[:, None] - task.reference["time"].values).min() >= pd.Timedelta(
        "2D"
    )


def test_a_box_across_the_seam_of_an_ocean_grid(netcdf):
    path = netcdf(nemo())
    fields = open_fields(path, box=(11, 55, -11, 85))
    assert fields.name == "tos"
    assert_array_equal(fields[0, 0], np.arange(55, 86, 5))
    assert_allclose(fields["latitude"][:, 0], np.arange(-10, 11, 5), atol=0.1)
    assert_array_equal(fields["time"], DAYS)
    assert_allclose(np.diff(fields["x"]), 5 * DEGREE, rtol=0.01)


def test_a_part_of_a_curvilinear_grid_has_its_own_spacing(netcdf):
    path = netcdf(nemo())
    right = pytest.approx((5 * DEGREE, 5 * DEGREE * np.cos(np.deg2rad(55))), rel=0.01)
    assert spacing_km(open_fields(path, box=(61, 0, 49, 30))) == right
    assert spacing_km(open_fields(path)[:, -3:]) == right


def test_latitude_under_another_name(netcdf):
    north = np.arange(50.0, 42, -1)
    values = np.broadcast_to(north[:, None], (8, 8, 10))
    data = {"sst": (("time", "latitude", "longitude"), values), "lat": ("latitude", north)}
    fields = open_fields(netcdf(xr.Dataset(data | {"lon": ("longitude", np.arange(10.0))}, {"time": DAYS})))
    assert_array_equal(fields[0, :, 0], north[::-1])
    assert energy_spectrum(fields)["wavelength"][1] == pytest.approx(765.4, rel=1e-3)


def test_a_latitude_that_is_named_and_missing_still_makes_a_region(netcdf):
    data = xr.Dataset({"u": (("gridx_6", "gridy_6"), noise(5, 7), {"coordinates": "gridlat_6 gridlon_6"})})
    assert grid_kind(open_fields(netcdf(data))) == "region"


@pytest.mark.parametrize("calendar", ["standard", "360", "noleap"])
def test_months_since_builds_a_store_that_opens(netcdf, tmp_path, calendar):
    time = ("T", np.arange(48) + 0.5, {"units": "months since 1960-01-01", "calendar": calendar})
    coords = {"T": time, "lat": np.arange(8.0), "lon": np.arange(8.0)}
    path = netcdf(xr.Dataset({"v": (tuple(coords), noise(48, 8, 8))}, coords))
    assert open_fields(path)["time"].dt.strftime("%Y-%m").values[[0, -1]].tolist() == ["1960-01", "1963-12"]
    (task,) = open_family(build_files(path, tmp_path / "f.zarr", tile=8, progress=False)).tasks
    assert task.fields["time"].dt.year[0] == 1960


def test_a_forecast_has_valid_times(netcdf):
    coords = {"time": DAYS[:2], "prediction_timedelta": pd.to_timedelta([1, 2], "D")}
    coords |= {"latitude": np.arange(8.0), "longitude": np.arange(10.0)}
    fields = open_fields(netcdf(xr.Dataset({"u": (tuple(coords), noise(2, 2, 8, 10))}, coords)))
    assert_array_equal(fields["time"].dt.day, [2, 3, 3, 4])


def test_a_repeated_meridian_is_one_globe_to_the_reader_and_the_scores(netcdf):
    coords = {"time": DAYS, "lat": np.arange(-40.0, 41, 10), "lon": np.arange(0.0, 361, 10)}
    globe = xr.DataArray(noise(8, 9, 36)[..., np.arange(37) % 36], coords, tuple(coords), "v")
    spectrum = energy_spectrum(globe)
    assert spectrum.attrs["transform"] == "zonal FFT"
    assert_allclose(spectrum, energy_spectrum(open_fields(netcdf(globe))))


def test_a_vertical_slice_is_upright(netcdf):
    values = noise(3, 8, 1, 12)
    coords = {"time": [0.0, 1, 2], "zC": np.arange(8.0), "yC": [0.5], "xC": np.arange(12.0)}
    assert_array_equal(
        open_fields(netcdf(xr.Dataset({"b": (tuple(coords), values)}, coords))), values[:, :, 0]
    )


def test_a_stretched_slice_is_read_and_has_no_spectrum(hdf5):
    scales = {"t": np.arange(4.0), "x": np.arange(32.0), "z": -np.cos(np.pi * np.arange(16) / 15)}
    path = hdf5("dedalus.h5", {"tasks/b": noise(4, 32, 16)} | {f"scales/{k}": v for k, v in scales.items()})
    with h5py.File(path, "a") as file:
        for dim, name in zip(file["tasks/b"].dims, scales, strict=True):
            file[f"scales/{name}"].make_scale(name)
            dim.label = name
            dim.attach_scale(file[f"scales/{name}"])
    fields = open_fields(path)
    assert_array_equal(fields, noise(4, 32, 16).swapaxes(1, 2))
    with pytest.raises(FieldgenError, match="even"):
        energy_spectrum(fields)


def test_both_ends_of_a_period_count_once(netcdf):
    points = np.linspace(0, 2 * np.pi, 33)
    waves = np.broadcast_to(np.cos(8 * points + np.arange(3)[:, None, None]), (3, 33, 33))
    path = netcdf(xr.Dataset({"w": (("time", "y", "x"), waves)}, {"y": points, "x": points}))
    with pytest.warns(UserWarning, match="both ends"):
        fields = open_fields(path)
    spectrum = energy_spectrum(fields)
    assert fields.shape == (3, 32, 32)
    assert spectrum[8] / spectrum.sum() == pytest.approx(1)


def test_files_in_equal_units_are_joined(netcdf):
    paths = [
        netcdf(
            xr.Dataset({"u": (("time", "y", "x"), noise(4, 5, 7), {"units": units})}, {"time": days}), name
        )
        for name, units, days in [("a.nc", "m s-1", DAYS[:4]), ("b.nc", "m/s", DAYS[4:])]
    ]
    assert open_fields(paths).shape == (8, 5, 7)


def test_the_links_of_a_mesh_are_no_fields(netcdf):
    mesh = xr.Dataset({"ele": (("nele", "corner"), np.ones((40, 3), int)), "depth": ("node", np.ones(30))})
    mesh["grid_corner_lat"] = ("node", "grid_corners"), np.ones((30, 6))
    with pytest.raises(FieldgenError, match="unstructured"):
        open_fields(netcdf(mesh))


def test_snapshots_of_one_run(tmp_path):
    for step in range(8):
        np.save(tmp_path / f"uv{step}.npy", noise(2, 5, 7))
        np.save(tmp_path / f"w{step}.npy", noise(5, 7))
    with pytest.raises(FieldgenError, match="--axes channel,y,x"):
        open_fields(tmp_path / "uv*")
    assert open_fields(tmp_path / "uv*", axes="channel,y,x").shape == (8, 2, 5, 7)
    with pytest.raises(FieldgenError, match="--task-by folder"):
        build_files(tmp_path / "w*", tmp_path / "f.zarr")
