"""A climate model's bias is taken out, and its change is kept."""

import numpy as np
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.sampling.reconstruction import Reconstructor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FINE = {"lat": 41.25 + 2.5 * np.arange(4), "lon": -8.75 + 2.5 * np.arange(6)}
COARSE = {"lat": 42.5 + 5.0 * np.arange(2), "lon": 352.5 + 5.0 * np.arange(3)}


def weather(grid, start, seed, calendar="standard", count=180):
    """Standard normal fields, every fourth day for two years."""
    times = xr.date_range(start, periods=count, freq="4D", calendar=calendar)
    random, shape = np.random.default_rng(seed), tuple(map(len, grid.values()))
    values = 0.9 * random.standard_normal((count, 1, 1)) + 0.436 * random.standard_normal((count, *shape))
    return xr.DataArray(values, {"time": times, **grid}, ("time", *grid))


@pytest.fixture
def coarse(area_means):
    return lambda fine: area_means(fine, lat=2, lon=2)


def test_a_seasonal_bias_goes_and_the_warming_stays(cli, coarse, tmp_path):
    context = (10 + 2 * weather(FINE, "2001", 0)).rename("tas").assign_attrs(units="degC")
    model = weather(COARSE, "1991", 1, "360_day")
    past = (280 + 4 * model + 6 * (model["time.season"] == "JJA")).rename("tas").assign_attrs(units="K")
    future = (past + 3).assign_coords(time=weather(COARSE, "2071", 1, "360_day").time).assign_attrs(units="K")
    words = []
    for flag, fields in {"context": context, "historical": past, "observed": future}.items():
        fields.to_netcdf(tmp_path / f"{flag}.nc")
        words += [f"--{flag}", tmp_path / f"{flag}.nc"]
    more = "--out", tmp_path / "out.nc", "-n", 2, "--method", "kriging"
    status, _, error = cli("reconstruct", *words, *more)
    assert status == 0, error
    members = xr.load_dataset(tmp_path / "out.nc")["tas"]
    assert (members["time"].values == future["time"].values).all()
    ours, true = (coarse(one).groupby(one["time"].dt.season) for one in (members[:, 0], context))
    np.testing.assert_allclose(ours.mean() - true.mean(), 3, atol=0.01)
    np.testing.assert_allclose(ours.std(), true.std(), rtol=0.06)


def test_rain_loses_its_drizzle_and_keeps_its_change_and_its_dry_days(krige, coarse):
    context = (8 * (weather(FINE, "2001", 0) - 0.5).clip(0)).rename("pr").assign_attrs(units="mm/day")
    past = ((weather(COARSE, "2001", 1, "noleap") + 1).clip(0) ** 1.5 / 86400).rename("pr")
    past, future = (one.assign_attrs(units="kg m-2 s-1") for one in (past, 1.25 * past))
    ours, true = (
        coarse(krige(future, context, 1, historical=past)[:, 0]).values,
        coarse(context).values,
    )
    assert ours.mean() / true.mean() == pytest.approx(1.25, rel=0.02)
    assert np.quantile(ours, 0.95) / np.quantile(true, 0.95) == pytest.approx(1.25, rel=0.05)
    assert (ours == 0).mean() == pytest.approx((true == 0).mean(), abs=0.03)
    assert not ours[future.values == 0].any()


def test_a_few_days_of_a_model_whose_cells_reach_beyond_the_context(krige):
    context, past = weather(FINE, "2001", 0), 5 + weather({"lat": [30, 50.0], "lon": [-20, 0.0]}, "2001", 1)
    members = krige(past[:3] * 0 + 6, context, historical=past)
    assert float(members.mean()) == pytest.approx(1, abs=0.3)


def test_a_historical_run_that_does_not_overlap_is_refused(krige):
    context, past = weather(FINE, "2001", 0), weather(COARSE, "2001", 1)
    refusals = {
        "historical run 0 in the months that they share of Mar, Apr, May": past[past["time.season"] != "MAM"],
        "historical fields span .* no cell": past.assign_coords(lat=past.lat - 40),
        "no dates in the historical run": past.drop_vars("time"),
        "monthly": past.resample(time="MS").mean(),
    }
    for message, historical in refusals.items():
        with pytest.raises(FieldgenError, match=message):
            krige(past, context, historical=historical)


def test_bcsd_gives_back_a_slope_on_the_fine_mean(model, coarse):
    context = weather(FINE, "2001", 0, count=8).drop_vars("time")
    truth = (context.mean("time") + context.lon).expand_dims("time")
    work = Reconstructor(model.fit(context)).given(coarse(truth), 2, method="kriging")
    found = work.trial(truth).ensembles["BCSD"]
    np.testing.assert_allclose(found[0, 0, 0, :, 1:-1], truth[0, :, 1:-1], atol=0.02)


def test_a_run_that_follows_the_weather_gives_members_its_own_error(krige, coarse):
    """Its correlation with the truth is 0.8, which leaves 0.6 of the spread unknown."""
    true, wrong = (weather(grid, "2001", seed, count=720) for seed, grid in enumerate((FINE, COARSE)))
    true, wrong = (one.assign_coords(time=xr.date_range("2001", periods=720)) for one in (true, wrong))
    run = 5 + 0.8 * coarse(true) + 0.6 * wrong.values
    members = coarse(krige(run[540:] + 2, true[:540], 8, historical=run[:540], calibrate=False))
    error = members.mean("member").values - coarse(true[540:]).values - 2
    assert error.mean() == pytest.approx(0, abs=0.25)
    spread = float(members.var("member", ddof=1).mean() * 9 / 8) ** 0.5
    assert spread / error.std() == pytest.approx(1, abs=0.25)
    free = coarse(krige(wrong[540:550], true[:540], historical=wrong[:540], calibrate=False))
    assert float(free.std("member").max()) < 1e-3
