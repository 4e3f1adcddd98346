"""Satellite, radar and GeoTIFF files, and the codes that stand for missing values."""

import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import open_fields
from fieldgen.evaluation import compare, w2
from fieldgen.fields import as_fields, grid_kind, spacing_km

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:rioxarray")
HALF = np.where(np.arange(10) < 5, 10, np.nan) * np.ones((1, 8, 1))


@pytest.fixture
def coded(tmp_path):
    """Write a map whose western half holds one stored number and whose eastern half another."""

    def write(dtype, west, east, name="coded.nc", **attrs):
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            for dim, size in {"lat": 8, "lon": 10}.items():
                file.createDimension(dim, size)
                file.createVariable(dim, "f8", dim)[:] = np.arange(size)
            variable = file.createVariable("v", dtype, ("lat", "lon"), fill_value=attrs.pop("fill", None))
            variable.set_auto_maskandscale(False)
            variable[:] = np.where(np.isnan(HALF[0]), east, west)
            variable.setncatts(attrs)
        return tmp_path / name

    return write


CODES = {
    "outside the range": ("f4", 10, -9999, {"valid_range": np.float32([0, 100])}),
    "outside a packed range": ("i2", 100, 32766, {"valid_max": np.int16(999), "scale_factor": 0.1}),
    "a range in physical units": ("i2", -500, 32766, {"valid_range": [0.0, 50], "add_offset": 510.0}),
    "flag": ("u1", 20, 254, {"flag_values": np.uint8([253, 254]), "scale_factor": 0.5}),
    "never written": ("i2", 100, -32767, {"scale_factor": 0.1}),
    "of another type": ("f4", 10, -999.9, {"missing_value": np.float64(-999.9)}),
    "text": ("f4", 10, -99, {"missing_value": "-99."}),
    "unsigned": ("i1", -56, -1, {"_Unsigned": "true", "fill": -1, "scale_factor": 0.05}),
}


@pytest.mark.parametrize("kind", CODES)
def test_codes_are_missing_whoever_opens_the_file(coded, kind):
    dtype, west, east, attrs = CODES[kind]
    path = coded(dtype, west, east, **attrs)
    assert_allclose(open_fields(path), HALF, rtol=1e-6)
    assert_allclose(as_fields(xr.open_dataset(path)["v"]), HALF, rtol=1e-6)


def test_scores_leave_out_the_codes_that_xarray_keeps(coded):
    paths = [coded("f4", value, -9999, f"{value}.nc", valid_min=np.float32(0)) for value in (10, 12)]
    generated, reference = (xr.open_dataset(path)["v"] for path in paths)
    assert w2(generated, reference) == w2(*map(open_fields, paths))
    assert_array_equal(as_fields(reference - 13)[0, 0], [-1] * 5 + [-10012] * 5)


def test_an_extreme_outside_the_range_is_kept(coded):
    with pytest.warns(UserWarning, match="do not look like codes"):
        assert open_fields(coded("f4", 10, 123.4, valid_max=np.float32(100))).values.max() > 123


def test_an_undeclared_code_is_masked_only_if_it_stands_apart(coded):
    with pytest.warns(UserWarning, match="-9999.*does not declare"):
        assert_array_equal(open_fields(coded("f4", 10, -9999)), HALF)
    assert open_fields(coded("f4", np.linspace(-998, 0, 10), -999, "depth.nc")).values.min() == -999


@pytest.mark.parametrize("library", ["netCDF4", "h5py"])
def test_a_group_with_longitude_first(tmp_path, library):
    """As IMERG is."""
    path, rain = tmp_path / "imerg.HDF5", np.float32(HALF.swapaxes(1, 2))
    axes = {"time": [1800], "lon": np.arange(10.0), "lat": np.arange(8.0)}
    since = {"units": "seconds since 2001-01-01 00:00:00 UTC"}
    if library == "netCDF4":
        data = xr.Dataset({"rain": (tuple(axes), rain)}, axes | {"time": ("time", [1800], since)})
        data.to_netcdf(path, group="Grid")
    else:
        with h5py.File(path, "w") as file:
            stored = file.create_dataset("Grid/rain", data=np.nan_to_num(rain, nan=-9999.9))
            stored.attrs["CodeMissingValue"] = np.bytes_("-9999.9")
            for dim, (name, values) in zip(stored.dims, axes.items(), strict=True):
                file.create_dataset(f"Grid/{name}", data=values).make_scale()
                dim.attach_scale(file[f"Grid/{name}"])
            file["Grid/time"].attrs.update(since)
    fields = open_fields(path, "rain")
    assert_array_equal(fields, HALF)
    assert (grid_kind(fields), fields["time"].dt.minute) == ("region", 30)


