"""Each kind of observation lands on the right cells, or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fieldgen import FieldgenError
from fieldgen.sampling.reconstruction import KINDS, Observations, Rows

HEADER = "time,latitude,longitude,value,error"
ROWS = ["2020-02-13,52,-1,281.5,0", "2020-02-13,49.5,3.25,278.25,0", "2020-02-14,48,6,279,0"]
TABLE = "\n".join([HEADER, *ROWS])


@pytest.fixture
def from_table(krige, tmp_path):
    def run(text, encoding="utf-8", **options):
        (tmp_path / "stations.csv").write_bytes(text.encode(encoding))
        return krige(tmp_path / "stations.csv", **options)

    return run


def test_coarse_cells_are_aligned_by_their_coordinates(krige, weather, area_means):
    coarse = weather[16:, 2:8, 6:].coarsen(latitude=2, longitude=3).mean()
    members = krige(coarse.assign_coords(longitude=coarse.longitude + 360).transpose("longitude", ...))
    means = area_means(members[..., 2:, 6:], latitude=2, longitude=3)
    assert members.dims == ("case", "member", "latitude", "longitude")
    assert abs(means.values - coarse.values[:, None]).max() < 1e-3
    assert (members.time.values == weather.time.values[16:]).all()


def test_an_unobserved_channel_is_inferred(krige, weather):
    twin = 2 * (280 - weather) + 0.1 * np.random.default_rng(0).standard_normal(weather.shape)
    both = xr.concat([twin, weather], pd.Index(["msl", "t2m"], name="channel")).drop_attrs()
    members = krige(weather[16:], both[:, :16], n=8)
    assert abs(members.sel(channel="t2m").values - weather.values[16:, None]).max() < 1e-3
    assert (members.sel(channel="msl").mean("member").values - twin.values[16:]).std() < 0.1 * twin.std()
    with pytest.raises(FieldgenError, match=r"\(u10\) are not among the context's \(msl, t2m\)"):
        krige(weather[16:].rename("u10"), both[:, :16])


def test_stations_are_interpolated_and_each_time_is_a_case(from_table):
    members = from_table(TABLE)
    assert list(members.time.dt.day) == [13, 14]
    for case, y, x, value in [(0, 52, -1, 281.5), (0, 49.5, 3.25, 278.25), (1, 48, 6, 279)]:
        np.testing.assert_allclose(members[case].interp(latitude=y, longitude=x), value, atol=1e-3)


@pytest.mark.parametrize("columns", [{"sd": 281.0}, {"value": 281.0, "error": 0.01}])
def test_a_variable_may_be_named_like_an_error(krige, weather, columns):
    members = krige(pd.DataFrame({"lat": [53], "lon": [-3], **columns}), weather[:16].rename("sd"))
    np.testing.assert_allclose(members.sel(latitude=53, longitude=-3), 281, atol=0.3)


def test_an_infinite_observation_is_refused(krige):
    with pytest.raises(FieldgenError, match="Give a finite number"):
        krige(pd.DataFrame({"lat": [53], "lon": [-3], "value": np.inf}))


def test_a_stations_error_sets_how_far_members_stray(krige):
    table = pd.DataFrame({"lat": [53, 48], "lon": [-3, 6], "t2m": 280.0, "error": [0.01, 0.5]})
    spread = krige(table, n=200).std("member")[0]
    assert spread.sel(latitude=53, longitude=-3) == pytest.approx(0.01, rel=0.2)
    assert spread.sel(latitude=48, longitude=6) == pytest.approx(0.48, rel=0.2)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(["Date, Lat, Lon, T2M (K), SD", *ROWS[::-1], ROWS[0]]).replace(",-1,", ",359,"),
        TABLE.replace("value", "value (°C)")
        .replace("281.5", "8.35")
        .replace("278.25", "5.1")
        .replace("279", "5.85"),
        TABLE + "\n2020-02-14,50,0,M,0\n2020-02-14,51,0,-9999,0\n2020-02-14,51,1,999.9,0",
        TABLE + "\n,,,280,0\n2020-02-15,-999,-999,280,",
    ],
)
@pytest.mark.filterwarnings("ignore:.* left out")
def test_only_the_observations_in_a_table_matter(from_table, text):
    xr.testing.assert_allclose(from_table(text), from_table(TABLE), atol=1e-4, rtol=0)


def test_a_trace_is_dry_and_a_likely_value_is_no_code(from_table, weather):
    rain = (weather[:16] - 280).clip(0).rename("tp")
    with pytest.warns(UserWarning, match="code for missing, -9.9, .* lines 3 of"):
        members = from_table("lat,lon,tp\n50,0,T\n52,4,-9.9\n53,2,2", context=rain, n=8)
    assert members.sel(latitude=50, longitude=0).max() < 0.05
    pressure = (weather[:16] + 720).rename("msl")
    members = from_table("lat,lon,msl\n50,0,999", context=pressure)
    np.testing.assert_allclose(members.sel(latitude=50, longitude=0), 999, atol=0.2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("value", "value (m/s)"), "m/s, which cannot be converted to K"),
        (TABLE.replace("value", "reading"), "No column .* hold the values"),
        (TABLE.replace("latitude,longitude", "longitude,latitude"), "Every station .* lies outside"),
        (TABLE.replace("279", "5.85"), "t2m is 5.85, .* other units"),
        (TABLE.replace("279", "T"), "line 4 .* Only an amount has traces"),
        (HEADER, "no rows"),
        ("lat,lon,slot,value\n50,0,1,280\n50,0,2,282", "Lines 2 and 3 .* slot.* call it time"),
    ],
)
def test_faulty_stations_are_refused_with_the_cause(from_table, text, cause):
    with pytest.raises(FieldgenError, match=cause):
        from_table(text)


def test_doubtful_observations_are_named(from_table, krige, weather):
    with pytest.warns(UserWarning, match="outside the context's grid.* lines 5 of"):
        from_table(TABLE + "\n2020-02-14,20,6,279,0")
    with pytest.warns(UserWarning, match="1 observed value is far outside.* case 1: t2m is 305"):
        from_table(TABLE.replace("279", "305"))
    with pytest.warns(UserWarning, match="-9999 is taken as missing"):
        assert krige(weather[16].where(weather.longitude > 0, -9999)).min() > 260
    with pytest.warns(UserWarning, match="1 row.* no position.* lines 4 of"):
        from_table(TABLE.replace(",48,", ",,"))
    with pytest.warns(UserWarning, match="8 observed cells lie partly outside"):
        krige(weather[16].assign_coords(longitude=weather.longitude + 2.5))
    with pytest.warns(UserWarning, match="No row of .* has a value"):
        from_table("lat,lon,value\n50,0,")
    rain = (weather - 280).clip(0).rename("tp")
    with pytest.warns(UserWarning, match="beyond the variable's bounds"):
        assert krige(rain[16] - 0.5, rain[:16]).min() == 0


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda one: one.assign_attrs(units="hPa"), {}, "hPa, which cannot be converted to K"),
        (lambda one: one.coarsen(latitude=8, longitude=4).mean(), {}, "one cell along y"),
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


def test_an_operator_sees_the_context_in_its_own_order(krige, weather):
    members = krige([283.0], operator=lambda fields: fields[:, 0].mean(-1, keepdim=True))
    np.testing.assert_allclose(members.sel(latitude=54).mean("longitude"), 283, atol=0.01)


@pytest.mark.parametrize(
    ("units", "change"),
    [("degC", lambda one: one - 273.15), ("degF", lambda one: 1.8 * one - 459.67)],
)
def test_other_units_are_converted_with_their_noise(krige, weather, units, change):
    coarse, noise = weather[16:].coarsen(latitude=2, longitude=2).mean(), change(0.5) - change(0)
    members = krige(change(coarse).assign_attrs(units=units), noise=noise)
    xr.testing.assert_allclose(members, krige(coarse, noise=0.5), atol=2e-3, rtol=0)


def test_a_new_kind_of_observation_is_one_class(krige, request):
    class AreaMeans(Observations):
        kind = "area means"

        @staticmethod
        def accepts(observed):
            return isinstance(observed, pd.Series)

        def __init__(self, observed, target, noise=None):
            self.count, self._means = len(observed), observed.to_numpy(float)
            self._operator, _ = target.averaging(np.ones((1, target.valid.size)))
            self._errors = target.errors(noise or 0)

        def case(self, index):
            return Rows(self._operator, self._means[[index]], self._errors, np.arange(1)).known()

    KINDS.append(AreaMeans)
    request.addfinalizer(KINDS.pop)
    means = krige(pd.Series([279.0, 281.0])).mean(["latitude", "longitude"])
    np.testing.assert_allclose(means, [[279, 279], [281, 281]], atol=1e-3)
