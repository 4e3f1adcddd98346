import numpy as np
import pytest
import torch
from scipy.fft import dctn

from fieldgen.evaluation import melr
from fieldgen.models import Layout
from fieldgen.models.frames import PeriodicFrame, RegionalFrame
from fieldgen.models.frames.spectrum_prior import SpectrumPrior
from fieldgen.models.frames.standard import StandardFrame

ISOTROPIC = ("shift_x", "shift_y", "flip_x", "flip_y", "transpose")


def fit(kind, fields, symmetries=()):
    layout = Layout(channels=1, shape=fields.shape[1:], periodic=kind is PeriodicFrame, symmetries=symmetries)
    return kind(torch.tensor(fields)[None, :, None], layout)


def gaussian_fields(frame, shape, count=2000):
    return frame.decode(torch.randn(1, count, 1, *shape, generator=torch.Generator().manual_seed(0)))[
        0, :, 0
    ].numpy()


@pytest.mark.parametrize("kind", [PeriodicFrame, RegionalFrame, StandardFrame])
@pytest.mark.parametrize("shape", [(12, 16), (15, 9)])
@pytest.mark.parametrize("count", [2, 40])
def test_decoding_undoes_encoding(skewed_fields, kind, shape, count):
    frame = fit(kind, 280 + skewed_fields(count, shape))
    others = torch.tensor(280 + skewed_fields(5, shape, seed=1))[None, :, None]
    torch.testing.assert_close(frame.decode(frame.encode(others)), others, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("kind", "symmetries"), [(PeriodicFrame, ISOTROPIC), (PeriodicFrame, ()), (RegionalFrame, ())]
)
def test_white_noise_decodes_to_the_contexts_spectrum(skewed_fields, kind, symmetries):
    context = skewed_fields(64)
    samples = gaussian_fields(fit(kind, context, symmetries), (12, 16))
    assert melr(samples, context, periodic=kind is PeriodicFrame) < 0.03


@pytest.mark.parametrize("kind", [PeriodicFrame, RegionalFrame])
def test_shell_gains_scale_shell_power(skewed_fields, kind):
    frame, latents = fit(kind, skewed_fields(20)), torch.randn(1, 3, 1, 12, 16)
    gains = torch.linspace(0.5, 2, frame.shells.count)
    scaled = frame.scale_shells(latents, gains)
    torch.testing.assert_close(
        frame.shell_power(scaled), frame.shell_power(latents) * gains**2, rtol=1e-3, atol=1e-5
    )


def test_the_periodic_loss_is_one_for_white_errors_and_favours_large_scales():
    noise = np.random.default_rng(0).standard_normal((512, 16, 16), np.float32)
    frame, point = fit(PeriodicFrame, noise, ISOTROPIC), torch.zeros(1, 1, 1, 16, 16)
    point[..., 0, 0] = 16
    assert frame.mean_square(point) == pytest.approx(1)
    slow, fast = (torch.cos(2 * torch.pi * k * torch.arange(16) / 16).expand_as(point) for k in (1, 4))
    flat = 0.4 / 2  # The share of the loss that ignores scale, for a wave of variance 1/2.
    assert (frame.mean_square(slow) - flat) / (frame.mean_square(fast) - flat) == pytest.approx(16, rel=0.02)


def test_modes_that_the_context_lacks_stay_empty(skewed_fields):
    hat = np.fft.rfft2(skewed_fields(16).astype(float))
    hat[:, 0, 0] = hat[:, 6] = hat[:, :, 8] = 0
    samples = gaussian_fields(
        fit(PeriodicFrame, np.fft.irfft2(hat).astype(np.float32), ISOTROPIC), (12, 16), 8
    )
    found = np.abs(np.fft.rfft2(samples))
    assert max(found[:, 0, 0].max(), found[:, 6].max(), found[:, :, 8].max()) < 1e-4


def test_a_periodic_frame_keeps_a_steady_pattern(skewed_fields):
    pattern = np.cos(2 * np.pi * 3 * np.arange(12) / 12)[:, None].astype(np.float32)
    samples = gaussian_fields(fit(PeriodicFrame, pattern + skewed_fields(64), ("shift_x",)), (12, 16))
    np.testing.assert_allclose(samples.mean(0) - samples.mean(), pattern * np.ones(16), atol=0.1)