def test_a_geostationary_image(netcdf):
    """As GOES is: scan angles, packed, from the north, with a quality flag beside it."""
    view = {"perspective_point_height": 35786023.0, "longitude_of_projection_origin": -75.0}
    view |= {"grid_mapping_name": "geostationary", "sweep_angle_axis": "x", "semi_major_axis": 6378137.0}
    attrs = {"grid_mapping": "view", "ancillary_variables": "DQF", "coordinates": "t y x"}
    rows = np.broadcast_to(np.arange(8.0)[:, None], (8, 10))
    data = xr.Dataset(
        {"CMI": (("y", "x"), rows, attrs), "DQF": (("y", "x"), 0 * rows), "view": ((), 0, view)},
        {
            "y": ("y", np.arange(-4, 4, dtype="i2"), {"units": "rad", "scale_factor": -5.6e-5}),
            "x": ("x", np.arange(-5, 5, dtype="i2"), {"units": "rad", "scale_factor": 5.6e-5}),
            "t": ((), 60.0, {"units": "seconds since 2000-01-01 12:00:00"}),
        },
    )
    fields = open_fields(path := netcdf(data))
    assert_array_equal(fields[0, :, 0], np.arange(8)[::-1])
    assert (spacing_km(fields), fields["time"].dt.minute) == (pytest.approx((2.004, 2.004), rel=1e-3), 1)
    assert open_fields(path, box=(0.02, -75.04, -0.02, -74.96)).shape == (1, 3, 5)


def test_a_time_that_is_only_an_attribute(netcdf):
    def day(name, date):
        data = xr.Dataset({name: (("lat", "lon"), HALF[0])}, {"lat": range(8), "lon": range(10)})
        return netcdf(data.assign_attrs(time_coverage_start=f"{date}T00:00:00.000Z"), f"{name}{date}.nc")

    paths = [day("sst", "2001-01-02"), day("sst", "2001-01-01"), day("land", "1990-01-01")]
    assert_array_equal(open_fields(paths, ["sst", "land"])["time"].dt.day, [1, 2])


@pytest.fixture
def geotiff(tmp_path):
    rasterio = pytest.importorskip("rasterio")

    def write(values, crs="EPSG:4326", corner=(30, 10), step=0.5, slant=0, **options):
        transform = rasterio.Affine(step, slant, corner[0], slant, -step, corner[1])
        sizes = dict(zip(("count", "height", "width"), values.shape, strict=True))
        options |= {"dtype": values.dtype, "crs": crs, "transform": transform}
        with rasterio.open(tmp_path / "map.tif", "w", "GTiff", **sizes, **options) as file:
            file.write(values)
        return tmp_path / "map.tif"

    return write


@pytest.mark.filterwarnings("ignore:.*does not declare")
@pytest.mark.parametrize("nodata", [-9999, None])
def test_geotiff_nodata_and_box(geotiff, nodata):
    path = geotiff(np.nan_to_num(HALF, nan=-9999), nodata=nodata)
    assert_array_equal(open_fields(path), HALF)
    assert_array_equal(open_fields(path, box=(9.75, 30.25, 8.25, 31.75))["y"], [8.25, 8.75, 9.25, 9.75])


@pytest.mark.filterwarnings("ignore:.*unnamed bands")
@pytest.mark.parametrize(("bands", "dtype"), [(3, "uint16"), (6, "float32")])
def test_geotiff_bands_are_channels_and_upright(geotiff, bands, dtype):
    values = (1000 + np.arange(bands * 80).reshape(bands, 8, 10)).astype(dtype)
    fields = open_fields(geotiff(values, "EPSG:32633", (500_000, 5_000_000), 30))
    assert_array_equal(fields, values[None, :, ::-1])
    assert (grid_kind(fields), spacing_km(fields)) == ("region", pytest.approx((0.03, 0.03)))


def test_a_geotiff_stack_is_told_of_axes_or_dated(geotiff):
    import rasterio

    values = np.arange(6 * 80.0).reshape(6, 8, 10)
    path = geotiff(values, "EPSG:32633", (500_000, 5_000_000), 30)
    with pytest.warns(UserWarning, match="--axes time,y,x"):
        open_fields(path)
    assert_array_equal(open_fields(path, axes="time,y,x"), values[:, ::-1])
    for form in ("2020-01-0{}", "X2020.01.0{}", "2020010{}T00_t2m"):
        with rasterio.open(path, "r+") as file:
            file.descriptions = [form.format(day) for day in range(1, 7)]
        assert_array_equal(open_fields(path).time, np.arange("2020-01-01", "2020-01-07", dtype="M8[D]"))


