"""The reader and the metrics agree on what each axis is, and on the kind and spacing of the grid."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen.evaluation import energy_spectrum, w2
from fieldgen.fields import as_fields, edges_repeat, edges_wrap, grid_kind, spacing_km

DEGREE = 111.195
ROWS, COLUMNS = np.arange(8.0), np.arange(12.0)
DAYS = pd.date_range("2001-01-01", periods=3)


def noise(**sizes):
    return xr.DataArray(np.random.default_rng(0).normal(size=tuple(sizes.values())), dims=tuple(sizes))


def gridded(y="y", x="x", /, attrs=None, **coords):
    return noise(time=3, **{y: 8, x: 12}).assign_coords(coords).assign_attrs(attrs or {})


def sheared(rows):
    """Rows a tenth of a degree apart near the equator, each a little further east."""
    latitude, longitude = np.meshgrid(rows / 10, COLUMNS / 5, indexing="ij")
    return {"nav_lat": (("j", "i"), latitude), "nav_lon": (("j", "i"), longitude + latitude / 100)}


METRES = {"units": "m"}
GRIDS = {
    "rotated": (gridded("rlat", "rlon", rlat=ROWS - 3.5, rlon=COLUMNS / 2), "region", (DEGREE, DEGREE / 2)),
    "projected": (
        gridded(attrs={"grid_mapping": "crs"}, y=("y", -2e3 * ROWS, METRES), x=("x", 3e3 * COLUMNS, METRES)),
        "region",
        (2, 3),
    ),
    "curvilinear": (gridded("j", "i", **sheared(ROWS[::-1])), "region", (DEGREE / 10, DEGREE / 5)),
    "latitude by another name": (
        gridded("a", "b", lat=("a", 63.5 - ROWS), lon=("b", COLUMNS)),
        "region",
        (DEGREE, DEGREE / 2),
    ),
    "globe": (gridded("lat", "lon", lat=ROWS - 3.5, lon=30 * COLUMNS), "globe", (DEGREE, 30 * DEGREE)),
    "said to be periodic": (gridded(attrs={"periodic": 1}), "periodic", None),
    "said not to be": (gridded(attrs={"periodic": 0}), "region", None),
    "bare": (gridded(), "unstated", None),
}


@pytest.mark.parametrize("name", GRIDS)
def test_kind_and_spacing_survive_reading_and_reach_the_spectrum(name):
    array, kind, spacing = GRIDS[name]
    for form in (array, as_fields(array), as_fields(as_fields(array))):
        assert grid_kind(form) == kind
        assert spacing_km(form) == (spacing and pytest.approx(spacing, rel=1e-3))
        spectrum = energy_spectrum(form)
        assert spectrum.attrs["transform"] == {"region": "DCT-II", "globe": "zonal FFT"}.get(kind, "FFT")
        if spacing:
            side = 12 * spacing[1] if kind == "globe" else min(8 * spacing[0], 12 * spacing[1])
            assert spectrum["wavelength"][1] == pytest.approx(side, rel=1e-3)
        assert w2(form, array) == 0


def test_a_curvilinear_grid_is_turned_to_face_north():
    array = GRIDS["curvilinear"][0]
    for stored in (array, array.transpose("time", "i", "j"), array[:, ::-1, ::-1]):
        assert_array_equal(as_fields(stored), array[:, ::-1])


def test_a_repeated_meridian_counts_once():
    globe = GRIDS["globe"][0]
    cyclic = xr.concat([globe, globe[..., :1].assign_coords(lon=[360.0])], "lon")
    xr.testing.assert_identical(energy_spectrum(cyclic), energy_spectrum(globe))
    assert w2(cyclic.values, cyclic) == 0


@pytest.mark.parametrize(
    ("leading", "shape"),
    [
        ({"member_id": 3, "time": 5}, (15,)),
        ({"Time": 5, "realization": 3}, (15,)),
        ({"time": 5, "variable": 2}, (5, 2)),
        ({"component": 2, "snapshot": 5}, (5, 2)),
        ({"anything": 5}, (5,)),
    ],
)
def test_sampling_and_scoring_count_the_same_fields(leading, shape):
    array = noise(**leading, y=8, x=12)
    assert as_fields(array).shape == (*shape, 8, 12)
    assert_array_equal(w2(array, as_fields(array).values), np.zeros(shape[1:]))


@pytest.mark.parametrize("axis", ["bottom_top", "deptht", "height", "s_rho", "category"])
def test_levels_and_unknown_axes_are_never_folded(axis):
    array = noise(time=4, **{axis: 3}, y=8, x=12)
    with pytest.raises(FieldgenError, match="Select"):
        as_fields(array)
    assert w2(array, array).sizes == {axis: 3}


def test_height_is_y_in_a_vertical_slice():
    array = noise(time=3, zC=8, yC=1, xC=12)
    assert_array_equal(as_fields(array), array[:, :, 0])
    assert_array_equal(as_fields(noise(t=3, y=12, z=8)), noise(t=3, y=12, z=8).transpose("t", "z", "y"))


@pytest.mark.parametrize("lead", [("step", [24, 36], {"units": "hours"}), pd.to_timedelta(["24h", "36h"])])
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_forecast_is_dated_by_its_valid_time(lead, calendar):
    starts = xr.date_range("2001-01-01", periods=3, calendar=calendar)
    time = as_fields(noise(time=3, step=2, y=8, x=12).assign_coords(time=starts, step=lead))["time"]
    assert_array_equal(24 * time.dt.day + time.dt.hour, [48, 60, 72, 84, 96, 108])


def test_dates_beside_a_counter_date_the_fields():
    array = noise(time_counter=3, y=8, x=12).assign_coords(time_centered=("time_counter", DAYS))
    assert_array_equal(as_fields(array)["time"], DAYS)


@pytest.mark.parametrize("width", [1, 4])
def test_edges_wrap(width):
    fields = gaussian_filter(noise(n=4, y=32, x=48).values, (0, width, width), mode="wrap")
    assert edges_wrap(fields) == (True, True)
    assert edges_wrap(fields[:, :20]) == (False, True)
    assert edges_wrap(fields[..., :30]) == (True, False)
    assert edges_wrap(np.where(np.arange(48) < 3, np.nan, fields)) == (True, False)
    in_metres = xr.DataArray(
        fields, {dim: (dim, np.arange(n), METRES) for dim, n in {"y": 32, "x": 48}.items()}, ("n", "y", "x")
    )
    assert energy_spectrum(in_metres).attrs["transform"] == "FFT"
    assert energy_spectrum(in_metres[:, :20]).attrs["transform"] == "DCT-II"


def test_both_ends_of_a_period_are_noticed():
    fields = noise(n=2, y=8, x=12).values
    assert edges_repeat(np.pad(fields, ((0, 0), (0, 0), (0, 1)), "wrap")) == (False, True)
    assert edges_repeat(np.pad(fields, ((0, 0), (1, 1), (1, 1)))) == (False, False)
    with pytest.warns(UserWarning, match="repeats the first"):
        energy_spectrum(np.pad(fields, ((0, 0), (0, 1), (0, 1)), "wrap"))
