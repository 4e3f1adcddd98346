import numpy as np
import pytest
import xarray as xr

from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines.cycle import split_cycle

FITTED = ["gaussian", "copula", "iaaft"]


def record(times, size=10.0, seed=0):
    """Unit noise about an annual cycle, with one masked cell."""
    cycle = size * np.cos(2 * np.pi * times.month / 12)
    values = 280 + np.random.default_rng(seed).standard_normal((len(times), 6, 8))
    values[:, 0, 0] = np.nan
    return xr.DataArray(values + np.asarray(cycle)[:, None, None], {"time": times}, ("time", "y", "x"))


def errors(context, truth):
    options = {"scores": ["jsd"], "baselines": FITTED, "periodic": False, "resamples": 0}
    return compare(truth, truth, context, **options).scores["jsd"].sel(generator=FITTED).values


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_baselines_cover_the_year_evenly_from_a_context_that_does_not(calendar):
    times = xr.date_range("2000", periods=96, freq="MS", calendar=calendar)
    context, truth = record(times[(times.month < 4) | (times.year < 2002)]), record(times, seed=1)
    assert (errors(context, truth) < errors(context.drop_vars("time"), truth) / 5).all()


def test_the_cycle_and_the_anomalies_have_their_true_sizes():
    context = record(xr.date_range("2000", periods=24, freq="MS"))
    rest, cycles = split_cycle(context.values[:, None], context["time"].values, 120)
    assert np.nanmean(rest.var(0)) == pytest.approx(1, abs=0.1)
    assert cycles.std() == pytest.approx(10 / 2**0.5, rel=0.03)
    assert np.isnan(rest[:, 0, 0, 0]).all()


def test_dates_change_nothing_where_there_is_no_cycle():
    times = xr.date_range("2000", periods=48, freq="MS")
    context, truth = record(times, size=0), record(times, size=0, seed=1)
    assert errors(context, truth).tolist() == errors(context.drop_vars("time"), truth).tolist()
