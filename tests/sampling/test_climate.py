"""From one dated file to an ensemble and its report, with the shipped model."""

import numpy as np
import pytest
import xarray as xr

import fieldgen
from fieldgen import FieldgenError
from fieldgen.evaluation import compare

pytestmark = pytest.mark.filterwarnings("ignore:The model does not serve")


def test_a_globe_has_no_seam(record, skewed_fields):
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


def test_samples_lie_on_the_users_own_grid(record, skewed_fields):
    north_first = record(np.log(skewed_fields(12, (8, 10))) + 10 * np.arange(8)[:, None], name="t2m")[:, ::-1]
    samples = fieldgen.load().sample(north_first, 4, steps=2)
    assert samples.dims == ("sample", "latitude", "longitude")
    np.testing.assert_array_equal(samples["latitude"], north_first["latitude"])
    assert abs(samples.mean("sample") - north_first.mean("time")).max() < 3


def test_context_size_takes_every_season(record, cli, tmp_path):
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


def test_one_wet_spell_in_a_short_record_is_no_season(record, skewed_fields):
    """Every sequence would otherwise follow that one summer's course."""
    wetness = np.where(np.arange(300) < 100, 0.8, 1.2)[:, None, None]
    rain = record(np.maximum(wetness * skewed_fields(300, (6, 8)) - 1, 0), "6h")
    rain[1:] = (rain.values[1:] + rain.values[:-1]) / 2
    weeks = fieldgen.load().sample(rain, 16, length=28, steps=1)
    assert "no seasonal cycle" in weeks.attrs["processing"]
    assert float(weeks.mean()) == pytest.approx(float(rain.mean()), rel=0.2)


def test_rain_that_falls_on_a_few_days_keeps_its_total(record, skewed_fields):
    days = np.maximum(np.random.default_rng(0).standard_normal((400, 1, 1)) - 0.5, 0) ** 2
    rain = record(days * skewed_fields(400, (4, 6)), "D").drop_vars("time")
    samples = fieldgen.load().sample(rain, 2048, steps=1)
    assert float(samples.mean()) == pytest.approx(float(rain.mean()), rel=0.15)
