"""Results go back on the grid that the user gave, in memory and in files that other tools read."""

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen.datasets import open_fields
from fieldgen.fields import describe
from fieldgen.io.writing import write_fields

ROWS, COLUMNS = np.arange(6), np.arange(8)
POLE = {"grid_north_pole_latitude": 39.25, "grid_north_pole_longitude": -162.0}


def axis(dim, values, kind, standard_name, units):
    return {dim: (dim, values, {"axis": kind, "standard_name": standard_name, "units": units})}


def degrees(latitude, longitude):
    north = axis("lat", latitude, "Y", "latitude", "degrees_north")
    return north | axis("lon", longitude, "X", "longitude", "degrees_east")


GRIDS = {
    "north first": degrees((50 - 0.1 * ROWS).astype("f4"), (0.1 * COLUMNS - 0.3).astype("f4")),
    "0 to 360": degrees(75 - 30 * ROWS, 45 * COLUMNS),
    "cyclic": degrees(75 - 30 * ROWS, np.linspace(360, 0, 8)),
    "rolled": degrees(ROWS * 1.0, np.array([0.0, 1, 2, 3, 356, 357, 358, 359])),
    "rotated": axis("rlat", 0.5 * ROWS, "Y", "grid_latitude", "degrees")
    | axis("rlon", 0.5 * COLUMNS, "X", "grid_longitude", "degrees")
    | {"pole": ((), 0, {"grid_mapping_name": "rotated_latitude_longitude", **POLE})},
    "projected": axis("northing", 3e6 - 2e4 * ROWS, "Y", "projection_y_coordinate", "m")
    | axis("easting", 4e6 + 2e4 * COLUMNS, "X", "projection_x_coordinate", "m")
    | {"lambert": ((), 0, pyproj.CRS("EPSG:3034").to_cf())},
}


def context(grid):
    y, x, *mapping = GRIDS[grid]
    values = np.random.default_rng(0).normal(size=(3, 6, 8)).astype("f4")
    values[..., -1] = values[..., 0 if grid == "cyclic" else -1]
    attrs = {"units": "(0 - 1)"} | ({"grid_mapping": mapping[0]} if mapping else {})
    coords = GRIDS[grid] | {"time": pd.date_range("2001-01-01", periods=3)}
    return xr.DataArray(values, coords, ("time", y, x), "t", attrs)


def written(source, out, **selection):
    fields, about = describe(open_fields(source, **selection))
    write_fields(fields, out, about.file_axes)
    return out


def placed(name):
    with rasterio.open(name) as raster:
        return tuple(raster.bounds), raster.crs, raster.read(1).tolist()


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("x_first", [False, True])
def test_results_align_with_the_context(grid, x_first):
    given = context(grid)
    stored = given.transpose(*given.dims[:1], *given.dims[:0:-1]) if x_first else given
    fields, about = describe(stored)
    restored = about.axes.restore(fields)
    assert restored.dims == ("sample", *given.dims[1:])
    assert_array_equal(restored, given)
    xr.align(restored.drop_vars("time"), given.mean("time"), join="exact")
    assert_array_equal(about.axes.orient(stored.values), fields)


@pytest.mark.parametrize("grid", GRIDS)
def test_files_keep_the_axes_and_the_grid_mapping(grid, tmp_path):
    (given := context(grid)).to_netcdf(source := tmp_path / "context.nc")
    assert_array_equal(np.load(written(source, tmp_path / "out.npy")), given)
    for name in ("out.nc", "out.zarr"):
        out = xr.load_dataarray(written(source, tmp_path / name))
        assert_array_equal(out, given)
        assert set(out.coords) == set(given.coords)
        assert (out.attrs.get("grid_mapping"), out.units) == (given.attrs.get("grid_mapping"), "1")
        for dim in given.dims[1:]:
            assert_array_equal(out[dim], given[dim])
            assert out[dim].attrs == given[dim].attrs
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert file.dimensions["sample"].isunlimited()
        assert not any(item.dtype == np.int64 for item in file.variables.values())
    if grid != "rolled":
        assert placed(f"netcdf:{tmp_path / 'out.nc'}:t") == placed(f"netcdf:{source}:t")


@pytest.mark.parametrize("crs", ["EPSG:32632", "EPSG:2263"])
def test_gdal_places_the_output_where_it_places_a_geotiff(crs, tmp_path):
    transform = rasterio.Affine(500, 0, 480_000, 0, -500, 250_000)
    source = tmp_path / "context.tif"
    with rasterio.open(source, "w", "GTiff", 8, 6, 1, crs, transform, "float32") as raster:
        raster.write(context("projected").values[:1])
    ours, theirs = placed(f"netcdf:{written(source, tmp_path / 'out.nc')}:image"), placed(source)
    assert_allclose(ours[0], theirs[0])
    assert ours[1:] == theirs[1:]


@pytest.mark.parametrize(("west", "east", "longitudes"), [(-90, -45, [270, 315]), (-45, 45, [-45, 0, 45])])
def test_a_box_keeps_the_files_longitudes_unless_it_crosses_their_seam(west, east, longitudes, tmp_path):
    (given := context("0 to 360")).to_netcdf(source := tmp_path / "context.nc")
    out = xr.load_dataarray(written(source, tmp_path / "out.nc", box=(45, west, -15, east)))
    assert_array_equal(out["lon"], longitudes)
    assert_array_equal(out, given.sel(lat=[45, 15, -15], lon=np.mod(longitudes, 360)))


def test_channels_keep_their_names_and_come_back_in_order(tmp_path):
    given = context("north first")
    variables = {"u/v": given.assign_attrs(long_name="Ratio"), "t": given.assign_attrs(units="K")}
    fields, about = describe(xr.Dataset(variables))
    write_fields(fields.chunk(), tmp_path / "out.nc", about.file_axes)
    back = open_fields(tmp_path / "out.nc")
    assert_array_equal(back, fields)
    assert (list(back["channel"]), back["long_name"].values[0]) == (["u/v", "t"], "Ratio")


def test_a_bare_array_is_scored_in_the_order_of_the_file_beside_it(cli, tmp_path):
    (context("north first") + 5 * ROWS[:, None]).to_netcdf(source := tmp_path / "context.nc")
    scores = [
        cli("score", generated, source, "--scores", "w2", "--resamples", 0)[:2]
        for generated in (written(source, tmp_path / "out.npy"), source)
    ]
    assert scores[0] == scores[1]
    assert scores[0][0] == 0
