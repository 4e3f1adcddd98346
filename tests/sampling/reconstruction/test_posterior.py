"""The members have the right distribution, agree with what was observed, and stay in bounds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fieldgen
from fieldgen import FieldgenError
from fieldgen.models.readout.pilot import SamplingPlan
from fieldgen.sampling.reconstruction import Reconstructor
from fieldgen.training import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHAPE = (5, 6)
KNOWN = np.random.default_rng(0).random(SHAPE) < 0.3


@pytest.fixture
def no_network(monkeypatch):
    """The readout model with no velocity."""
    monkeypatch.setattr(SamplingPlan, "denoiser", lambda _, noisy, time: 0 * noisy)


def fitted(model, context, periodic=None, steps=None):
    return Reconstructor(model.fit(context, periodic=periodic, steps=steps))


def dense_kriging(reader, observed, noise):
    """The textbook formulas, from the mean and the covariance of draws with nothing observed."""
    draws = reader.given(observed * np.nan, 8000, 1, method="kriging").compute().values.reshape(8000, -1)
    centre, covariance, known = draws.mean(0), np.cov(draws.T), ~np.isnan(observed).ravel()
    gain = np.linalg.solve(covariance[known][:, known] + noise**2 * np.eye(known.sum()), covariance[known]).T
    mean = centre + gain @ (observed.ravel() - centre)[known]
    return mean, covariance - gain @ covariance[known]


def assert_is_kriging(reader, observed, noise, method="model", count=1000):
    members = (
        reader.given(observed, count, noise=noise, method=method, calibrate=False)
        .compute()
        .values.reshape(count, -1)
    )
    mean, covariance = dense_kriging(reader, observed, noise)
    variance = covariance.diagonal().max()
    assert abs(members.mean(0) - mean).max() < 0.13 * variance**0.5
    assert abs(np.cov(members.T) - covariance).max() < 0.16 * variance
    assert members.var(0).sum() == pytest.approx(covariance.trace(), rel=0.06)


@pytest.mark.parametrize(
    ("method", "periodic", "noise"), [("model", True, 0), ("model", False, 0.3), ("kriging", False, 0.3)]
)
def test_with_the_network_at_zero_it_is_kriging(model, no_network, skewed_fields, method, periodic, noise):
    fields = np.log(skewed_fields(25, SHAPE))
    reader = fitted(model, fields[1:], periodic)
    assert_is_kriging(reader, np.where(KNOWN, fields[0], np.nan), noise, method)


@pytest.mark.parametrize("periodic", [True, False])
def test_a_run_of_the_whitened_model(make_family, skewed_fields, tmp_path, periodic):
    settings = {"widths": [4], "depth": 1, "drift": "off"}
    path = train(
        make_family(periodic), tmp_path / "run", model="whitened", steps=1, settings=settings, progress=False
    )
    run, fields = fieldgen.load(path, device="cpu"), np.log(skewed_fields(25, SHAPE))
    observed = np.where(KNOWN, fields[0], np.nan)
    members = run.reconstruct(observed, fields[1:], 2, steps=3).values[0]
    np.testing.assert_allclose(members[:, KNOWN], [fields[0][KNOWN]] * 2, atol=1e-5)
    assert (members[0] != members[1])[~KNOWN].all()
    run._model.denoiser = lambda reading: lambda noisy, angle: 0 * noisy
    assert_is_kriging(fitted(run, fields[1:]), observed, 0)


@pytest.fixture(scope="module")
def reader(model, skewed_fields):
    return fitted(model, skewed_fields(8), periodic=True, steps=3)


@pytest.fixture(scope="module")
def clouded(skewed_fields):
    """Three cases with gaps of their own. Nothing is seen of the first."""
    share = np.array([0, 0.3, 0.7])[:, None, None]
    return np.where(np.random.default_rng(1).random((3, 12, 16)) < share, skewed_fields(3, seed=1), np.nan)


def test_members_agree_and_do_not_depend_on_the_batch(reader, clouded):
    members = reader.given(clouded, 3, seed=5).compute().values
    assert np.nanmax(abs(members - clouded[:, None])) < 1e-5
    assert (members.std(1)[np.isnan(clouded)] > 0).all()
    np.testing.assert_allclose(reader.given(clouded[:2], 2, seed=5).compute(), members[:2, :2], atol=2e-3)


def test_nothing_observed_gives_ordinary_samples(model, clouded, skewed_fields):
    context = np.log(skewed_fields(8))
    samples = model.sample(context, 2, seed=5, periodic=True, steps=8).values
    members = model.reconstruct(clouded[[0, 0]], context, 2, seed=5, periodic=True, steps=8).values
    # Their steps differ a little, since observations pull from the very start.
    assert (members[0] - samples).std() < 0.25 * samples.std()
    assert (members[1] - members[0]).std() > samples.std()


def test_members_stay_finite_around_a_value_far_beyond_the_context(reader, skewed_fields):
    observed = np.full((12, 16), np.nan)
    observed[3:5, 3:5] = 6 * skewed_fields(8).max()
    assert np.isfinite(reader.given(observed, 1).compute()).all()


def test_noise_loosens_the_agreement(reader, clouded):
    misfit = np.sqrt(np.nanmean((reader.given(clouded[2], 4, noise=0.1).compute().values - clouded[2]) ** 2))
    assert 0.03 < misfit < 0.12


def test_the_model_beats_kriging_where_fields_are_not_gaussian(model, skewed_fields):
    fields = np.tanh(6 * np.log(skewed_fields(20, (16, 16), 1.5)))
    observed = np.where(np.random.default_rng(0).random((16, 16)) < 0.4, fields[16:], np.nan)
    reader = fitted(model, fields[:16], periodic=True, steps=6)
    own, kriged = (
        abs(reader.given(observed, 2, method=method).compute().values - fields[16:, None]).mean()
        for method in ("model", "kriging")
    )
    assert own < 0.9 * kriged


@pytest.mark.parametrize("method", ["model", "kriging"])
def test_rain_keeps_its_totals_and_its_dry_cells(model, skewed_fields, method):
    rain = xr.DataArray(np.maximum(skewed_fields(10, (8, 12)) - 1.2, 0), dims=("sample", "y", "x"), name="tp")
    coarse = rain[8:].coarsen(y=2, x=2).mean()
    members = model.reconstruct(coarse, rain[:8], 2, periodic=False, steps=3, method=method)
    totals = members.coarsen(y=2, x=2).mean().values
    np.testing.assert_allclose(totals, np.stack([coarse] * 2, 1), rtol=1e-4)
    assert members.min() == 0
    assert (members.values == 0).mean() == pytest.approx((rain.values[8:] == 0).mean(), abs=0.15)


def test_kriged_rain_is_as_heavy_as_the_records(krige, skewed_fields):
    rain = 10 * np.maximum(np.log(skewed_fields(25, (16, 16), 1.5)) - 0.2, 0) ** 1.3
    rain = xr.DataArray(rain, dims=("sample", "y", "x"), name="pr")
    unobserved = krige(rain[0] * np.nan, rain[1:], 128, periodic=False)
    assert np.quantile(unobserved, 0.999) == pytest.approx(np.quantile(rain[1:], 0.999), rel=0.2)
    places = np.random.default_rng(0).integers(16, size=(2, 30))
    gauges = pd.DataFrame({"y": places[0], "x": places[1], "pr": rain.values[0, *places]})
    members = krige(gauges, rain[1:], 64, periodic=False)
    assert members.max() < 1.3 * rain.max()
    assert abs(members.values[0][:, *places] - gauges["pr"].values).max() < 0.1 * rain.std()
    flood = krige(gauges[:1].assign(pr=2 * rain.max().item()), rain[1:], periodic=False)
    np.testing.assert_allclose(flood.values[0, :, *places[:, 0]], 2 * rain.max(), rtol=0.01)


def test_an_inferred_variable_gives_way_to_an_observed_one(krige, weather, skewed_fields):
    dew_point = (weather - (skewed_fields(19, (8, 12), seed=3) - 0.7).clip(0)).assign_attrs(units="K")
    members = krige(dew_point[16:].rename("d2m"), xr.Dataset({"t2m": weather[:16], "d2m": dew_point[:16]}), 8)
    assert (members.sel(channel="d2m") <= members.sel(channel="t2m")).all()
    assert abs(members.sel(channel="d2m").values - dew_point.values[16:, None]).max() < 1e-3


@pytest.mark.parametrize("dated", [True, False])
def test_directions_are_interpolated_through_north(krige, weather, dated):
    wind = ((350 + 10 * (weather - 280)) % 360).rename("wind_direction").assign_attrs(units="degree")
    observed = wind[16:].where(wind.longitude % 2 == 0)
    members = krige(observed if dated else observed.values, wind[:16], 8)
    assert 0 <= members.min() <= members.max() <= 360
    assert abs((members.values - wind.values[16:, None] + 180) % 360 - 180).mean() < 6


def test_a_large_offset_keeps_its_digits(krige, skewed_fields):
    fields = 1e9 + 10 * np.log(skewed_fields(17).astype(float))
    observed = np.where(np.arange(16) < 8, fields[16], np.nan)
    members = krige(observed, fields[:16], 16, periodic=True).values[0]
    assert np.nanmax(abs(members - observed)) < 1e-3
    assert members[..., 10:14].std() == pytest.approx(fields.std(), rel=0.3)


def test_a_range_of_values_and_a_mask_are_kept(krige, weather, area_means):
    fields = (weather - 280).clip(-2, 2).assign_attrs(value_range=(-2, 2)).where(weather.longitude != 0)
    coarse = fields[16:].coarsen(latitude=2, longitude=2).mean()
    members = krige(coarse, fields[:16])
    assert (members.min(), members.max()) == (-2, 2)
    assert (members.isnull() == (members.longitude == 0)).all()
    assert abs(area_means(members, latitude=2, longitude=2).values - coarse.values[:, None]).max() < 1e-3


def test_a_model_with_no_gaussian_is_refused(small_family, skewed_fields, tmp_path):
    run = fieldgen.load(train(small_family, tmp_path / "run", model="kernel", steps=1, progress=False))
    with pytest.raises(FieldgenError, match="cannot reconstruct"):
        run.reconstruct(skewed_fields(1), skewed_fields(8))
