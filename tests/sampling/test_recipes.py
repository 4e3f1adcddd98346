"""The recipes that need no training, from nothing to their reports."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

RECIPES = Path(__file__).parents[2] / "recipes"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def result(monkeypatch, tmp_path):
    def run(recipe, *files):
        monkeypatch.syspath_prepend(RECIPES)
        monkeypatch.setattr(sys, "argv", [recipe, "--smoke", "--out", str(tmp_path)])
        runpy.run_path(RECIPES / f"{recipe}.py")["main"]()
        assert (tmp_path / "report" / "report.html").exists()
        return [xr.load_dataset(tmp_path / f"{name}.nc") for name in files]

    return run


def test_downscaling_takes_out_the_bias_and_keeps_the_warming(result):
    files = result("downscale", "context", "downscaled", "historical", "observed")
    true, ours, past, future = (float(one["tas"].mean()) for one in files)
    assert ours - true == pytest.approx(future - past, abs=0.05)


def test_clouds_are_filled_and_what_was_seen_stays(result):
    seen, filled = (one["sst"].values for one in result("fill_gaps", "sst", "filled"))
    assert np.nanmax(abs(filled - seen[:, None])) < 1e-3
    assert np.isfinite(filled[..., np.isfinite(seen).any(0)]).all()


def test_seasons_give_xclim_their_totals(result):
    pytest.importorskip("xclim")
    seasons, indices = result("seasons", "seasons", "indices")
    np.testing.assert_allclose(indices["total"], seasons["pr"].sum("time"), rtol=1e-3)
