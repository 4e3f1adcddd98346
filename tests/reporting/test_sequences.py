"""Sequences in `fieldgen sample --report`, `fieldgen evaluate` and `fieldgen score`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

from fieldgen.datasets import build_files
from fieldgen.fields import as_fields
from fieldgen.reporting import score_run, summary
from fieldgen.reporting._sequences import held_out_sequences
from fieldgen.sampling.record.dates import Occasion

RHO = 0.8


def continued(last, steps, seed):
    """Unit red noise (..., time, y, x) that goes on from the fields `last`."""
    noise = np.random.default_rng(seed).standard_normal((*last.shape[:-2], steps, *last.shape[-2:]))
    return lfilter([np.sqrt(1 - RHO**2)], [1, -RHO], noise, axis=-3, zi=RHO * last[..., None, :, :])[0]


def record(days, seed=0):
    values = continued(np.zeros((8, 10)), days + 30, seed)[30:]
    return xr.DataArray(values, {"time": xr.date_range("2001", periods=days)}, ("time", "y", "x"), "t")


class Weather:
    """The record's own process. If it `shuffles`, the days are in no order."""

    def __init__(self, shuffles=False):
        self.shuffles = shuffles

    def sample(self, context, n, seed, *, length=None, start=None, **_):
        if length is None:
            return np.random.default_rng(seed).standard_normal((n, 8, 10))
        values = continued(np.tile(start.values[-1], (n, 1, 1)), length, seed)
        values = np.random.default_rng(seed).permutation(values, axis=1) if self.shuffles else values
        time = start.time.values[-1] + pd.to_timedelta(1 + np.arange(length), "D")
        return xr.DataArray(values, {"time": time}, ("sample", "time", "y", "x"))


def test_whole_winters_are_held_out_and_the_pool_keeps_away_from_them():
    fields = as_fields(record(3652))
    places, pool = held_out_sequences(fields, 90, Occasion.parse("DJF", None))
    firsts = fields.time[places[:, 0]].dt.strftime("%Y-%m-%d").values.tolist()
    assert (firsts, places.shape) == (["2002-12-01", "2005-12-01", "2008-12-01"], (3, 90))
    assert abs(pool[:, None] - places.ravel()).min() == 23


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_evaluate_scores_time_on_a_family_of_trajectories(tmp_path):
    for seed, name in enumerate("ab"):
        record(260, seed).to_netcdf(tmp_path / f"{name}.nc")
    options = {"snapshots": 24, "test": "b", "periodic": False, "progress": False}
    family = build_files(tmp_path / "*.nc", tmp_path / "family.zarr", **options)
    rivals = {"shuffled": Weather(shuffles=True)}
    table = score_run(Weather(), family, rivals=rivals, context_size=72, samples=90, resamples=10)
    model, shuffled = summary(table).split("\nshuffled · test")
    assert "Moves through time       Yes" in model
    assert "Moves through time       No" in shuffled
    values = table[table["scope"] == "split"].set_index(["generator", "score"])["value"]
    assert values["generated", "crps_lead_1"] == pytest.approx(np.sqrt((1 - RHO**2) / np.pi), rel=0.2)
    assert values["generated", "crps_lead_1"] < values["lim", "crps_lead_1"] < values["copy", "crps_lead_1"]


def test_score_gives_a_forecasts_crps_by_lead_time(cli, tmp_path):
    truth = record(20)
    truth.to_netcdf(tmp_path / "truth.nc")
    (truth[-3:] + xr.DataArray([1, 2, 3], dims="time")).expand_dims(sample=2).to_netcdf(tmp_path / "new.nc")
    words = tmp_path / "new.nc", tmp_path / "truth.nc", "--forecast", "--out", tmp_path / "scores.csv"
    status, printed, error = cli("score", *words)
    assert (status, "persistence" in printed) == (0, True), error
    crps = pd.read_csv(tmp_path / "scores.csv").query("score == 'crps' and generator == 'generated'")
    assert crps[["lead_time", "value"]].to_numpy().tolist() == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.filterwarnings("ignore:The model does not serve")
def test_a_report_on_sequences_shows_time(cli, tmp_path):
    record(96).to_netcdf(tmp_path / "days.nc")
    words = "--context", tmp_path / "days.nc", "--length", 12, "-n", 4, "--steps", 2, "--no-periodic"
    status, printed, error = cli(
        "sample", *words, "--out", tmp_path / "new.npy", "--report", tmp_path / "report"
    )
    assert (status, "Moves through time" in printed) == (0, True), error
    page = (tmp_path / "report" / "report.html").read_text("utf-8")
    assert all(
        words in page for words in ("CRPS at lead 5", "Linear inverse model", "4 sequences of 12 steps")
    )
