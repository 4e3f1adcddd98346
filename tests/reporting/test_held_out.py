"""`fieldgen sample --report`: a record is split, and the fit and its ensemble are judged."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.datasets import open_fields
from fieldgen.fields import as_fields
from fieldgen.reporting._records import broken_records
from fieldgen.reporting.held_out import HeldOutTest, split

pytestmark = pytest.mark.filterwarnings("ignore:The model does not serve")


def test_one_command_gives_a_seasons_ensemble_and_its_report(record, cli, skewed_fields, tmp_path):
    summer = -np.cos(2 * np.pi * np.arange(144) / 12)[:, None, None]
    rain = record(np.maximum(skewed_fields(144, (8, 10)) - 1 + 0.3 * summer, 0))
    rain[5, 0, 0] = np.nan
    rain.to_netcdf(tmp_path / "rain.nc")
    out, report = tmp_path / "new.nc", tmp_path / "report"
    words = "--context", tmp_path / "rain.nc", "--season", "JJA", "-n", 30, "--steps", 2, "--mask-missing"
    status, printed, error = cli("sample", *words, "--out", out, "--report", report)
    assert status == 0, error
    samples, true = xr.load_dataarray(out), rain[rain["time.season"] == "JJA"]
    assert np.unique(samples["month"], return_counts=True)[1].tolist() == [10, 10, 10]
    assert samples[:, 0, 0].isnull().all()
    assert float((samples == 0).mean()) == pytest.approx(float((true == 0).mean()), abs=0.06)
    assert "Matches the values" in printed
    page = html.unescape((report / "report.html").read_text("utf-8"))
    assert all(
        word in page for word in ("Maps", "Spectra", "Extremes", "by construction", "blocks of 365 days")
    )
    found = re.search(r"greatest value of tp in the record is ([\d.]+) mm. Of the 30 fields in new.nc", page)
    assert float(found[1]) == pytest.approx(float(true.where(samples[0].notnull().values).max()), rel=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "nothing to write"),
        ("--report r --out r/s.nc", "would hold the other"),
        ("--report r --out s.csv", ".nc, .zarr, .npy"),
        ("--report r --out s.nc", "Give a longer record"),
        ("--report r --season DJFX", "no season"),
    ],
)
def test_a_report_that_cannot_be_made_is_refused_at_once(
    record, cli, skewed_fields, tmp_path, monkeypatch, words, message
):
    monkeypatch.chdir(tmp_path)
    record(skewed_fields(6)).to_netcdf("rain.nc")
    status, _, error = cli("sample", "--context", "rain.nc", *words.split())
    assert (status, message in error) == (1, True), error
    assert [path.name for path in tmp_path.iterdir()] == ["rain.nc"]


@pytest.mark.parametrize(("freq", "count", "gap_days"), [("MS", 120, 58), ("D", 730, 5), ("h", 72, 0.08)])
def test_held_out_fields_lie_apart_and_in_the_same_months(record, freq, count, gap_days):
    pool, reference, _ = split(as_fields(record(np.zeros((count, 4, 4)), freq)))
    gaps = np.abs(pool["time"].values[:, None] - reference["time"].values) / np.timedelta64(1, "D")
    assert gaps.min() >= gap_days
    assert set(reference["time.season"].values) == set(pool["time.season"].values)


def test_extremes_say_how_often_and_how_far(record):
    known = as_fields(record(np.arange(2 * 4 * 5.0).reshape(2, 4, 5)))
    new = known[[0, 0, 0, 0]].copy()
    new[0, 0, 0] = 41.5
    high, low = broken_records(known, "the record", {"these": new})
    assert "is 39 mm. Of these, 25% pass it, by at most 2.5 mm, and 1.2% of the values" in high
    assert "is 0 mm. Of these, none passes it, and 0% of the values" in low


def test_a_record_in_step_with_the_blocks_is_refused_with_a_remedy_that_sample_has(record):
    fields = as_fields(record(np.zeros((60, 4, 4)), "D"))
    with pytest.raises(FieldgenError, match=r"too few stretches of time.* leave --report out"):
        split(fields[np.arange(60) % 12 < 4])


def test_the_verdict_is_on_the_ensembles_own_fit_and_extremes(record, skewed_fields, tmp_path):
    warming = 280 + skewed_fields(132, (8, 10)) + np.arange(132)[:, None, None] / 30
    warming[:, 0, :3] = np.nan
    both = {"t2m": record(warming, name="t2m"), "msl": record(5 * warming[::-1], name="msl")}
    xr.Dataset(both).isel(latitude=slice(None, None, -1)).to_netcdf(tmp_path / "record.nc")
    whole = open_fields(tmp_path / "record.nc", ["t2m", "msl"])
    fit = fieldgen.load().fit(whole, steps=1)
    test = HeldOutTest.run(fit, whole, 8, 0)
    assert "trend" in fit.processing
    assert fit.processing in test.judgement().notes

    def fails(path):
        found = test.judgement(path).checks
        return [
            check.answer == "No" for each in found.values() for check in each if "extremes" in check.claim
        ]

    for name in ("new.zarr", "new.npy"):
        path = fit.write(Output(tmp_path / name), 4)
        assert fails(path) == [False, False]
    np.load(path, mmap_mode="r+")[3, 1, 2, 2] = 2000
    assert fails(path) == [False, True]


def test_a_report_says_where_tuning_helps_and_can_hold_the_network_fitted_from_nothing(cli, tmp_path):
    """Rings of one size, which one step of sampling cannot draw."""
    random, places = np.random.default_rng(0), np.indices((16, 16)) - 8
    ring = np.exp(-((np.hypot(*places) - 4) ** 2))
    fields = [np.roll(ring, random.integers(16, size=2), (0, 1)) for _ in range(48)]
    np.save(tmp_path / "rings.npy", fields + 0.02 * random.standard_normal((48, 16, 16)))
    words = "sample", "--context", tmp_path / "rings.npy", "--periodic", "--steps", 1, "-n", 32
    status, printed, error = cli(*words, "--report", tmp_path / "report", "--from-nothing", 2)
    assert status == 0, error
    assert "Tuning would help: 40 steps lowered" in printed
    scores = pd.read_csv(tmp_path / "report" / "scores.csv").set_index(["score", "generator"])["value"]
    assert scores["texture_error", "the network fitted from nothing"] != scores["texture_error", "generated"]
    assert "Give --report" in cli(*words, "--out", tmp_path / "new.nc", "--from-nothing", 2)[2]
