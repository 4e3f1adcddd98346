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
    found = crps(members.transpose("longitude", ...), true)
    np.testing.assert_allclose(found.sel(channel=["a", "b"]), np.array([1, 10]) * crps(ensemble, truth))
    north = true["latitude"] > 60
    assert crps(members["a"], true["a"], where=north) == pytest.approx(crps(ensemble[:, :, 5:], truth[:, 5:]))
    rows = [crps(ensemble[:, :, row], truth[:, row]) for row in range(9)]
    by_area = np.average(rows, weights=np.cos(np.deg2rad(true["latitude"])))
    assert crps(members["a"], true["a"], area_weighted=True) == pytest.approx(by_area)
    table = compare_ensembles(members, true, true.isel(time=slice(8)), resamples=0)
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
