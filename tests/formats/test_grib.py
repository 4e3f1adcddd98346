"""GRIB as forecast centres write it. No field is lost, mixed with another or turned over."""

import gzip

import eccodes
import numpy as np
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import open_fields
from fieldgen.fields import grid_kind, spacing_km

FROM_NORTH = np.arange(45.0, 39, -1)[:, None] * np.ones(8)
DEGREES = {
    "Ni": 8,
    "Nj": 6,
    "latitudeOfFirstGridPointInDegrees": 45,
    "latitudeOfLastGridPointInDegrees": 40,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 7,
    "iDirectionIncrementInDegrees": 1,
    "jDirectionIncrementInDegrees": 1,
}
RAIN = {
    "productDefinitionTemplateNumber": 8,
    "parameterCategory": 1,
    "parameterNumber": 8,
    "typeOfFirstFixedSurface": 1,
}


def message(values, template=0, grid=DEGREES, **keys):
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    keys = {
        "centre": 7,
        "gridDefinitionTemplateNumber": template,
        **grid,
        "dataDate": 20010101,
        "dataTime": 0,
        **keys,
    }
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.resize(values, keys["Ni"] * keys["Nj"]).astype(float))
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


@pytest.fixture
def grib(tmp_path):
    def write(*messages):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.grib2"
        path.write_bytes(b"".join(messages))
        return path

    return write


def means(*arguments, **options):
    return open_fields(*arguments, **options).values.mean((-2, -1)).tolist()


def test_two_winds_in_one_message(grib):
    u, v = (message(value, parameterCategory=2, parameterNumber=n) for n, value in ((2, 3), (3, -7)))
    start = 16
    while v[start + 4] != 4:  # The second field repeats sections 4 to 7.
        start += int.from_bytes(v[start : start + 4])
    body = u[16:-4] + v[start:]
    assert means(grib(u[:8] + (16 + len(body)).to_bytes(8) + body), ["u", "v"]) == [[3, -7]]


def test_level_types_are_kept_apart(grib):
    cape = {"parameterCategory": 7, "parameterNumber": 6}
    path = grib(*(message(v, typeOfFirstFixedSurface=kind, **cape) for kind, v in ((1, 1000), (7, 10))))
    with pytest.raises(FieldgenError, match=r"two level types.*cape_surface, cape_tropopause"):
        open_fields(path)
    assert means(path, "cape_tropopause") == [10]


def test_periods_are_kept_apart(grib):
    spans = [(0, 6), (0, 12), (6, 12), (0, 18), (12, 18)]
    path = grib(*(message(b - a, **RAIN, stepType="accum", stepRange=f"{a}-{b}") for a, b in spans))
    with pytest.raises(FieldgenError, match="two periods"):
        open_fields(path, "tp")
    assert (means(path, "tp_6h"), means(path, "tp_total")) == ([6, 6, 6], [6, 12, 18])


def test_a_period_is_told_by_its_steps_whatever_its_stated_end(grib):
    """The National Digital Forecast Database gives a period's start as its end."""
    days = [
        message(
            day,
            **RAIN,
            stepType="accum",
            stepRange=f"{24 * day + 2}-{24 * day + 14}",
            hourOfEndOfOverallTimeInterval=2,
        )
        for day in range(3)
    ]
    assert means(grib(*days)) == [0, 1, 2]


def test_unknown_parameters_are_kept_apart(grib):
    path = grib(*(message(value, parameterNumber=number) for number, value in ((250, 1), (251, 500))))
    assert means(path, ["parameter_0_0_250", "parameter_0_0_251"]) == [[1, 500]]


def test_a_parameter_with_no_short_name_keeps_its_meaning(grib):
    fields = open_fields(grib(message(1, centre=98, parameterCategory=7, parameterNumber=6)))
    assert fields.attrs["long_name"] == "Convective available potential energy"


def test_a_lagged_ensemble_is_not_padded(grib):
    members = [
        message(n, productDefinitionTemplateNumber=1, number=n, dataDate=20010101 + n, step=240)
        for n in range(4)
    ]
    assert means(grib(*members)) == [0, 1, 2, 3]


def test_two_grids_are_named(grib):
    narrow = DEGREES | {"Ni": 4, "longitudeOfLastGridPointInDegrees": 3}
    with pytest.raises(FieldgenError, match=r"two grids.*t_6x8, t_6x4"):
        open_fields(grib(message(1), message(2, grid=narrow)))


METRES = {"Ni": 8, "Nj": 6, "latitudeOfFirstGridPointInDegrees": 40, "longitudeOfFirstGridPointInDegrees": 0}
CONE = {"LaDInDegrees": 40, "LoVInDegrees": 0, "Latin1InDegrees": 40, "Latin2InDegrees": 40}
SCANS = {
    "columns first": (FROM_NORTH.T, 0, DEGREES | {"jPointsAreConsecutive": 1}),
    "rotated": (FROM_NORTH, 1, DEGREES | {"latitudeOfSouthernPoleInDegrees": -80}),
    "Lambert": (
        FROM_NORTH[::-1],
        30,
        METRES | CONE | {"Dx": 3 * 10**6, "Dy": 3 * 10**6, "jScansPositively": 1},
    ),
    "Mercator": (
        FROM_NORTH,
        10,
        METRES | {"LaDInDegrees": 40, "Di": 3 * 10**6, "Dj": 3 * 10**6, "orientationOfTheGridInDegrees": 0},
    ),
    "no level": (FROM_NORTH, 0, DEGREES | {"productDefinitionTemplateNumber": 31}),
}


@pytest.mark.parametrize("scan", SCANS)
def test_every_scan_faces_north(grib, scan):
    fields = open_fields(grib(message(*SCANS[scan])))
    assert_allclose(fields[0], FROM_NORTH[::-1])
    assert grid_kind(fields) == "region"
    assert spacing_km(fields)[0] == pytest.approx(3 if scan in ("Lambert", "Mercator") else 111.2, rel=1e-3)


@pytest.mark.parametrize("scan", ["rotated", "Lambert"])
def test_the_projection_puts_each_point_where_eccodes_does(grib, scan):
    fields = open_fields(grib(message(*SCANS[scan])))
    crs = pyproj.CRS.from_cf(fields["crs"].attrs)
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    east, north = to_degrees.transform(*np.meshgrid(fields["x"], fields["y"]))
    assert_allclose(north, fields["latitude"], atol=1e-3)
    assert_allclose((east - fields["longitude"].values + 180) % 360, 180, atol=1e-3)


def test_messages_after_a_long_header(grib):
    assert means(grib(bytes(12_000), message(5))) == [5]


def test_compressed_radar_rain_has_no_negative_codes(grib):
    rain = message([-3, 0, 2, -1], discipline=209, parameterCategory=6, parameterNumber=1)
    assert_array_equal(open_fields(grib(gzip.compress(rain)))[0, 0, :4], [np.nan, 0, 2, np.nan])
