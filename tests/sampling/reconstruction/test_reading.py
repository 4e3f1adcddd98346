"""Each kind of observation lands on the right cells, or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fieldgen import FieldgenError

HEADER = "time,latitude,longitude,value,error"
ROWS = ["2020-02-13,52,-1,281.5,0", "2020-02-13,49.5,3.25,278.25,0", "2020-02-14,48,6,279,0"]
TABLE = "\n".join([HEADER, *ROWS])


@pytest.fixture
def from_table(krige, tmp_path):
    def run(text, encoding="utf-8", **options):
        (tmp_path / "stations.csv").write_bytes(text.encode(encoding))
        return krige(tmp_path / "stations.csv", **options)

    return run


def test_coarse_cells_are_aligned_by_their_coordinates(krige, weather):
    coarse = weather[16:, 2:8, 6:].coarsen(latitude=2, longitude=3).mean()
    members = krige(coarse.assign_coords(longitude=coarse.longitude + 360).transpose("longitude", ...))
    means = members.sel(y=slice(47, 52), x=slice(2, None)).coarsen(y=2, x=3).mean()
    assert members.dims == ("case", "member", "y", "x")
    assert abs(means.values - coarse.values[:, None, ::-1]).max() < 1e-3
    assert (members.time.values == weather.time.values[16:]).all()


def test_an_unobserved_channel_is_inferred(krige, weather):
    twin = 2 * (280 - weather) + 0.1 * np.random.default_rng(0).standard_normal(weather.shape)
    both = xr.concat([twin, weather], pd.Index(["msl", "t2m"], name="channel")).drop_attrs()
    members = krige(weather[16:], both[:, :16], n=8)
    assert abs(members.sel(channel="t2m").values - weather.values[16:, None, ::-1]).max() < 1e-3
    assert (
        members.sel(channel="msl").mean("member").values - twin.values[16:, ::-1]
    ).std() < 0.1 * twin.std()
    with pytest.raises(FieldgenError, match=r"\(u10\) are not among the context's \(msl, t2m\)"):
        krige(weather[16:].rename("u10"), both[:, :16])


def test_stations_are_interpolated_and_each_time_is_a_case(from_table):
    members = from_table(TABLE)
    assert list(members.time.dt.day) == [13, 14]
    for case, y, x, value in [(0, 52, -1, 281.5), (0, 49.5, 3.25, 278.25), (1, 48, 6, 279)]:
        np.testing.assert_allclose(members[case].interp(y=y, x=x), value, atol=1e-3)


@pytest.mark.parametrize("columns", [{"sd": 281.0}, {"value": 281.0, "error": 0.01}])
def test_a_variable_may_be_named_like_an_error(krige, weather, columns):
    members = krige(pd.DataFrame({"lat": [53], "lon": [-3], **columns}), weather[:16].rename("sd"))
    np.testing.assert_allclose(members.sel(y=53, x=-3), 281, atol=0.3)


def test_an_infinite_observation_is_refused(krige):
    with pytest.raises(FieldgenError, match="Give a finite number"):
        krige(pd.DataFrame({"lat": [53], "lon": [-3], "value": np.inf}))


def test_a_stations_error_sets_how_far_members_stray(krige):
    table = pd.DataFrame({"lat": [53, 48], "lon": [-3, 6], "t2m": 280.0, "error": [0.01, 0.5]})
    spread = krige(table, n=200).std("member")[0]
    assert spread.sel(y=53, x=-3) == pytest.approx(0.01, rel=0.2)
    assert spread.sel(y=48, x=6) == pytest.approx(0.48, rel=0.2)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        f"Stations, February\n\n{TABLE}\n,,,,\n\n",
        "\n".join(["Date, Lat, Lon, T2M (K), SD", *ROWS[::-1]]),
        TABLE.replace("2020-02-13", "13/02/2020").replace("2020-02-14", "14/02/2020"),
        TABLE.replace("2020-02-13", "2/13/2020").replace("2020-02-14", "2/14/2020").replace(",-1,", ",359,"),
        TABLE + "\n2020-02-14,50,0,N/A,0",
        TABLE.replace("2020-02-13", "13-Feb-2020").replace("2020-02-14", '"February 14, 2020"'),
        "\n".join([HEADER, "UTC,degrees_north,degrees_east,K,K", *ROWS]),
        TABLE.replace(",", ";").replace("281.5", "281.500"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(from_table, text):
    xr.testing.assert_identical(from_table(text), from_table(TABLE))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("281.5", "281,5"), "Line 2 .* has 6 cells"),
        (TABLE.replace("279", "warm"), "line 4 .* value is 'warm'"),
        (TABLE.replace("2020-02-13", "01/02/2020").replace("2020-02-14", "02/02/2020"), "could be first"),
        (TABLE.replace("value", "value (°C)"), "is in °C, and the context's is in K"),
        (TABLE.replace("value", "reading"), "No column .* hold the values"),
        (TABLE.replace("latitude,longitude", "longitude,latitude"), "Every station .* lies outside"),
        (TABLE.replace(",48,", ",,"), "line 4 .* Give every row its position"),
        ("\n".join(ROWS), "no header"),
        (HEADER, "no rows"),
        ("\n".join([HEADER, "UTC,degrees_north,degrees_east,degC,", *ROWS]), "is in degC"),
        (TABLE.replace("2020-02-1", "4387"), "line 2 .* a spreadsheet's count of days"),
        ("lat;lon;value\n50;0;998\n51;1;1.012", "line 3 .* a decimal, or thousands"),
        ("lat\tlon\tvalue\n50.5\t0\t1,012", "line 2 .* a decimal, or thousands"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(from_table, text, cause):
    with pytest.raises(FieldgenError, match=cause):
        from_table(text)


def test_doubtful_observations_are_named(from_table, krige, weather):
    with pytest.warns(UserWarning, match="outside the context's grid.* lines 5 of"):
        from_table(TABLE + "\n2020-02-14,20,6,279,0")
    with pytest.warns(UserWarning, match="1 observed value is far outside.* case 1: t2m is -9999"):
        from_table(TABLE.replace("279", "-9999"))
    with pytest.warns(UserWarning, match="16 of the 96 observed cells reach outside"):
        krige(weather[16].assign_coords(longitude=weather.longitude + 2))
    with pytest.warns(UserWarning, match="No row of .* has a value"):
        from_table("lat,lon,value\n50,0,")
    rain = (weather - 280).clip(0).rename("tp")
    with pytest.warns(UserWarning, match="beyond the variable's bounds"):
        assert krige(rain[16] - 0.5, rain[:16]).min() == 0


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda one: one.assign_attrs(units="degC"), {}, "is in degC, and the context's is in K"),
        (lambda one: one.assign_coords(latitude=one.latitude - 30), {}, "no cell of theirs lies within"),
        (lambda one: one.assign_coords(longitude=one.longitude / 2), {}, "finer than"),
        (lambda one: one.values[:5], {}, "are 5×12, and the context's are 8×12"),
        (lambda one: one.where(one.longitude > 0, np.inf), {}, "infinite"),
        (lambda one: one, {"noise": -1}, "noise is -1"),
        (lambda one: one, {"noise": [1, 2]}, "noise has 2 values"),
        (lambda one: one, {"n": 0}, "n is 0"),
        (lambda one: np.ones(96), {"operator": torch.square}, "not linear"),
        (lambda one: np.ones(3), {"operator": np.ones((3, 95))}, "one column for each"),
    ],
)
def test_faulty_observations_are_refused_with_the_cause(krige, weather, change, options, cause):
    with pytest.raises(FieldgenError, match=cause):
        krige(change(weather[16]), **options)


def test_an_operator_is_a_matrix_or_a_function(krige, model, skewed_fields):
    fields, matrix = skewed_fields(10, (6, 8)), np.kron(np.eye(6), np.ones(8))
    sums = fields[8:].sum(2)
    results = [
        krige(sums, fields[:8], periodic=True, operator=operator)
        for operator in (matrix, sparse.csr_array(matrix), aslinearoperator(matrix), lambda one: one.sum(-1))
    ]
    for members in results[1:]:
        np.testing.assert_allclose(members, results[0], atol=1e-2)
    for members in (
        results[0],
        model.reconstruct(sums, fields[:8], 2, periodic=True, operator=matrix, steps=3),
    ):
        np.testing.assert_allclose(members.sum("x"), np.stack([sums] * 2, 1), atol=0.02)
        assert members.min() >= 0
