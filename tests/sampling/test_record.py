"""What samples take from a whole record, with a plain Gaussian in place of the model."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.fields import as_fields, describe
from fieldgen.fields.subsets import spread_in_time
from fieldgen.sampling.record import survey
from fieldgen.sampling.record.dates import Occasion
from fieldgen.sampling.record.record import Record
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


class Wild(Blends):
    """One sample in fifty runs away."""

    def draw(self, seed, indices):
        factors = np.where(np.array(indices) % 50 == 0, 6, 1)[:, None, None, None]
        return (self.mean + factors * (super().draw(seed, indices) - self.mean)).astype(np.float32)


def sampler(fields, make=Blends):
    fields, description = describe(fields, periodic=False)
    return RecordSampler(Record.of(survey.Survey(fields), description), make, 256)


def draw(fields, count=600, season=None, period=None, make=Blends):
    samples = sampler(fields, make).samples(Occasion.parse(season, period))
    values = samples.draw(0, range(count))
    return xr.DataArray(values, samples.coordinates(count), ("sample", "channel", "y", "x"))


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, *SHAPE))


def undated(values, name=None, **attrs):
    return xr.DataArray(values, dims=("sample", "y", "x"), name=name, attrs=attrs)


def together(units="", **variables):
    """Some variables as the channels of one undated record."""
    coords = {"channel": list(variables), "units": ("channel", np.broadcast_to(units, len(variables)))}
    return xr.DataArray(np.stack(list(variables.values()), 1), coords, ("sample", "channel", "y", "x"))


def dated(values, name="t2m", calendar="standard", freq="MS"):
    times = xr.date_range("1980-01-01", periods=len(values), freq=freq, calendar=calendar)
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
    drawer = sampler(np.maximum(warming() - 280, 0).rename("tp")).samples(Occasion())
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
        draw(fields, 1, **occasion)


def test_a_period_beyond_the_record_or_without_a_trend_is_warned_of():
    with pytest.warns(UserWarning, match="no climate projection"):
        draw(warming(), 1, period="2021-2030")
    with pytest.warns(UserWarning, match="No trend"):
        draw(dated(noise(240)), 1, period="1981-1990")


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


def test_a_wet_season_that_no_cell_shows_alone_is_found():
    wetness = 1 + 0.6 * np.cos(2 * np.pi * np.arange(120) / 12)[:, None, None]
    rain = dated(wetness * np.maximum(noise(120), 0) ** 2, "tp")
    wet, dry = (float(draw(rain, season=season).mean()) for season in ("January", "July"))
    assert (wet, dry) == pytest.approx((0.8, 0.2), abs=0.07)
    assert "a seasonal cycle of 1 harmonic" in sampler(rain).describe()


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


def test_all_of_a_long_record_is_used_and_never_read_at_once(monkeypatch):
    monkeypatch.setattr(survey, "VALUES_AT_ONCE", 500 * 30)
    values, asked, read = noise(5000), [], xr.Variable.__getitem__
    values[4321, 2, 2] = 8
    times = pd.date_range("2000", periods=5000)
    fields = xr.DataArray(dask.array.from_array(values, (500, *SHAPE)), {"time": times}, ("time", "y", "x"))

    def watched(variable, key):
        part = read(variable, key)
        asked.append(len(part) if part.ndim == 3 else 0)
        return part

    fields, description = describe(fields, periodic=False)
    monkeypatch.setattr(xr.Variable, "__getitem__", watched)
    record = survey.Survey(fields)
    RecordSampler(Record.of(record, description), Blends, 256).samples(Occasion())
    assert (record.high.max(), max(asked)) == (8, 500)


@pytest.mark.parametrize(
    ("freq", "count", "part", "period"),
    [("MS", 240, "month", 12), ("h", 24 * 55 * 20, "hour", 24), ("D", 7300, "month", 12)],
)
def test_a_few_fields_of_a_record_cover_its_year_and_its_day(freq, count, part, period):
    fields = as_fields(dated(np.zeros((count, 1, 2), np.float32), freq=freq))
    chosen = spread_in_time(fields, 20)
    phases = getattr(fields["time"].dt, part).values[chosen]
    assert len(set(phases)) >= 10
    assert abs(np.exp(2j * np.pi * phases / period).mean()) < 0.1
    assert (chosen * 20 // count).tolist() == list(range(20))


def test_the_daily_cycle_is_no_weather():
    hours = np.arange(240)[:, None, None] % 24
    samples = draw(dated(280 - 6 * np.cos(2 * np.pi * (hours - 3) / 24) + noise(240), freq="h"), 1200)
    by_hour = samples.groupby("hour")
    expected = 280 - 6 * np.cos(2 * np.pi * (np.arange(24) - 3) / 24)
    np.testing.assert_allclose(by_hour.mean(...), expected, atol=0.3)
    np.testing.assert_allclose(by_hour.std(...), 1, atol=0.2)


def test_the_sun_shines_by_day_alone():
    height = np.maximum(-np.cos(2 * np.pi * np.arange(480) / 24), 1e-9)[:, None, None].round(6)
    samples = draw(dated(height * (600 + 60 * noise(480)), "ssrd", freq="h"))
    night, noon = (samples[np.isin(samples["hour"], hours)] for hours in ([22, 23, 0, 1, 2], [11, 12, 13]))
    assert float(night.mean()) < 5
    assert float(noon.mean()) == pytest.approx(586, rel=0.1)
    assert float(noon.min()) > 200


def test_monthly_means_stamped_at_the_middle_have_no_hours():
    record = warming()
    middles = record["time"] + (record["time"].dt.days_in_month * 12).astype("timedelta64[h]")
    assert "hour" not in draw(record.assign_coords(time=middles), 1).coords


@pytest.mark.parametrize(("freq", "count"), [("MS", 24), ("MS", 240), ("D", 365), ("D", 1826)])
def test_a_cycle_with_steps_gives_each_season_its_own_mean(freq, count):
    record = dated(280 + noise(count), freq=freq)
    record = record + 12 * record["time.month"].isin([6, 7, 8])
    for season, mean in (("JJA", 292), ("May", 280), ("August", 292)):
        assert float(draw(record, 120, season).mean()) == pytest.approx(mean, abs=0.35)


def test_a_refit_keeps_the_terms_and_learns_nothing_from_the_other_fields():
    record = warming()
    record[108:] += 50 * (record["time.month"][108:] == 1)
    whole, nine_years = sampler(record), survey.Survey(as_fields(record[:108]))
    part = whole.refitted(whole.record.refitted(nine_years), Blends)
    assert "a trend" in part.describe() == whole.describe()
    assert "no trend" in sampler(record[:108]).describe()
    assert part.samples(Occasion((1,))).draw(0, range(200)).mean() == pytest.approx(270.4, abs=0.3)


def test_each_of_several_variables_keeps_its_bounds():
    cloud, humid = 1 / (1 + np.exp(-2 * noise(40))), 100 / (1 + np.exp(-2 - 2 * noise(40, 1)))
    samples = draw(together(["1", "K", "percent"], cloud=cloud, t2m=280 + noise(40, 2), rh=humid)).values
    for channel, greatest in ((0, 1), (2, 100)):
        assert 0 < samples[:, channel].min() < samples[:, channel].max() <= greatest
        assert (samples[:, channel] == greatest).mean() < 1e-3


@pytest.mark.parametrize(
    ("units", "period", "start"), [("degrees", 360, 0), ("degree", 360, -180), ("rad", 2 * np.pi, 0)]
)
def test_a_direction_gathers_across_the_ends_of_its_circle(units, period, start):
    turns = -0.03 + 0.1 * noise(60)
    samples = draw(undated(start + period * (turns % 1), "wind_direction", units=units)).values
    assert start <= samples.min() < samples.max() <= start + np.float32(period)
    waves = [np.exp(2j * np.pi * each).mean() for each in (turns, (samples - start) / period)]
    assert abs(waves[0] - waves[1]) < 0.04


def test_ordered_variables_never_cross_and_keep_their_gaps():
    low = 280 + 4 * noise(80)
    middle = low + np.exp(noise(80, 1))
    high = middle + np.exp(noise(80, 2))
    samples = draw(together("K", tmax=high, d2m=low, tmin=middle)).values
    for upper, lower, gaps in ((0, 2, high - middle), (2, 1, middle - low)):
        drawn = samples[:, upper] - samples[:, lower]
        assert drawn.min() >= 0
        np.testing.assert_allclose(*(np.quantile(one, [0.1, 0.5, 0.9]) for one in (drawn, gaps)), rtol=0.1)


@pytest.mark.parametrize(
    "positive", [np.exp(noise(60)), np.exp(3 * noise(60)), noise(60) ** 2 + noise(60, 1) ** 2]
)
def test_a_positive_variable_gets_no_zeros_and_keeps_its_small_values(positive):
    samples = draw(undated(positive)).values
    assert samples.min() > 0
    levels = [0.02, 0.5, 0.98]
    np.testing.assert_allclose(np.quantile(samples, levels), np.quantile(positive, levels), rtol=0.25)


@pytest.mark.parametrize(
    ("offset", "spread"), [(1e9, 10), (-1e12, 1), (0, 1e-60), (0, 1e60), (1e9 * (2 + noise(1, 5)), 10)]
)
def test_offsets_and_sizes_beyond_float32_are_kept(offset, spread):
    anomalies = (draw(undated(offset + spread * noise(200))).values[:, 0] - offset) / spread
    assert (anomalies.mean(), anomalies.std()) == pytest.approx((0, 1), abs=0.07)


def test_dependent_variables_stay_dependent_and_the_generator_sees_none_of_them():
    shown = []
    showers, steady = (np.maximum(noise(100, seed), 0) ** 2 for seed in (0, 1))
    heat = 280 + noise(100, 2)
    variables = {
        "tp": showers + steady,
        "cp": showers,
        "lsp": steady,
        "t2m": heat,
        "copy": heat,
        "f": 1.8 * heat - 459.67,
    }
    record = together(["mm"] * 3 + ["K", "K", "degF"], **variables).astype(np.float32)
    total, showers, steady, heat, copy, fahrenheit = draw(
        record, make=lambda fields: shown.append(fields) or Blends(fields)
    ).values.swapaxes(0, 1)
    assert shown[0].shape[1] == 3
    np.testing.assert_array_equal(copy, heat)
    np.testing.assert_allclose(fahrenheit, 1.8 * heat - 459.67, atol=1e-3)
    np.testing.assert_allclose(total, showers + steady, atol=1e-3)
    assert (total == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert heat.std() == pytest.approx(1, rel=0.1)


def test_shares_stay_positive_and_add_up_to_one():
    parts = np.exp([1.5 * noise(60, seed) for seed in range(3)])
    samples = draw(
        together(
            "1",
            **dict(
                zip(("ice_fraction", "water_fraction", "land_fraction"), parts / parts.sum(0), strict=True)
            ),
        )
    ).values
    assert samples.min() >= 0
    np.testing.assert_allclose(samples.sum(1), 1, atol=1e-4)


def test_wild_samples_end_near_the_records_extremes():
    heat = 280 + noise(1000) + 2 * noise(1000, 1)[:, :1, :1]
    samples = draw(undated(heat, "t2m"), 1000, make=Wild).values[:, 0]
    for true, drawn in ((heat, samples), (heat.mean((1, 2)), samples.mean((1, 2)))):
        assert true.max() < drawn.max() < true.max() + 0.2 * np.ptp(true)
        assert true.min() > drawn.min() > true.min() - 0.2 * np.ptp(true)


def test_wild_periodic_samples_are_scaled_whole():
    fields, description = describe(undated(noise(1000)), True)
    record = Record.of(survey.Survey(fields), description)
    samples = RecordSampler(record, Wild, 1000, periodic=True).samples(Occasion())
    raw, drawn = samples.drawer.draw(0, range(500)), samples.draw(0, range(500))
    assert abs(raw).max() > 1.5 * abs(fields).max() > abs(drawn).max()
    assert (
        min(np.corrcoef(one.ravel(), other.ravel())[0, 1] for one, other in zip(raw, drawn, strict=True))
        > 0.9999
    )


def test_a_short_record_does_not_cap_its_samples():
    assert float(draw(undated(noise(10)), 2000).std("sample").mean()) == pytest.approx(
        noise(10).std(0).mean(), rel=0.03
    )


def test_rain_that_a_generator_gathers_on_few_days_gets_the_records_area_means():
    class Gathered(Blends):
        def draw(self, seed, indices):
            days = np.array([np.random.default_rng([seed, 1, index]).normal() for index in indices])
            return super().draw(seed, indices) + days[:, None, None, None].astype(np.float32)

    rain = np.maximum(noise(1000) + 0.3 * noise(1000, 1)[:, :1, :1], 0) ** 2
    samples = draw(undated(rain, "tp"), 1000, make=Gathered).values[:, 0]
    true, drawn = rain.mean((1, 2)), samples.mean((1, 2))
    assert np.quantile(drawn, 0.98) == pytest.approx(np.quantile(true, 0.98), rel=0.15)
    assert drawn.max() < 1.3 * true.max()
    assert (samples == 0).mean() == pytest.approx((rain == 0).mean(), abs=0.04)
