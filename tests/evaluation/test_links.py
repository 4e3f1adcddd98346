"""Correlations, maps, rain, velocity and patches, against known answers."""

import numpy as np
import pytest
import xarray as xr
from scipy import fft

from fieldgen import FieldgenError
from fieldgen import evaluation as ev


def linked(smooth, correlation, seed):
    first, other = smooth(96, seed), smooth(96, seed + 50)
    second = correlation * first + np.sqrt(1 - correlation**2) * other
    hills = 10 * smooth(1, 99)
    return np.stack([280 + hills + first, 1e-3 * (hills + second)], axis=1)


@pytest.mark.parametrize("periodic", [True, False])
def test_shuffled_channels_lose_their_correlation_whatever_the_mean_maps_share(smooth, periodic):
    own, truth = linked(smooth, 0.7, 0), linked(smooth, 0.7, 1)
    truth[:, 1, :3, :6] = own[5, 0, 7, 7] = np.nan
    assert ev.cross_correlation_error(own, truth, periodic=periodic) < 0.05
    own[:, 1] = own[::-1, 1]
    assert ev.cross_correlation_error(own, truth, periodic=periodic) == pytest.approx(0.7, abs=0.04)
    with pytest.raises(FieldgenError, match="2 channels"):
        ev.cross_correlation_error(own[:, 0], truth[:, 0])


def test_a_channel_that_follows_a_slope_is_linked_too(smooth):
    height = smooth(64)
    slope = np.roll(height, -1, 2) - np.roll(height, 1, 2)
    assert abs(np.corrcoef(height.ravel(), slope.ravel())[0, 1]) < 1e-9
    assert ev.cross_correlation_error(np.stack([height, -slope], 1), np.stack([height, slope], 1)) > 1


@pytest.mark.parametrize("periodic", [True, False])
def test_a_signal_shared_by_all_places_gives_its_share_of_the_variance(periodic):
    random = np.random.default_rng(0)
    own, truth = random.standard_normal((2, 200, 9, 14))
    truth += np.resize([2, -2], 200)[:, None, None] + 30 * random.standard_normal((9, 14))
    assert ev.correlation_error(own, truth, periodic=periodic) == pytest.approx(0.8, abs=0.01)
    assert ev.correlation_error(5 * truth + 1, truth, periodic=periodic) < 1e-9


def test_maps_of_mean_and_spread(smooth):
    truth = 1e5 + 9 * smooth(1, 9) + smooth(30)
    mean, spread = truth.mean(axis=0), np.sqrt(truth.var(axis=0, ddof=1).mean())
    assert ev.mean_map_error(truth + 0.5, truth) == pytest.approx(0.5 / spread)
    assert ev.spread_map_error(truth + 0.5, truth) < 1e-6
    assert ev.spread_map_error(mean + 1.3 * (truth - mean), truth) == pytest.approx(0.3)
    assert ev.mean_map_error(truth[:, ::-1], truth) > 5


def test_rain_that_never_stops_has_the_right_dry_fraction_and_the_wrong_areas():
    truth, steady = np.zeros((2, 20, 4, 10))
    truth[:10], steady[..., :5] = 2e-3, 2e-3
    assert ev.dry_fraction_error(steady, truth) == 0
    assert ev.wet_area_error(steady, truth) == pytest.approx(0.5)
    assert ev.heavy_rain_error(steady, truth) == pytest.approx(0.5)
    assert ev.dry_fraction_error(truth + 1e-9, truth) == 0
    assert ev.dry_fraction_error(truth + 1e-9, truth, threshold=0) == 0.5


def test_velocity_gives_the_fluxes_of_its_vorticity_and_has_no_divergence(turbulence, region):
    k_y, k_x = fft.fftfreq(24, 1 / 24)[:, None], fft.rfftfreq(32, 1 / 24)
    stream = fft.rfft2(turbulence[:32]) / np.maximum(k_y**2 + k_x**2, 1e-9) * (np.hypot(k_y, k_x) > 0)
    u, v = fft.irfft2(1j * k_y * stream), fft.irfft2(-1j * k_x * stream)
    np.testing.assert_allclose(ev.energy_flux((u, v)), ev.energy_flux(turbulence[:32]), atol=1e-9)
    named = xr.Dataset({"v10": (("time", "y", "x"), v), "u10": (("time", "y", "x"), u)})
    assert ev.flux_error(-named, named) == pytest.approx(2)
    assert ev.divergence_error((v, -u), (u, v)) == pytest.approx(1)
    assert ev.divergence_error((u, v[::-1]), (u, v)) == pytest.approx(0.7, abs=0.3)
    assert ev.divergence_error((v, -u), (u, v), periodic=False) > 0.85

    # On a sphere, v ∝ 1 / cos(latitude) has no divergence, and u ∝ 1 / cos(latitude) no vorticity.
    secant = region(np.ones((2, 40, 8)))
    secant = secant / np.cos(np.deg2rad(secant["latitude"]))
    sheared, spreading = (secant * 0 + 1, secant), (secant, secant * 0 + 1)
    assert ev.divergence_error(sheared, spreading) == pytest.approx(1)


@pytest.mark.parametrize("periodic", [True, False])
def test_a_collage_is_caught_by_its_patches_alone(turbulence, periodic):
    context, random = turbulence[:12], np.random.default_rng(0)

    def tile():
        y, x = random.integers((12, 16))
        return context[random.integers(12), y : y + 12, x : x + 16]

    collage = np.array([np.block([[tile(), tile()], [tile(), tile()]]) for _ in range(16)])
    collage += 0.005 * collage.std() * random.standard_normal(collage.shape)
    assert ev.copy_rate(collage, context, periodic=periodic) == 0
    inside_a_tile = (16 / 20) * (24 / 28)
    assert ev.patch_copy_rate(collage, context, periodic=periodic) == pytest.approx(inside_a_tile, abs=0.1)
    assert ev.patch_copy_rate(turbulence[50:80], context, periodic=periodic) < 0.02
    assert (ev.patch_copy_rate(-context[..., ::-1], context, periodic=periodic) > 0.9) == periodic


def test_dry_patches_are_no_copies(smooth):
    own, context = (np.maximum(smooth(16, seed, (16, 24), 2) - 0.1, 0) for seed in (0, 1))
    context[:, :4, :4] = np.nan
    assert ev.patch_copy_rate(own, context, periodic=False) < 0.05
    assert ev.patch_copy_rate(context, context, periodic=False) > 0.9
