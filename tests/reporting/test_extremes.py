"""Bias, spread and extremes in the fields' units, and the check that rests on them."""

import html
import re

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from fieldgen.reporting import judge, score_run, summary

QUICK = {"scores": ["tail_error"], "resamples": 2, "periodic": False}


def weather(count, seed):
    """A standard deviation of 1 in each cell, and of about 0.6 in the area mean."""
    random = np.random.default_rng(seed)
    fields = gaussian_filter(random.standard_normal((count, 8, 10)), (0, 1, 1), mode="wrap")
    return 0.8 * fields / fields.std() + 0.6 * random.standard_normal((count, 1, 1))


def rain(count, seed):
    return np.log1p(np.exp(2 * weather(count, seed)))


def extremes_of(samples, true, context=None):
    found = judge(samples, true, context, baselines=[], **QUICK)
    return next(check for check in found.checks[""] if check.claim == "Keeps extremes in range")


def test_one_far_cell_or_area_mean_fails_and_is_given_in_the_fields_units():
    true, cold = 275 + 4 * weather(1000, 0), 275 + 4 * weather(256, 1)
    assert extremes_of(cold, true).answer == "Yes"
    cold[7, 2, 3] = 248
    found = extremes_of(xr.DataArray(cold, dims=("sample", "y", "x"), attrs={"units": "K"}), true)
    assert (found.answer, found.score) == ("No", "least_cell")
    assert f"is 248 K, where true fields reach {true.min():.2f}" in found.sentence

    true, wet = rain(1000, 0), rain(256, 1)
    wet[7] = 2.25 * true.mean((1, 2)).max()
    assert (extremes_of(wet, true).answer, extremes_of(wet, true).score) == ("No", "greatest_area_mean")


@pytest.mark.parametrize("draw", [weather, rain])
def test_a_large_true_ensemble_passes_the_record_and_the_check(draw):
    true, samples = draw(64, 0), draw(10_000, 1)
    assert samples.max() > true.max()
    assert extremes_of(samples, true).answer == "Yes"


def test_an_extreme_that_the_context_has_is_no_fault():
    true, context, samples = (weather(64, seed) for seed in range(3))
    samples[0, 0, 0] = 12
    assert extremes_of(samples, true, context).answer == "No"
    context[0, 0, 0] = 12
    assert extremes_of(samples, true, context).answer == "Yes"


def test_one_storm_is_too_little_to_tell():
    true = 0.01 * weather(64, 0) + np.hanning(64)[:, None, None]
    assert extremes_of(true[::2], true).answer == "Unclear"


def test_one_task_beyond_its_limit_fails_its_split(oracle, flows):
    truthful = oracle.function

    def spiked(context, n, seed):
        samples = truthful(context, n, seed)
        if context.std() < 1e-3:  # task b, whose values are a fifth of task c's
            samples[0, 0, 0] = 0.009
        return samples

    oracle.function = spiked
    table = score_run(oracle, flows, splits="test", context_size=16, samples=4, resamples=2)
    greatest = table.query("score == 'greatest_cell'").set_index("task")["value"]
    assert greatest[""] == greatest["b"] == 0.009
    assert "It fails “Keeps extremes in range” on test." in summary(table)


def test_the_page_opens_with_the_verdict_the_picture_and_the_bias(tmp_path):
    true = 280 + 3 * weather(32, 0)
    samples = xr.DataArray(true + 1.5, dims=("sample", "y", "x"), attrs={"units": "K"})
    judge(samples, true, **QUICK).save(tmp_path / "r")
    page = html.unescape((tmp_path / "r" / "report.html").read_text("utf-8"))
    marks = [
        "<title>fieldgen report: Fields of 8 × 10",
        "<h1>The model",
        "<img",
        "Bias and spread",
        "<h2>Notes",
    ]
    assert sorted(marks, key=page.index) == marks
    text = " ".join(re.sub(r"<.*?>", " ", page).split())
    spread = np.sqrt(true.var(0, ddof=1).mean())
    assert (
        f"Mean [K] {true.mean() + 1.5:.2f} {true.mean():.2f} +1.5 Spread [K] {spread:.2f} {spread:.2f}"
        in text
    )
