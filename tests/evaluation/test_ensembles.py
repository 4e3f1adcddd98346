import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.evaluation import (
    compare_ensembles,
    crps,
    ensemble_mean_error,
    rank_histogram,
    spread_over_error,
)


@pytest.fixture
def reliable():
    """An ensemble of 4, and a truth that is drawn as a fifth member is."""
    random = np.random.default_rng(0)
    values = 3 * random.standard_normal((40, 1, 9, 14)) + random.standard_normal((40, 5, 9, 14))
    return values[:, 1:], values[:, 0]


def test_a_reliable_gaussian_ensemble_has_known_scores(reliable):
    assert crps(*reliable) == pytest.approx(1 / np.sqrt(np.pi), rel=0.03)
    assert ensemble_mean_error(*reliable) == pytest.approx(np.sqrt(1.25), rel=0.03)
    assert spread_over_error(*reliable) == pytest.approx(1, rel=0.03)
    np.testing.assert_allclose(rank_histogram(*reliable), 0.2, atol=0.02)
    assert crps([[0.0, 2.0, 5.0]], [1.0]) == pytest.approx(2 - 10 / 6)
    assert crps([[4.0]], [1.0]) == 3


def test_agreement_with_the_scores_package_on_rain_with_gaps(reliable):
    scores = pytest.importorskip("scores")
    ensemble, truth = (np.maximum(each, 0) for each in reliable)
    truth[:, :2, :5] = np.nan
    members = xr.DataArray(ensemble, dims=("case", "member", "y", "x"))
    observed = xr.DataArray(truth, dims=("case", "y", "x"))
    fair = scores.probability.crps_for_ensemble(members, observed, "member", method="fair")
    assert crps(ensemble, truth) == pytest.approx(float(fair))
    rmse = scores.continuous.rmse(members.mean("member"), observed)
    assert ensemble_mean_error(ensemble, truth) == pytest.approx(float(rmse))
    ranks = scores.probability.rank_histogram(members, observed, "member")
    np.testing.assert_allclose(rank_histogram(ensemble, truth), ranks)


def test_labels_channels_masks_and_areas(reliable, region):
    ensemble, truth = reliable
    true = xr.Dataset({"a": region(truth), "b": region(10 * truth)})
    members = xr.concat([region(each) for each in ensemble.swapaxes(0, 1)], "number")
    members = xr.Dataset({"b": 10 * members, "a": members}).isel(latitude=slice(None, None, -1))
    found = crps(members.transpose("longitude", ...), true, area_weighted=False)
    np.testing.assert_allclose(found.sel(channel=["a", "b"]), np.array([1, 10]) * crps(ensemble, truth))
    north = true["latitude"] > 60
    assert crps(members["a"], true["a"], where=north, area_weighted=False) == pytest.approx(
        crps(ensemble[:, :, 5:], truth[:, 5:])
    )
    rows = [crps(ensemble[:, :, row], truth[:, row]) for row in range(9)]
    by_area = np.average(rows, weights=np.cos(np.deg2rad(true["latitude"])))
    assert crps(members["a"], true["a"]) == pytest.approx(by_area)
    table = compare_ensembles(members, true, true.isel(time=slice(8)), area_weighted=False, resamples=0)
    assert table.query("generator == 'generated' and score == 'crps'")["value"].tolist() == pytest.approx(
        found
    )


def test_ensembles_stand_beside_a_floor_climatology_and_each_other(reliable):
    ensemble, truth = reliable
    table = compare_ensembles({"A": ensemble, "B": ensemble + 0.2}, truth, ensemble[:, 0])
    rows = table[table["score"] == "crps"].set_index("generator")
    assert rows.loc["A", "low"] < rows.loc["floor", "value"] < rows.loc["A", "high"]
    assert rows.loc["climatology", "value"] == pytest.approx(np.sqrt(10 / np.pi), rel=0.05)
    assert rows.loc["B", "low"] < rows.loc["A", "high"]
    assert rows.loc["B − A", "low"] > 0


@pytest.mark.parametrize(
    ("ensemble", "truth", "message"),
    [
        (np.ones((3, 2, 4)), np.ones((2, 4)), "case, member"),
        (np.ones((3, 2)), np.full(3, np.nan), "No value"),
        (np.full((3, 2), np.inf), np.ones(3), "infinite"),
    ],
)
def test_bad_ensembles_are_refused(ensemble, truth, message):
    with pytest.raises(FieldgenError, match=message):
        crps(ensemble, truth)


@pytest.fixture
def forecast():
    """An ensemble and its truth, whose first axis is not the cases, from the equator nearly to the pole."""
    coords = {
        "level": [850, 500],
        "time": xr.date_range("2021-03-01", periods=4),
        "lead_time": [24, 48, 72],
        "number": range(6),
        "lat": np.linspace(80, 0, 5),
        "lon": np.linspace(-30, 30, 7),
    }
    values = np.random.default_rng(0).standard_normal([len(each) for each in coords.values()])
    values = xr.DataArray(values, coords, attrs={"units": "K"})
    return 280 + 2 * values.isel(number=slice(1, None)), 280 + values.isel(number=0, drop=True)


