"""A record with gaps serves as a context, and fills itself."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen.evaluation import spread_over_error
from fieldgen.sampling.record import gaps, survey

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def smooth(shape, width, seed=0):
    values = gaussian_filter(
        np.random.default_rng(seed).standard_normal(shape), (0, width, width), mode="wrap"
    )
    return values / values.std()


def record(count, shape=(12, 14)):
    """Sea temperature, and the same under clouds that hide 40%."""
    values = 290 + smooth((count, *shape), 1.5) + 0.1 * smooth((count, *shape), 0.3, 2)
    coords = {"time": pd.date_range("2021-03-01", periods=count)}
    coords |= {"lat": 50 - np.arange(shape[0]) / 4, "lon": np.arange(shape[1]) / 4}
    truth = xr.DataArray(values, coords, tuple(coords), "sst", {"units": "K"})
    return truth, truth.where(smooth(truth.shape, 1.5, 1) > -0.25)


@pytest.mark.parametrize("at_once", [2**21, 2000])
def test_filled_cells_have_the_true_variance_and_texture(model, monkeypatch, at_once):
    monkeypatch.setattr(survey, "VALUES_AT_ONCE", at_once)
    monkeypatch.setattr(gaps, "VALUES_AT_ONCE", at_once)
    monkeypatch.setattr(gaps, "_LEARNED_VALUES", 2 * at_once)
    truth, cloudy = record(40 + (at_once == 2000))
    cloudy[:, :3, :3] = cloudy[7] = np.nan
    with pytest.warns(UserWarning, match="missing at times"):
        filled = model.fit(cloudy).fields.values[:, ::-1]
    truth, cloudy = (one.drop_isel(time=7).values for one in (truth, cloudy))
    assert (np.isnan(filled) == np.isnan(cloudy).all(0)).all()
    assert np.nanmax(abs(filled - cloudy)) == 0
    drawn = np.isnan(cloudy) & ~np.isnan(filled)
    assert filled[drawn].std() == pytest.approx(truth[drawn].std(), rel=0.1)
    steps = [np.nanstd(np.diff(one)[drawn[..., 1:]]) for one in (filled, truth)]
    assert steps[0] == pytest.approx(steps[1], rel=0.12)
    assert np.corrcoef(filled[drawn], truth[drawn])[0, 1] > 0.7


def test_filled_rain_is_as_often_dry(model):
    truth, cloudy = (np.maximum(one - 290.5, 0).rename("pr").drop_attrs() for one in record(40))
    filled, hidden = model.fit(cloudy).fields.values[:, ::-1], cloudy.isnull().values
    assert filled.min() == 0
    assert (filled[hidden] == 0).mean() == pytest.approx((truth.values[hidden] == 0).mean(), abs=0.05)
    assert filled[hidden].mean() == pytest.approx(truth.values[hidden].mean(), rel=0.25)


def test_one_mask_is_made_only_on_request_and_if_it_leaves_enough(model):
    truth, cloudy = record(12)
    truth[3, 1, 2] = truth[7] = np.nan
    assert model.sample(truth, 1, steps=1).notnull().all()
    masked = model.fit(truth, mask_missing=True).fields[:, ::-1]
    assert (len(masked), np.argwhere(masked.isnull().any("sample").values).tolist()) == (11, [[1, 2]])
    assert model.fit(cloudy, mask_missing=True).fields.notnull().all()


@pytest.mark.parametrize(("count", "shape"), [(24, (12, 14)), (1, (40, 48))])
def test_a_gappy_record_is_its_own_context(model, count, shape):
    truth, cloudy = record(count, shape)
    members = model.reconstruct(cloudy, n=8, method="kriging")
    assert members.dims == ("case", "member", "lat", "lon")
    assert np.nanmax(abs(members.values - cloudy.values[:, None])) < 1e-3
    hidden = np.where(cloudy.isnull(), truth, np.nan)
    assert np.nanstd(members.values.mean(1) - hidden) < 0.65
    assert spread_over_error(members.values, hidden) == pytest.approx(1, abs=0.2)


def test_the_command_fills_a_record_and_weighs_it_against_dineof(cli, tmp_path):
    _, cloudy = record(9)
    cloudy.to_netcdf(tmp_path / "sst.nc")
    words = "--out", tmp_path / "out.nc", "--report", tmp_path / "report", "-n", 4, "--method", "kriging"
    status, _, error = cli("reconstruct", "--observed", tmp_path / "sst.nc", *words)
    assert status == 0, error
    assert np.nanmax(abs(xr.load_dataset(tmp_path / "out.nc")["sst_mean"].values - cloudy.values)) < 1e-3
    scores = pd.read_csv(tmp_path / "report" / "scores.csv").set_index(["score", "generator"])["value"]
    assert scores["crps", "kriging"] < scores["crps", "DINEOF"] < 1.2
    assert scores["coverage", "kriging"] == pytest.approx(3 / 5, abs=0.2)
    assert "Rank histogram" in (tmp_path / "report" / "report.html").read_text("utf-8")


def test_what_cannot_teach_is_refused(model):
    truth, cloudy = record(9)
    refusals = {
        "Too little of sst was seen": cloudy[:1, :8],
        "no gaps": truth.where(truth.lon > 0),
        "Only fields with gaps": truth.to_dataframe(),
    }
    for message, observed in refusals.items():
        with pytest.raises(FieldgenError, match=message):
            model.reconstruct(observed)


def test_the_spread_is_calibrated_where_the_gaussian_misjudges_it(model):
    """The hidden cells are noisier than the seen ones, which two dozen fields cannot show cell by cell."""
    random = np.random.default_rng(0)
    sizes = np.where(random.random((12, 14)) < 0.3, 1.0, 0.2)
    fields = smooth((44, 12, 14), 2) + 0.3 * sizes * random.standard_normal((44, 12, 14))
    observed, truth = np.where(sizes < 1, fields[24:], np.nan), np.where(sizes < 1, np.nan, fields[24:])
    raw, calibrated = (
        model.reconstruct(
            observed, fields[:24], 4, periodic=True, method="kriging", calibrate=calibrate
        ).values
        for calibrate in (False, True)
    )
    assert abs(spread_over_error(raw, truth) - 1) > 0.15
    assert spread_over_error(calibrated, truth) == pytest.approx(1, abs=0.1)
    assert np.nanmax(abs(calibrated - observed[:, None])) < 1e-4
