"""What samples take from a whole record, with a plain Gaussian in place of the model."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.io.canonical import as_fields
from fieldgen.sampling.record import survey
from fieldgen.sampling.record.dates import Occasion
from fieldgen.sampling.record.sampler import RecordSampler

SHAPE = (5, 6)


class Blends:
    """The Gaussian with the mean and the covariance of the fields that it is shown."""

    def __init__(self, shown):
        self.mean, self.anomalies = shown.mean(0), (shown - shown.mean(0)) / np.sqrt(len(shown))

    def draw(self, seed, indices):
        weights = [np.random.default_rng([seed, index]).normal(size=len(self.anomalies)) for index in indices]
        return (self.mean + np.tensordot(weights, self.anomalies, 1)).astype(np.float32)

    def pilot(self):
        return self.draw(99, range(400))


def sampler(fields, season=None, period=None, make=Blends):
    record = survey.Survey(as_fields(fields))
    return RecordSampler(record, lambda sets: list(map(make, sets)), Occasion.parse(season, period), 256)


def draw(fields, count=600, **occasion):
    drawer = sampler(fields, **occasion)
    return xr.DataArray(
        drawer.draw(0, range(count)), drawer.coordinates(count), ("sample", "channel", "y", "x")
    )


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *SHAPE))


def undated(values, name=None, **attrs):
    return xr.DataArray(values, dims=("sample", "y", "x"), name=name, attrs=attrs)


def dated(values, name="t2m", calendar="standard"):
    times = xr.date_range("1980-01-01", periods=len(values), freq="MS", calendar=calendar)
    return xr.DataArray(values, {"time": times}, ("time", "y", "x"), name)


def warming(calendar="standard"):
    """Forty years. July is 10 above the mean, with a third of January's spread, and each decade adds 1."""
    months = np.arange(480)[:, None, None]
    summer = -np.cos(2 * np.pi * months / 12)
    return dated(280 + 10 * summer + months / 120 + (2 - summer) * noise(480) / 2, calendar=calendar)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_samples_carry_a_month_and_follow_the_cycle(calendar):
    samples = draw(warming(calendar))
    assert np.bincount(samples["month"])[1:].tolist() == [50] * 12
    expected = 282 - 10 * np.cos(2 * np.pi * np.arange(12) / 12)
    np.testing.assert_allclose(samples.groupby("month").mean(...), expected, atol=0.4)


@pytest.mark.parametrize(
    ("season", "period", "mean", "spread"),
    [("July", "1980-1980", 290.05, 0.5), ("jul", (2019, 2019), 293.95, 0.5), ("1", 2000, 272, 1.5)],
)
def test_a_month_and_a_period_have_their_own_mean_and_spread(season, period, mean, spread):
    samples = draw(warming(), season=season, period=period)
    assert float(samples.mean()) == pytest.approx(mean, abs=0.1)
    assert float(samples.std("sample").mean()) == pytest.approx(spread, rel=0.12)


def test_winter_wraps_round_the_year_and_noise_has_no_cycle():
    assert set(draw(warming(), 9, season="DJF")["month"].values) == {12, 1, 2}
    assert "no seasonal cycle, and no trend" in sampler(dated(noise(240))).describe()


def test_links_between_variables_change_with_the_season():
    sign = np.where(np.isin(np.arange(480) % 12, [5, 6, 7]), -1, 1)[:, None, None]
    heat, wind = warming(), dated(sign * noise(480) + 0.5 * noise(480, 1))
    both = xr.concat([heat, wind], xr.DataArray(["t2m", "u10"], dims="channel"))
    for season, link in (("July", -0.89), ("Jan", 0.89)):
        samples = draw(both, season=season, period=2000)
        assert float(xr.corr(samples[:, 0], samples[:, 1])) == pytest.approx(link, abs=0.06)


def test_a_sample_depends_on_its_index_alone():
    drawer = sampler(np.maximum(warming() - 280, 0).rename("tp"))
    np.testing.assert_allclose(drawer.draw(0, range(7, 9)), drawer.draw(0, range(20))[7:9], atol=1e-4)