def test_a_slanted_geotiff_keeps_its_place(geotiff):
    values = np.arange(80.0).reshape(1, 8, 10)
    fields = open_fields(geotiff(values, "EPSG:32633", (500_000, 0), 400, slant=300))
    assert_array_equal(fields, values[:, ::-1])
    assert (grid_kind(fields), spacing_km(fields)) == ("region", pytest.approx((0.5, 0.5), rel=0.01))
    assert fields["longitude"][-1, 0] == pytest.approx(15 + 0.35 / 111.3, abs=1e-5)


def test_the_geotiff_extra_is_named(geotiff, monkeypatch):
    monkeypatch.setitem(sys.modules, "rioxarray", None)
    with pytest.raises(FieldgenError, match="pip install rioxarray"):
        open_fields(geotiff(HALF))


@pytest.fixture
def odim(tmp_path):
    def write(quantity, kind="COMP"):
        stored = np.repeat(np.uint8([100, 0, 255, 255]), 2)[:, None] * np.ones(10, np.uint8)
        what = {
            "quantity": np.bytes_(quantity),
            "gain": 0.5,
            "offset": -32.0,
            "nodata": 255.0,
            "undetect": 0.0,
        }
        where = {"xscale": 2e3, "yscale": 1e3, "LL_lon": 10.0, "LL_lat": 55.0}
        groups = {
            "what": {"object": np.bytes_(kind), "date": np.bytes_("20010101"), "time": np.bytes_("120500")},
            "where": where | {"projdef": np.bytes_("+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84")},
            "dataset1/data1/what": what,
        }
        with h5py.File(tmp_path / "radar.h5", "w") as file:
            file["dataset1/data1/data"] = stored
            file["dataset1/data1/quality1/data"] = stored
            for name, attrs in groups.items():
                file.require_group(name).attrs.update(attrs)
        return tmp_path / "radar.h5"

    return write


@pytest.mark.parametrize(("quantity", "no_echo"), [("DBZH", -32), ("RATE", 0)])
def test_radar_is_calibrated_and_upright(odim, quantity, no_echo):
    fields = open_fields(path := odim(quantity))
    assert_array_equal(fields[0, :, 0], np.repeat([np.nan, np.nan, no_echo, 18], 2))
    assert (fields.name, spacing_km(fields), fields["time"].dt.minute) == (quantity, (1, 2), 5)
    assert open_fields(path, box=(55.036, 10, 55, 10.125)).shape == (1, 4, 4)


def test_a_polar_scan_is_refused(odim):
    with pytest.raises(FieldgenError, match="range and azimuth"):
        open_fields(odim("DBZH", "PVOL"))


def test_a_sound_file_is_not_called_damaged(tmp_path):
    np.savetxt(tmp_path / "table.csv", np.ones((4, 5)), delimiter=",")
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    (tmp_path / "modis.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(99))
    (tmp_path / "um.pp").write_bytes(2 * ((256).to_bytes(4) + bytes(256)))
    with h5py.File(tmp_path / "blosc.h5", "w") as file:
        stored = file.create_dataset(
            "u", (5, 7), "f4", chunks=(5, 7), compression=32999, allow_unknown_filter=True
        )
        stored.id.write_direct_chunk((0, 0), bytes(9))
    remedies = {
        "table.csv": "loadtxt",
        "objects.npy": "pickled",
        "modis.hdf": "HDF4",
        "um.pp": "Iris",
        "blosc.h5": "compression",
    }
    for name, remedy in remedies.items():
        with pytest.raises(FieldgenError, match=remedy) as refusal:
            open_fields(tmp_path / name).compute()
        assert "may be damaged" not in str(refusal.value)


def test_references_in_the_context_are_counted():
    generated, reference, context = np.random.default_rng(0).normal(size=(3, 12, 5, 7))
    reference[-1] = context[-1] = 0  # A dry day is no leak.

    def notes():
        result = compare(generated, reference, np.float32(context), scores=["w2"], baselines=[], resamples=0)
        return " ".join(result.notes)

    assert "in the context" not in notes()
    context[:3] = reference[4:7]
    assert "3 of the 12 reference fields are in the context" in notes()
