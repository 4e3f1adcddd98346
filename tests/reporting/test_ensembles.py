"""Ensembles with a truth take the same route to a verdict and a page."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen.reporting import judge_ensembles

AXES = ("case", "member", "channel", "y", "x")


def judged(first, **baselines):
    """The truth is 280 ± 2, and each ensemble is given by its mean and its standard deviation."""
    random, coords = np.random.default_rng(0), {"channel": ["t2m"]}
    ensembles = {
        name: xr.DataArray(random.normal(*moments, (12, 8, 1, 8, 10)), coords, AXES)
        for name, moments in {"generated": first, **baselines}.items()
    }
    truth = xr.DataArray(random.normal(280, 2, (12, 1, 8, 10)), coords, AXES[:1] + AXES[2:])
    maps = dict.fromkeys(["observed", "mean", "member", "spread", "truth"], truth[:1])
    return judge_ensembles(ensembles, truth, xr.Dataset(maps, {"case": [0], "units": ("channel", ["K"])}))


@pytest.mark.parametrize(
    ("own", "best", "answers"),
    [((280, 2), (282, 2), ["Yes", "Yes"]), ((281, 0.5), (280, 2), ["No", "No"])],
)
def test_the_first_is_held_against_the_best_baseline_whatever_its_name(own, best, answers):
    checks = judged(own, kriging=(290, 2), BCSD=best).checks["t2m"]
    assert [check.answer for check in checks] == answers
    assert "(BCSD)" in checks[0].sentence


def test_the_report_gives_bias_and_spread_in_the_fields_units(tmp_path):
    judged((281, 0.5), kriging=(280, 2)).save(tmp_path / "r")
    values = pd.read_csv(tmp_path / "r" / "scores.csv").query("generator == 'generated'").set_index("score")
    assert values["value"][["mean", "mean_true", "spread"]].tolist() == pytest.approx(
        [281, 280, 0.5], abs=0.15
    )
    page = (tmp_path / "r" / "report.html").read_text("utf-8")
    assert all(words in page for words in ("A simpler method comes closer", "Spread [K]", "too narrow"))
