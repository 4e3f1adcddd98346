"""Each case gets the season, the hour and the trend of its own date."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

INLAND = np.linspace(0, 1, 8)
"""The coast, at longitude 0, has no cycle and no trend, so a station there cannot reveal the date."""


def record(skewed_fields, times, signal):
    values = 280 + np.log(skewed_fields(len(times), (6, 8))) + np.multiply.outer(signal, INLAND)[:, None]
    coords = {"time": times, "lat": 45.0 + np.arange(6), "lon": np.arange(8.0)}
    return xr.DataArray(values, coords, tuple(coords), "t2m")


def inland(krige, context, times):
    station = pd.DataFrame({"time": times, "lat": 47, "lon": 0, "t2m": 280.0})
    members = krige(station, context, 32)
    return members.sel(lon=7).mean("lat") - 280


def test_the_season_and_the_trend(krige, skewed_fields):
    times = pd.date_range("2001-01", periods=240, freq="MS")
    context = record(
        skewed_fields, times, -10 * np.cos(np.pi * (times.month - 1) / 6) + 0.2 * (times.year - 2011)
    )
    members = inland(krige, context, ["2002-01-01", "2002-07-01", "2019-07-15"])
    np.testing.assert_allclose(members.mean("member"), [-11.8, 8.2, 11.6], atol=0.5)
    assert members.std("member").max() < 1
    undated = krige(pd.DataFrame({"lat": [47], "lon": 0, "t2m": 280.0}), context, 32)
    assert undated.sel(lon=7).std() > 4


def test_the_hour(krige, skewed_fields):
    times = pd.date_range("2021-03-01", periods=160, freq="6h")
    members = inland(
        krige,
        record(skewed_fields, times, -5 * np.cos(np.pi * times.hour / 12)),
        ["2021-03-10 00:00", "2021-03-10 12:00"],
    )
    np.testing.assert_allclose(members.mean("member"), [-5, 5], atol=0.5)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_date_beyond_the_record_is_held_to_it(krige, skewed_fields):
    times = pd.date_range("2021-01-01", periods=75)
    members = inland(krige, record(skewed_fields, times, np.linspace(0, 4, 75) ** 2 / 4), ["2021-08-01"])
    assert -1 < members.mean() < 6


@pytest.mark.parametrize("dry", [1.0, 0.0])
def test_rain_has_its_wet_season(area_means, krige, skewed_fields, dry):
    times = pd.date_range("2001-01", periods=240, freq="MS")
    rain = record(skewed_fields, times, np.zeros(240))
    rain = (np.exp(rain - 280) - dry).clip(0) * (3 + 2 * np.cos(np.pi * (rain.time.dt.month - 1) / 6))
    rain = rain.rename("pr")
    members = krige(rain[[0, 6]] * np.nan, rain, 64)
    expected = rain.mean().item() * np.array([5, 1]) / 3
    np.testing.assert_allclose(members.mean(["member", "lat", "lon"]), expected, rtol=0.3)
    coarse = rain[[0, 6]].coarsen(lat=2, lon=2).mean()
    means = area_means(krige(coarse, rain), lat=2, lon=2)
    assert abs(means.values - coarse.values[:, None]).max() < 1e-3


def test_a_member_is_coherent_through_consecutive_cases(krige, skewed_fields):
    values = lfilter([0.6], [1, -0.8], np.log(skewed_fields(92, (6, 8))), axis=0)
    coords = {"time": pd.date_range("2020-03-01", periods=92), "lat": np.arange(6.0), "lon": np.arange(8.0)}
    fields = xr.DataArray(values, coords, tuple(coords), "t2m")
    observed = fields[80:].where(fields.lon < 2)
    members = krige(observed, fields[:80], 4, calibrate=False).values
    assert np.nanmax(abs(members - observed.values[:, None])) < 1e-4
    apart = np.diff(members[..., 4:], axis=1)
    assert np.corrcoef(apart[1:].ravel(), apart[:-1].ravel())[0, 1] == pytest.approx(0.8, abs=0.15)
    np.testing.assert_allclose(
        krige(observed[:7], fields[:80], 2, calibrate=False), members[:7, :2], atol=2e-3
    )


@pytest.mark.parametrize("method", ["kriging", "model"])
def test_the_days_on_either_side_inform_a_hidden_day(model, skewed_fields, method):
    """For a first-order process with correlation 0.9, they leave √(0.19 / 1.81) = 0.32 of the spread."""
    values = lfilter([0.436], [1, -0.9], np.log(skewed_fields(230, (6, 8))), axis=0)[20:]
    coords = {"time": pd.date_range("2020-03-01", periods=210), "lat": np.arange(6.0), "lon": np.arange(8.0)}
    fields = xr.DataArray(values, coords, tuple(coords), "t2m")
    observed = fields[180:].copy()
    observed[1::3] = np.nan
    members = model.reconstruct(observed, fields[:180], 8, method=method, calibrate=False, steps=2)[1::3]
    error = np.sqrt(np.mean((members.mean("member").values - values[181::3]) ** 2)) / values.std()
    spread = np.sqrt(members.var("member", ddof=1).mean()) / values.std()
    assert 0.25 < error < 0.5
    assert 0.25 < spread < 0.55
