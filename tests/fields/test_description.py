"""`describe` tells the wrapping, the bounds and the place of whatever it is given."""

import math
import pickle

import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen.fields import describe


def smooth(count=8, side=16, width=1.5, seed=0):
    """Periodic Gaussian fields with unit spread."""
    noise = np.random.default_rng(seed).normal(size=(count, side, side + 4))
    fields = gaussian_filter(noise, (0, width, width), mode="wrap")
    return fields / fields.std()


def rain(**options):
    return 5 * np.maximum(smooth(**options) - 1, 0) ** 1.5


def variable(values, name=None, **attrs):
    return xr.DataArray(values, dims=("sample", "y", "x"), name=name, attrs=attrs)


def wraps(given, periodic=None):
    return describe(given, periodic)[1].grid.wraps


def test_two_small_periodic_fields_wrap_and_their_parts_do_not():
    for seed in range(10):
        assert wraps(smooth(2, seed=seed)) == (True, True)
        assert wraps(smooth(2, 32, seed=seed)[:, :16, :20]) == (False, False)


def test_patchy_rain_from_a_larger_field_is_a_region():
    for seed in range(20):
        assert wraps(rain(side=48, width=3, seed=seed)[:, :24, :24]) == (False, False)
    assert wraps(rain(count=32, side=32)) == (True, True)


def test_constant_edges_are_no_evidence():
    assert wraps(np.pad(smooth(), ((0, 0), (3, 3), (3, 3)))) == (False, False)
    assert wraps(np.stack([smooth(), np.ones_like(smooth())], 1)) == (True, True)


def test_waves_wrap():
    wave = np.sin(2 * np.pi * 3 * np.arange(32) / 32)
    assert wraps(np.tile(wave, (2, 24, 1))) == wraps(np.outer(wave, wave)) == (True, True)
    short = np.cos(np.pi / 2 * np.arange(32) + np.arange(3)[:, None, None])
    assert wraps(np.tile(short, (24, 1))) == (True, True)


def test_a_statement_outranks_the_attribute_and_that_the_edges():
    assert wraps(variable(smooth(), periodic=0)) == (False, False)
    assert wraps(variable(smooth(), periodic=0), True) == (True, True)
    assert [describe(smooth(), periodic)[1].grid.is_judged for periodic in (None, True)] == [True, False]


@pytest.mark.parametrize(
    ("values", "name", "attrs", "bounds"),
    [
        (0.5 + 0.1 * smooth(), "f", {"long_name": "Cloud fraction", "units": "1"}, (0, 1)),
        (0.5 + 0.1 * smooth(), "f", {"units": "(0 - 1)"}, (0, 1)),
        (50 + 10 * smooth(), "f", {"units": "percent"}, (0, 100)),
        (50 + 10 * smooth(), "f", {"units": "Per cent"}, (0, 100)),
        (10 * smooth(), "f", {"units": "%"}, (-math.inf, math.inf)),
        (6 + smooth(), "wind_speed", {}, (0, math.inf)),
        (np.exp(3 * smooth()), None, {}, (0, math.inf)),
        (1e9 + 10 * smooth(), None, {}, (-math.inf, math.inf)),
        ((350 + 30 * smooth()) % 360, "f", {"units": "degree"}, (0, 360)),
        (180 + 10 * smooth(), "wind_from_direction", {"units": "Degree true"}, (0, 360)),
    ],
)
def test_bounds_hold_alone_and_beside_another_variable(values, name, attrs, bounds):
    alone = variable(values, name, **attrs)
    both = xr.Dataset({name or "f": alone, "t": variable(280 + smooth(seed=1), units="K")})
    for given in (alone, both):
        channel = describe(given)[1].channels[0]
        assert (channel.least, channel.greatest) == bounds
        assert channel.period == (360 if bounds[1] == 360 else None)
        assert_allclose(channel.clip(values), values)


def test_rain_is_known_by_its_name_or_by_its_zeros():
    given = [rain(), variable(np.exp(smooth()), "pr"), np.exp(smooth()), variable(smooth(), "pr")]
    assert [describe(each)[1].channels[0].is_rain for each in given] == [True, True, False, False]


def test_orderings_and_copies():
    temperature = 280 + 5 * smooth()
    channels = [temperature, temperature - smooth(seed=1) ** 2, 280 + 5 * smooth(seed=2), temperature]
    about = describe(np.stack(channels, 1))[1]
    assert (about.orderings, about.copies) == (((1, 0), (1, 3)), ((3, 0),))


@pytest.mark.parametrize(
    ("values", "outlier"),
    [
        (smooth(), 1e4),
        (smooth(), 731.5),
        (0.01 * np.exp(smooth()), 9999),
        (280 + 5 * smooth(), -999),
        (rain(), 1e4),
        (rain(), -1),
    ],
)
@pytest.mark.parametrize("cells", [1, 9])
def test_an_outlier_is_refused_by_its_value(values, outlier, cells):
    values = values.copy()
    values[3, :cells, :cells] = outlier
    with pytest.raises(FieldgenError, match=f"outlier {outlier:g} is in {cells**2} cell"):
        describe(values)


def test_heavy_tails_and_filled_land_are_no_outliers():
    for seed in range(10):
        assert describe(np.exp(4 * smooth(width=0.1, seed=seed)))[1].channels[0].least == 0
    assert describe(np.where(np.arange(20) < 3, -9999, smooth()))[1].channels[0].least == -math.inf


def test_every_container_gives_the_same_fields():
    import torch

    values = smooth(3)
    for given in (torch.tensor(values), list(values), np.ma.array(values), values[..., None]):
        fields, about = describe(given)
        assert_array_equal(fields.squeeze(), values)
        assert pickle.loads(pickle.dumps(about)).grid.shape == (16, 20)


@pytest.mark.parametrize("with_positions", [False, True])
def test_degrees_are_placed_on_a_projection_in_its_own_units(with_positions):
    crs = pyproj.CRS("EPSG:32632")
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    y, x = 5300 - 5.0 * np.arange(16), 450 + 5.0 * np.arange(20)
    coords = {"y": ("y", y, {"units": "km"}), "x": ("x", x, {"units": "km"})}
    if with_positions:
        east, north = to_degrees(*np.meshgrid(1e3 * x, 1e3 * y))
        coords |= {"lat": (("y", "x"), north), "lon": (("y", "x"), east)}
    else:
        coords["utm"] = ((), 0, crs.to_cf())
    grid = describe(variable(smooth()).assign_coords(coords))[1].grid
    east, north = to_degrees([477_300, 440_000], [5_238_100, 5_290_000])
    assert_allclose(grid.place(north, east), [[5238.1, 5290], [477.3, 440]], atol=0.02)


@pytest.mark.parametrize("marks", [{"stagger": ""}, {"GRIB_uvRelativeToGrid": 1}])
def test_winds_along_a_projected_grid_are_not_called_eastward(marks):
    crs = pyproj.CRS("EPSG:3034").to_cf()
    coords = {dim: (dim, 1e4 * np.arange(size), {"units": "m"}) for dim, size in {"y": 16, "x": 20}.items()}
    wind = variable(smooth(), "u10", units="m s-1", standard_name="eastward_wind", **marks)
    with pytest.warns(UserWarning, match="along the grid"):
        fields, _ = describe(wind.assign_coords(coords | {"crs": ((), 0, crs)}))
    assert fields.attrs["standard_name"] == "x_wind"
    on_sphere = wind.rename(y="lat", x="lon").assign_coords(lat=np.arange(16.0), lon=np.arange(20.0))
    assert describe(on_sphere)[0].attrs["standard_name"] == "eastward_wind"