@pytest.mark.parametrize(
    "dims",
    [
        {},
        {"preserve_dims": ["lat", "lon"]},
        {"reduce_dims": "time"},
        {"reduce_dims": "all"},
        {"preserve_dims": "all"},
    ],
)
def test_axes_are_reduced_as_the_scores_package_and_xskillscore_reduce_them(forecast, dims):
    scores, xskillscore = map(pytest.importorskip, ("scores", "xskillscore"))
    ensemble, truth = forecast
    theirs = {"weights": np.cos(np.deg2rad(truth["lat"]))} | (
        dims or {"preserve_dims": ["level", "lead_time"]}
    )
    fair = scores.probability.crps_for_ensemble(ensemble, truth, "number", method="fair", **theirs)
    found = crps(ensemble.T, truth, **dims)
    np.testing.assert_allclose(found, fair.transpose(*getattr(found, "dims", ())))
    reduced = [dim for dim in truth.dims if dim not in fair.dims]
    mean = ensemble.mean("number")
    weights = theirs["weights"].broadcast_like(truth).isel(dict.fromkeys(fair.dims, 0), drop=True)
    rmse = xskillscore.rmse(mean, truth, reduced, weights) if reduced else abs(mean - truth)
    np.testing.assert_allclose(ensemble_mean_error(ensemble, truth, **dims), rmse)


def test_crps_and_ranks_agree_with_xskillscore(forecast):
    xskillscore = pytest.importorskip("xskillscore")
    ensemble, truth = forecast
    ranks = xskillscore.rank_histogram(
        truth, ensemble, ["time", "lat", "lon"], "number", random_for_tied=False
    )
    np.testing.assert_allclose(rank_histogram(ensemble, truth, area_weighted=False), ranks / (4 * 5 * 7))
    # Theirs is not the fair form. It exceeds it by the members' mean gap over 2 M.
    plain = xskillscore.crps_ensemble(truth, ensemble, member_dim="number", dim=[])
    gaps = abs(ensemble - ensemble.rename(number="other")).sum(["number", "other"]) / (5 * 4)
    np.testing.assert_allclose(crps(ensemble, truth, preserve_dims="all"), plain - gaps / (2 * 5))


def test_other_names_orders_and_units_give_the_same_scores(forecast):
    ensemble, truth = forecast
    other = ensemble.copy(data=ensemble.values - 273.15).assign_attrs(units="degC")
    other = other.assign_coords(lon=other["lon"] % 360).sortby(["lon", "lat", "level"])
    other = other.rename(number="sample", lat="latitude", lon="longitude", time="valid_time").T
    for score in (crps, ensemble_mean_error, spread_over_error, rank_histogram):
        xr.testing.assert_allclose(score(other, truth), score(ensemble, truth))
    one_truth = truth.isel(lead_time=0, drop=True)
    assert crps(ensemble, one_truth).isel(lead_time=0, level=1) == pytest.approx(
        crps(ensemble[1, :, 0], one_truth[1])
    )
    table = compare_ensembles(other, truth, one_truth, resamples=5).query("score == 'crps'")
    found = table.set_index(["generator", "level", "lead_time"])["value"]
    assert found["generated", 500, 48] == pytest.approx(
        crps(ensemble, truth).sel(level=500, lead_time=48).item()
    )


def test_a_map_of_dask_arrays_is_lazy_and_has_nan_where_nothing_is_known(forecast):
    ensemble, truth = forecast
    truth = truth.where(truth["lat"] < 70)
    found = crps(ensemble.chunk(time=1, number=2, lon=3), truth.chunk(lat=2), preserve_dims=["lat", "lon"])
    assert found.chunks
    xr.testing.assert_allclose(found, crps(ensemble, truth, preserve_dims=["lat", "lon"]))
    assert found.isnull().sum() == 7
    xr.testing.assert_allclose(rank_histogram(ensemble.chunk(time=3), truth), rank_histogram(ensemble, truth))


def test_a_large_ensemble_is_summed_in_pieces():
    truth = np.random.default_rng(0).standard_normal((3, 150, 200))
    ensemble = truth[:, None] * np.reshape([2, 3, 4], (3, 1, 1))
    np.testing.assert_allclose(crps(ensemble, truth, preserve_dims=["y", "x"]), abs(truth).mean(0) * 4 / 3)


def test_stations_are_places(forecast):
    ensemble, truth = (
        each[0, :, 0].stack(station=["lat", "lon"]).reset_index("station") for each in forecast
    )
    assert crps(ensemble, truth) == pytest.approx(crps(ensemble.values, truth.values))
    both = (
        each.drop_vars(["lat", "lon"]).expand_dims(site=["a", "b"], axis=-2) for each in (ensemble, truth)
    )
    assert crps(*both).dims == ("site",)


def test_the_axis_of_the_members_must_be_plain(forecast):
    ensemble, truth = forecast
    with pytest.raises(FieldgenError, match="model or thing could count the members"):
        crps(ensemble.rename(number="thing").expand_dims(model=2), truth)
    with pytest.raises(FieldgenError, match="none counts the members"):
        crps(truth, truth)
