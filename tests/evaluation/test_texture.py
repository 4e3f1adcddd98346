import numpy as np
import pytest
from scipy import fft

from fieldgen import FieldgenError
from fieldgen.evaluation import melr, texture_error
from fieldgen.evaluation.baselines import gaussian_copula, iaaft

FLOOR = np.sqrt(2 / 32)


def test_true_fields_score_their_sampling_error_and_impostors_far_more(turbulence):
    own, truth = turbulence[:32], turbulence[32:64]
    assert texture_error(truth, truth) == 0
    assert texture_error(own, truth) == pytest.approx(FLOOR, rel=0.4)
    for impostor in (-own, own[..., ::-1], iaaft(own, 32), gaussian_copula(own, 32)):
        assert texture_error(impostor, truth) > 4 * FLOOR
    assert texture_error(-own[..., ::-1], truth) < 1.5 * FLOOR  # the flow's own mirror image


def test_texture_ignores_shifts_offsets_units_and_the_spectrum(turbulence, smooth):
    own, truth = turbulence[:32], turbulence[32:64]
    score = texture_error(own, truth)
    assert texture_error(3 * np.roll(own, (5, 9), (1, 2)) + 50, truth) == pytest.approx(score, rel=1e-3)
    assert texture_error(1e-20 * own, 1e-20 * truth) == pytest.approx(score, rel=1e-3)
    rough, soft = smooth(32, 0, (24, 32), 0.5), smooth(32, 1, (24, 32), 0.7)
    assert melr(rough, soft) > 0.4
    assert texture_error(rough, soft) < 2 * FLOOR


def test_regions_and_masks_keep_the_handedness(turbulence):
    hills = 20 * np.random.default_rng(0).standard_normal((16, 24))
    fields = turbulence[:, :16, :24] + hills
    fields[:, :4, :9] = np.nan
    fields[3, 8, 8] = fields[40] = np.nan
    own, truth = fields[:32], fields[32:64]
    assert texture_error(own, truth, periodic=False) < 1.5 * FLOOR
    assert texture_error(2 * hills - own, truth, periodic=False) > 2 * FLOOR


def test_scales_that_hold_only_round_off_are_left_out(smooth):
    low = np.hypot(fft.fftfreq(32)[:, None], fft.rfftfreq(48)) < 1 / 8
    own, truth = (fft.irfft2(fft.rfft2(smooth(32, seed, (32, 48))) * low) for seed in (0, 1))
    spikes = 1e-6 * np.random.default_rng(0).standard_normal(own.shape) ** 3
    assert texture_error(own + spikes, truth.astype("f4")) == pytest.approx(
        texture_error(own, truth), rel=1e-2
    )


@pytest.mark.parametrize("periodic", [True, False])
def test_dry_days_and_one_huge_storm_do_not_move_the_score(periodic, smooth):
    own, truth = (np.maximum(smooth(32, seed, (16, 24)) - 0.2, 0) for seed in (0, 1))
    score, dry = texture_error(own, truth, periodic=periodic), np.zeros((20, 16, 24))
    own[0] *= 1000
    assert texture_error(np.r_[own, dry], np.r_[truth, dry], periodic=periodic) == pytest.approx(
        score, rel=1e-3
    )
    assert texture_error(dry, truth) > 5


def test_each_channel_has_its_own_texture(turbulence):
    own, truth = turbulence[:32], turbulence[32:64]
    scores = texture_error(np.stack([own, -own], 1), np.stack([truth, truth], 1))
    np.testing.assert_allclose(scores, [texture_error(own, truth), texture_error(-own, truth)])


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (np.ones((4, 16, 20)), "blank"),
        (np.ones((1, 16, 20)), "at least 2"),
        (np.ones((4, 6, 20)), "8 pixels"),
    ],
)
def test_a_reference_without_texture_is_refused(truth, message):
    with pytest.raises(FieldgenError, match=message):
        texture_error(truth, truth)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("baseline", [iaaft, gaussian_copula])
def test_baselines_keep_values_spectrum_links_and_mask(baseline, periodic, smooth):
    heat = smooth(24, 0, (16, 24), 1.5)
    context = np.stack([280 + heat, np.maximum(heat + smooth(24, 1, (16, 24), 1.5), 0)], axis=1)
    context[:, :, :3, :5] = np.nan
    drawn = baseline(context, 48, 1, periodic=periodic)
    np.testing.assert_array_equal(drawn, baseline(context, 48, 1, periodic=periodic))
    np.testing.assert_array_equal(np.isnan(drawn[:24]), np.isnan(context))
    own, true = (each[:, :, 3:].swapaxes(0, 1).reshape(2, -1) for each in (drawn, context))
    assert own[1].min() == 0
    assert np.mean(own[1] == 0) == pytest.approx(np.mean(true[1] == 0), abs=0.03)
    assert np.corrcoef(own)[0, 1] == pytest.approx(np.corrcoef(true)[0, 1], abs=0.1)
    assert melr(drawn[:, 0], context[:, 0], True, periodic, fill=True) < 0.25
    assert np.nanmin(np.nanstd(drawn[:, None, 0] - context[:, 0], axis=(2, 3))) > 0.3 * heat.std()
