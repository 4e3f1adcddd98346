"""The scores of sequences, their baseline and their verdict."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from fieldgen import FieldgenError
from fieldgen.evaluation import (
    autocorrelation,
    autocorrelation_error,
    block_maximum,
    compare,
    compare_forecasts,
    longest_spells,
    total_spread,
)
from fieldgen.evaluation.baselines import LinearInverseModel
from fieldgen.reporting import judge

IN_TIME = ["autocorrelation_error", "spell_error", "total_spread_error", "block_maximum_error"]


def red_noise(count, length, seed, rho=0.7):
    """Unit AR(1) series in every cell, which share half of their variance."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((count, length + 50, 4, 6)) + random.standard_normal(
        (count, length + 50, 1, 1)
    )
    values = lfilter([np.sqrt((1 - rho**2) / 2)], [1, -rho], noise, axis=1)[:, 50:]
    return xr.DataArray(
        values, {"time": xr.date_range("2001-12-01", periods=length)}, ("sample", "time", "y", "x")
    )


def winters(count, seed):
    """Rain in one record (time, y, x) of separate winters."""
    time = np.concatenate([xr.date_range(f"{2001 + year}-12-01", periods=90) for year in range(count)])
    rain = np.maximum(red_noise(count, 90, seed).values - 0.3, 0) ** 1.5
    return xr.DataArray(rain.reshape(-1, 4, 6), {"time": time}, ("time", "y", "x"), "pr")


def as_samples(record):
    values = record.values.reshape(-1, 90, 4, 6)
    return xr.DataArray(values, {"time": record.time.values[:90]}, ("sample", "time", "y", "x"), "pr")


@pytest.mark.parametrize("of", ["cells", "area mean"])
def test_red_noise_has_its_own_autocorrelation_in_any_layout(of):
    fields = 280 + red_noise(100, 60, 0).where(xr.DataArray(np.arange(6) > 0, dims="x"))
    found = autocorrelation(fields, lags=[1, 5], of=of)
    assert_allclose(found, [0.7, 0.7**5], atol=0.03)
    assert_allclose(
        autocorrelation(fields.transpose("x", "time", ...).chunk(time=20), lags=[1, 5], of=of), found
    )


def test_the_spread_of_totals_is_that_of_red_noise():
    variance = (0.7 ** abs(np.arange(30) - np.arange(30)[:, None])).sum()
    assert total_spread(red_noise(400, 30, 0)) == pytest.approx(variance**0.5, rel=0.05)


def test_channels_are_scored_apart():
    both = xr.Dataset({"slow": red_noise(40, 60, 0), "fast": red_noise(40, 60, 1, rho=0.2)})
    assert_allclose(autocorrelation(both, lags=[1]).squeeze(), [0.7, 0.2], atol=0.04)


def test_no_spell_or_sum_crosses_a_break():
    record = xr.zeros_like(winters(2, 0))
    record[87:93] = 2
    assert longest_spells(record).values.tolist() == [3, 87]
    assert block_maximum(record) == 6


def test_sets_with_other_steps_or_no_times_are_not_compared():
    days = red_noise(4, 20, 0)
    hours = days.assign_coords(time=xr.date_range("2001", periods=20, freq="h"))
    for other in (hours, days.values[0]):
        with pytest.raises(FieldgenError, match="no sequences with the step"):
            autocorrelation_error(days, other)
    with pytest.raises(FieldgenError, match="one even step"):
        compare(days, hours, scores=["spell_error"])


def test_the_baseline_keeps_the_memory_the_dry_days_and_the_mask():
    record = winters(20, 0).where(xr.DataArray(np.arange(6) > 0, dims="x"))
    drawn = LinearInverseModel(record, periodic=False).sample(40, 90)
    assert np.isnan(drawn[..., 0]).all()
    assert (drawn[..., 1:] == 0).mean() == pytest.approx((record.values[..., 1:] == 0).mean(), abs=0.03)
    assert_allclose(
        autocorrelation(drawn, lags=[1], axes="sample,time,y,x"), autocorrelation(record, lags=[1]), atol=0.05
    )


def test_the_baseline_follows_the_annual_cycle():
    record = red_noise(1, 1095, 0)[0]
    record += 10 * np.cos(2 * np.pi * record.time.dt.dayofyear / 365.25)
    model = LinearInverseModel(record, periodic=False)
    means = [model.sample(20, 10, first=np.datetime64(day)).mean() for day in ("2010-12-27", "2011-06-27")]
    assert_allclose(means, [10, -10], atol=0.5)


def test_the_baseline_forecasts_red_noise_as_well_as_theory_allows():
    """A Gaussian forecast with the right standard deviation σ has a CRPS of σ / √π."""
    truths = list(red_noise(60, 13, 1))
    blind = [red_noise(8, 13, 2 + case)[:, 10:] for case in range(60)]
    table = compare_forecasts(blind, truths, red_noise(1, 2000, 0)[0].drop_vars("time"), periodic=False)
    crps = table[table["score"] == "crps"].set_index(["generator", "lead_time"])["value"]
    assert_allclose(crps["lim"], np.sqrt((1 - 0.49 ** np.arange(1, 4)) / np.pi), rtol=0.12)
    assert_allclose([crps["generated"], crps["climatology"]], np.pi**-0.5, rtol=0.15)
    assert crps["persistence", 1] == pytest.approx(np.sqrt(4 * 0.3 / np.pi), rel=0.12)


def test_the_verdict_fails_shuffled_days_and_passes_true_seasons():
    true, reference, context = as_samples(winters(12, 0)), winters(7, 1), winters(10, 2)
    shuffled = true.copy(data=np.random.default_rng(0).permutation(true.values, axis=1))
    sets = {"generated": true, "shuffled": shuffled}
    judgement = judge(sets, reference, context, scores=IN_TIME, baselines=["copy", "lim"], resamples=20)
    assert judgement.comparison.scores.attrs["sequence_length"] == 90
    assert "The model passes all" in str(judgement)
    assert "It fails “Moves through time”" in str(judgement).partition("The model passes all")[2]
    errors = judgement.comparison.scores["autocorrelation_error"]
    assert errors.sel(generator="lim") < errors.sel(generator="shuffled") / 4
