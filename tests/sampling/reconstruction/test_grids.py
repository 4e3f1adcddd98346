"""Observations land in the right place on any grid, and in whatever order it is stored."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

ROTATED = {"grid_mapping_name": "rotated_latitude_longitude"}
ROTATED |= {"grid_north_pole_latitude": 42.0, "grid_north_pole_longitude": -171.0}
GRIDS = {
    "lambert": (pyproj.CRS("+proj=lcc +lat_0=48 +lon_0=9 +lat_1=45 +lat_2=50"), 0, 0, 2e4, "m"),
    "utm": (pyproj.CRS("EPSG:32632"), 5.316e6, 5e5, 2e4, "m"),
    "rotated": (pyproj.CRS.from_cf(ROTATED), 0, 0, 0.18, "degrees"),
}


def on_grid(values, name, with_degrees=False):
    """Fields around 48°N 9°E, stored north first, and the latitude and longitude of their cells."""
    crs, north, east, step, units = GRIDS[name]
    names = (
        ("grid_latitude", "grid_longitude")
        if name == "rotated"
        else ("projection_y_coordinate", "projection_x_coordinate")
    )
    y, x = north + step * (5.5 - np.arange(12)), east + step * (np.arange(16) - 7.5)
    coords = {
        dim: (dim, axis, {"units": units, "standard_name": standard})
        for dim, axis, standard in zip("yx", (y, x), names, strict=True)
    }
    longitude, latitude = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*np.meshgrid(x, y))
    if with_degrees:
        coords |= {"lat": (("y", "x"), latitude), "lon": (("y", "x"), longitude)}
    else:
        coords["crs"] = ((), 0, crs.to_cf())
    return xr.DataArray(values, coords, ("time", "y", "x"), "t2m"), latitude, longitude


@pytest.mark.parametrize(
    ("name", "with_degrees"), [("lambert", False), ("lambert", True), ("utm", False), ("rotated", False)]
)
def test_degrees_are_placed_on_a_projected_grid(krige, skewed_fields, name, with_degrees):
    context, latitude, longitude = on_grid(np.log(skewed_fields(8)), name, with_degrees)
    cells = ([1, 9], [3, 14])
    stations = pd.DataFrame({"lat": latitude[cells], "lon": longitude[cells], "value": [-1, 1], "error": 0})
    members = krige(stations, context)
    np.testing.assert_allclose(members.values[0][:, *cells], [[-1, 1]] * 2, atol=0.01)
    xr.testing.assert_equal(members.y, context.y)

    coords = {"lat": 48 + 0.7 * np.arange(-2, 3), "lon": 9 + 1.1 * np.arange(-2, 3)}
    coarse = xr.DataArray(np.random.default_rng(0).uniform(-0.5, 0.5, (5, 5)), coords, ("lat", "lon"))
    with pytest.warns(UserWarning, match="partly outside.* 9 are used"):
        members = krige(coarse, context).values[0]
    for cell in coarse[1:4, 1:4].stack(cell=[...]):
        inside = (abs(latitude - cell.lat.item()) < 0.35) & (abs(longitude - cell.lon.item()) < 0.55)
        np.testing.assert_allclose(members[:, inside].mean(1), cell, atol=0.02)


def test_one_projection_may_be_in_other_units(krige, skewed_fields):
    fields = on_grid(np.log(skewed_fields(9)), "utm")[0]
    coarse = fields[8].coarsen(y=3, x=4).mean()
    in_km = {dim: (coarse[dim] / 1000).assign_attrs(coarse[dim].attrs, units="km") for dim in "yx"}
    members = krige(coarse.assign_coords({dim: one.variable for dim, one in in_km.items()}), fields[:8])
    assert abs(members.coarsen(y=3, x=4).mean().values - coarse.values).max() < 1e-3


@pytest.mark.parametrize("latitude", [np.linspace(90, -90, 19), np.linspace(-82.5, 82.5, 12)])
def test_coarse_rows_at_the_poles_are_used(krige, skewed_fields, latitude):
    values = np.log(skewed_fields(8, (len(latitude), 12)))
    context = xr.DataArray(values, {"lat": latitude, "lon": np.arange(0, 360.0, 30)}, ("time", "lat", "lon"))
    coords = {"lat": np.linspace(-90, 90, 7), "lon": np.arange(0, 360.0, 90)}
    coarse = xr.DataArray(np.linspace(-1, 1, 7)[:, None].repeat(4, 1), coords, ("lat", "lon"))
    members = krige(coarse, context)
    for side in (-1, 1):
        cap = members.isel(lat=side * latitude > 75)
        half = abs(latitude[1] - latitude[0]) / 2
        areas = np.sin(np.deg2rad((cap.lat + half).clip(max=90))) - np.sin(
            np.deg2rad((cap.lat - half).clip(-90))
        )
        np.testing.assert_allclose(cap.weighted(areas).mean(["lat", "lon"]), side, atol=1e-3)


@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.parametrize("order", [("latitude", "longitude"), ("longitude", "latitude")])
def test_a_bare_array_is_in_the_contexts_own_order(krige, weather, area_means, order, factor):
    fields, sides = weather.transpose("time", *order), dict.fromkeys(order, factor)
    coarse = fields[16:].coarsen(sides).mean()
    members = krige(coarse.values, fields[:16]).transpose(..., *order)
    assert abs(area_means(members, **sides).values - coarse.values[:, None]).max() < 1e-3


def test_a_bare_context_is_in_the_observations_own_order(krige, weather):
    members = krige(weather[16:], weather.values[:16], periodic=False)
    assert abs(members.values - weather.values[16:, None]).max() < 1e-3