def test_a_regional_frame_keeps_the_maps_of_mean_and_spread(skewed_fields):
    relief, spread = np.arange(12, dtype=np.float32)[:, None], np.linspace(1, 3, 16, dtype=np.float32)
    weather = np.random.default_rng(0).standard_normal((200, 1, 1), np.float32)
    context = 280 + relief + spread * weather + 0.3 * skewed_fields(200)
    samples = gaussian_fields(fit(RegionalFrame, context), (12, 16))
    np.testing.assert_allclose(samples.mean(0), context.mean(0), atol=0.2)
    assert np.corrcoef(samples.std(0).ravel(), context.std(0).ravel())[0, 1] > 0.9


def test_a_regional_frame_uses_the_orthonormal_cosine_transform(skewed_fields):
    fields = skewed_fields(3)
    modes = fit(RegionalFrame, fields)._to_modes(torch.tensor(fields))
    np.testing.assert_allclose(modes, dctn(fields, axes=(1, 2), norm="ortho"), atol=1e-5)


class TestSpectrumPrior:
    shells = torch.arange(10.0, dtype=torch.float64)

    def spectra(self, slope, count, generator):
        return torch.exp(-slope * self.shells + 0.4 * torch.randn(count, 1, 10, generator=generator) - 0.08)

    @pytest.fixture
    def generator(self):
        return torch.Generator().manual_seed(0)

    @pytest.fixture
    def prior(self, generator):
        prior = SpectrumPrior()
        prior.fit([self.spectra(slope, 500, generator) for slope in (0.2, 0.4, 0.8, 1.0)])
        return prior

    def errors(self, prior, spectra, truth):
        own = spectra.mean(1)
        return [float((estimate.log() - truth).abs().mean()) for estimate in (own * prior(spectra), own)]

    @pytest.mark.parametrize(("slope", "level", "bound"), [(0.6, 0, 0.4), (1.2, 0, 0.4), (0.6, 9, 0.7)])
    def test_beats_four_fields_on_a_related_task(self, prior, generator, slope, level, bound):
        spectra = torch.stack([self.spectra(slope, 4, generator) for _ in range(100)]) * np.exp(level)
        corrected, own = self.errors(prior, spectra, level - slope * self.shells)
        assert corrected < bound * own

    @pytest.mark.parametrize("place", [0.55, 1.15])
    def test_follows_a_bent_sweep_between_its_tasks_and_past_them(self, generator, place):
        def bend(place):
            return torch.sin(3 * place * self.shells / 9 + self.shells) * place / 2

        def spectra(place, count):
            return self.spectra(place, count, generator) * bend(place).exp()

        prior = SpectrumPrior()
        prior.fit([spectra(known, 2000) for known in np.linspace(0, 1, 10)])
        contexts, truth = (
            torch.stack([spectra(place, 8) for _ in range(100)]),
            bend(place) - place * self.shells,
        )
        with_sweep = self.errors(prior, contexts, truth)[0]
        prior.sweep = torch.empty(0)
        assert with_sweep < 0.9 * self.errors(prior, contexts, truth)[0]

    def test_tasks_that_are_all_alike_make_a_sweep_of_one_point(self, generator):
        prior, task = SpectrumPrior(), self.spectra(0.6, 500, generator)
        prior.fit([task] * 3)
        corrected, own = self.errors(prior, self.spectra(0.6, 4, generator)[None], -0.6 * self.shells)
        assert corrected < own / 2

    def test_leaves_an_unrelated_task_alone(self, prior, generator):
        spectra = self.spectra(0.6, 4, generator)[None] * torch.exp(3 * torch.cos(2 * self.shells))
        torch.testing.assert_close(
            prior(spectra), torch.ones(1, 1, 10, dtype=torch.float64), atol=1e-3, rtol=0
        )


@pytest.mark.parametrize("kind", [PeriodicFrame, RegionalFrame, StandardFrame])
@pytest.mark.parametrize("step", [0, 0.1])
def test_what_a_flat_context_lacks_does_not_blow_a_query_up(skewed_fields, kind, step):
    """As in a plain colour channel, each field of the context is uniform."""
    frame = fit(kind, (0.3 + step * np.arange(5))[:, None, None] * np.ones((12, 16)))
    assert frame.encode(torch.tensor(skewed_fields(2))[None, :, None]).abs().max() < 1000