@pytest.mark.parametrize(
    ("fields", "occasion", "message"),
    [
        (undated(noise(9)), {"season": "JJA"}, "needs a date"),
        (dated(noise(5)), {"season": "JJA"}, "no field in Jun, Jul, Aug"),
        (dated(noise(24)), {"season": "summer"}, "no season"),
        (dated(noise(24)), {"period": "2020-1991"}, "first and last year"),
        (warming(), {"period": "2071-2100"}, "from 1961 to 2038"),
    ],
)
def test_an_occasion_that_the_record_cannot_serve_is_refused(fields, occasion, message):
    with pytest.raises(FieldgenError, match=message):
        sampler(fields, **occasion)


def test_a_period_beyond_the_record_or_without_a_trend_is_warned_of():
    with pytest.warns(UserWarning, match="no climate projection"):
        sampler(warming(), period="2021-2030")
    with pytest.warns(UserWarning, match="No trend"):
        sampler(dated(noise(240)), period="1981-1990")


@pytest.mark.parametrize(("threshold", "round_off"), [(0, 0), (-2.7, 0), (0, 1e-6)])
def test_rain_keeps_its_dry_fraction_and_its_tail(threshold, round_off):
    rain = np.maximum(noise(300) - threshold, 0) ** 2
    samples = draw(undated(rain + round_off * noise(300, 1), "tp"), 3000).values
    assert samples.min() == 0
    assert (samples == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.01)
    assert np.quantile(samples, 0.99) == pytest.approx(np.quantile(rain, 0.99), rel=0.1)
    assert rain.max() < samples.max() < 2 * rain.max()


def test_a_dry_season_is_drier():
    wetness = np.cos(2 * np.pi * np.arange(480) / 12)[:, None, None]
    rain = dated(np.maximum(noise(480) + wetness, 0) ** 2, "tp")
    for season, dry in (("January", 0.16), ("July", 0.84)):
        assert float((draw(rain, season=season) == 0).mean()) == pytest.approx(dry, abs=0.04)


def test_cloud_stays_between_its_piles_and_filled_land_stays_filled():
    cloud = np.clip(0.5 + 0.5 * noise(200), 0, 1)
    cloud[:, 0] = -9
    samples = draw(undated(cloud, "tcc")).values[:, 0]
    assert (samples[:, 0] == -9).all()
    assert (samples[:, 1:].min(), samples[:, 1:].max()) == (0, 1)
    assert (samples[:, 1:] == 1).mean() == pytest.approx(0.16, abs=0.02)


@pytest.mark.parametrize(
    ("name", "clipped"), [("convective_rain_rate", True), ("RAINNC", True), ("terrain_height", False)]
)
def test_only_an_amount_is_kept_above_zero(name, clipped):
    even = np.random.default_rng(0).uniform(0.01, 1, (50, *SHAPE))
    assert (draw(undated(even, name)).min() >= 0) == clipped


def test_cells_that_are_sometimes_missing_are_refused_or_masked():
    values = noise(12)
    values[3, 1, 2] = values[7] = np.nan
    with pytest.raises(FieldgenError, match=r"field 3 at y=1, x=2.*--mask-missing"):
        sampler(undated(values))
    with pytest.warns(UserWarning, match="1 of the 12 fields are blank"):
        masked = survey.with_one_mask(undated(values))
    assert np.argwhere(draw(masked, 4).isnull().any("sample").values).tolist() == [[0, 1, 2]]


def test_all_of_a_long_record_is_used_and_never_read_at_once(monkeypatch):
    monkeypatch.setattr(survey, "VALUES_AT_ONCE", 500 * 30)
    values, asked, read = noise(5000), [], xr.Variable.__getitem__
    values[4321, 2, 2] = 50
    times = pd.date_range("2000", periods=5000)
    fields = xr.DataArray(dask.array.from_array(values, (500, *SHAPE)), {"time": times}, ("time", "y", "x"))

    def watched(variable, key):
        part = read(variable, key)
        asked.append(len(part) if part.ndim == 3 else 0)
        return part

    fields = as_fields(fields)
    monkeypatch.setattr(xr.Variable, "__getitem__", watched)
    record = survey.Survey(fields)
    RecordSampler(record, lambda sets: list(map(Blends, sets)), Occasion(), 256)
    assert (record.high.max(), max(asked)) == (50, 500)
