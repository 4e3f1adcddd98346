"""From one dated file to an ensemble and its report, with the shipped model."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fieldgen
from fieldgen import FieldgenError
from fieldgen.evaluation import compare
from fieldgen.fields import as_fields
from fieldgen.reporting.held_out import extremes, split

pytestmark = pytest.mark.filterwarnings("ignore:The model does not serve")


def record(values, freq="MS", name="tp", longitudes=None):
    coords = {
        "time": pd.date_range("1990-01-01", periods=len(values), freq=freq),
        "latitude": np.arange(values.shape[1]) + 10.0,
        "longitude": np.arange(values.shape[2]) + 70.0 if longitudes is None else longitudes,
    }
    return xr.DataArray(values, coords, tuple(coords), name, {"units": "mm"})


def test_one_command_gives_a_seasons_ensemble_and_its_report(cli, skewed_fields, tmp_path):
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
    cli, skewed_fields, tmp_path, monkeypatch, words, message
):
    monkeypatch.chdir(tmp_path)
    record(skewed_fields(6)).to_netcdf("rain.nc")
    status, _, error = cli("sample", "--context", "rain.nc", *words.split())
    assert (status, message in error) == (1, True), error
    assert [path.name for path in tmp_path.iterdir()] == ["rain.nc"]


@pytest.mark.parametrize(("freq", "count", "gap_days"), [("MS", 120, 58), ("D", 730, 5), ("h", 72, 0.08)])
def test_held_out_fields_lie_apart_and_in_the_same_months(freq, count, gap_days):
    pool, reference, _ = split(as_fields(record(np.zeros((count, 4, 4)), freq)))
    gaps = np.abs(pool["time"].values[:, None] - reference["time"].values) / np.timedelta64(1, "D")
    assert gaps.min() >= gap_days
    assert set(reference["time.season"].values) == set(pool["time.season"].values)


def test_extremes_say_how_often_and_how_far():
    known = as_fields(record(np.arange(2 * 4 * 5.0).reshape(2, 4, 5)))
    new = known[[0, 0, 0, 0]].copy()
    new[0, 0, 0] = 41.5
    high, low = extremes(known, "the record", {"these": new})
    assert "is 39 mm. Of these, 25% pass it, by at most 2.5 mm, and 1.2% of the values" in high
    assert "is 0 mm. Of these, none passes it, and 0% of the values" in low


def test_a_globe_has_no_seam(skewed_fields):
    globe = record(skewed_fields(24, (8, 24), 1.5), "h", "wave", longitudes=15.0 * np.arange(24))
    samples = fieldgen.load().sample(np.log(globe), 32, steps=2).values
    steps = np.abs(samples - np.roll(samples, 1, 2)).mean((0, 1))
    assert steps[0] < 1.3 * np.median(steps)


def test_a_few_copies_or_surrogates_stand_for_all_of_a_record():
    rising = np.arange(40.0)[:, None, None] + np.random.default_rng(0).normal(size=(40, 8, 10))
    options = {"scores": ["mean_map_error"], "baselines": ["copy", "iaaft"], "resamples": 0}
    errors = compare(rising[::4], rising, rising, periodic=False, **options).scores["mean_map_error"]
    # The first ten fields would be 15 too low, which is 1.3 standard deviations.
    assert errors.sel(generator=["copy", "iaaft"]).max() < 0.2


def test_a_record_in_step_with_the_blocks_is_refused_with_a_remedy_that_sample_has():
    fields = as_fields(record(np.zeros((60, 4, 4)), "D"))
    with pytest.raises(FieldgenError, match=r"too few stretches of time.* leave --report out"):
        split(fields[np.arange(60) % 12 < 4])


def test_samples_lie_on_the_users_own_grid(skewed_fields):
    north_first = record(np.log(skewed_fields(12, (8, 10))) + 10 * np.arange(8)[:, None], name="t2m")[:, ::-1]
    samples = fieldgen.load().sample(north_first, 4, steps=2)
    assert samples.dims == ("sample", "latitude", "longitude")
    np.testing.assert_array_equal(samples["latitude"], north_first["latitude"])
    assert abs(samples.mean("sample") - north_first.mean("time")).max() < 3


def test_context_size_takes_every_season(cli, tmp_path):
    summer = -np.cos(2 * np.pi * np.arange(240) / 12)[:, None, None]
    weather = np.random.default_rng(0).standard_normal((240, 8, 10))
    record(283 + 9 * summer + weather, name="t2m").to_netcdf(tmp_path / "t.nc")
    words = "--context-size", 20, "-n", 12, "--steps", 2, "--out", tmp_path / "s.nc"
    assert cli("sample", "--context", tmp_path / "t.nc", *words)[0] == 0
    assert float(xr.load_dataarray(tmp_path / "s.nc").mean()) == pytest.approx(283, abs=1)


def test_twin_channels_with_a_large_offset_reach_the_file_whole(tmp_path):
    one = 1e9 + 10 * np.random.default_rng(0).standard_normal((16, 1, 8, 10))
    out = fieldgen.load().save(np.tile(one, (1, 2, 1, 1)), tmp_path / "s.npy", 8, periodic=False, steps=4)
    samples = np.load(out)
    np.testing.assert_array_equal(samples[:, 0], samples[:, 1])
    assert (samples.mean() - 1e9, samples.std()) == pytest.approx((0, 10), abs=2)


def test_a_sentinel_is_found_anywhere_in_a_long_record():
    values = np.random.default_rng(0).standard_normal((20_000, 16, 16), np.float32)
    values[12_346, 3, 3] = -999
    with pytest.raises(FieldgenError, match="outlier -999"):
        fieldgen.load().fit(values, periodic=False)
