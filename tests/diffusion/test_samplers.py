import math

import pytest
import torch

from fieldgen.diffusion import RECIPES, Path, diffuse, euler_maruyama, integrate, multistep
from fieldgen.diffusion.process import SubVP


def gaussian(mean, std):
    """The exact denoiser of N(mean, std²)."""

    def denoiser(noisy, angle):
        cos, sin = math.cos(angle), math.sin(angle)
        residual = (noisy - cos * mean) / (cos**2 * std**2 + sin**2)
        return cos * sin * (1 - std**2) * residual - sin * mean

    return denoiser


def stochastic(denoiser, noise):
    return integrate(denoiser, noise, Path.even(64)._replace(churn=1.0))


def normal(count):
    generator = torch.Generator().manual_seed(0)
    return lambda: torch.randn(count, generator=generator, dtype=torch.float64)


@pytest.mark.parametrize("sampler", [multistep, stochastic, euler_maruyama])
@pytest.mark.parametrize(("mean", "std"), [(0.0, 1.0), (0.7, 0.5), (-1.0, 1.5)])
def test_samples_a_known_gaussian(sampler, mean, std):
    samples = sampler(gaussian(mean, std), normal(20_000))
    assert samples.mean() == pytest.approx(mean, abs=0.04)
    assert samples.std() == pytest.approx(std, rel=0.03)


@pytest.mark.parametrize("sampler", [multistep, stochastic, euler_maruyama])
def test_finds_both_modes_in_their_shares(sampler):
    def two_points(noisy, angle):
        cos, sin = math.cos(angle), math.sin(angle)
        clean = torch.tanh(cos * noisy / sin**2 + math.log(3) / 2)
        return (cos * noisy - clean) / sin

    samples = sampler(two_points, normal(10_000))
    assert (samples > 0).double().mean() == pytest.approx(0.75, abs=0.02)
    assert (samples.abs() - 1).abs().median() < 0.02


def test_multistep_is_second_order():
    def run(steps):
        return multistep(gaussian(0.7, 0.5), normal(100), steps)

    coarse, fine = ((run(steps) - run(4096)).norm() for steps in (32, 64))
    assert math.log2(coarse / fine) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("sampler", "calls"), [(multistep, 16), (euler_maruyama, 1000)])
def test_default_cost(sampler, calls):
    angles = []
    sampler(lambda noisy, angle: angles.append(angle) or torch.zeros_like(noisy), normal(1))
    assert len(angles) == calls
    assert angles == sorted(angles, reverse=True)


def test_sub_vp_is_the_papers_schedule():
    time = torch.tensor([1e-4, 0.3, 1.0], dtype=torch.float64)
    alpha, sigma = SubVP.alpha_sigma(time)
    torch.testing.assert_close(alpha, torch.exp(-0.05 * time - 4.975 * time**2))
    torch.testing.assert_close(sigma, 1 - alpha**2)
    torch.testing.assert_close(SubVP.time(SubVP.angle(time)), time)


def test_the_papers_recipe_shows_sub_vp_fields_and_scores_the_noise():
    recipe, (clean, noise, error) = RECIPES["paper"], torch.randn(3, 5, 1, 4, 6, dtype=torch.float64)
    quantile = torch.linspace(0, 1, 5, dtype=torch.float64)
    angle = recipe.angle(quantile)
    noisy, target = diffuse(clean, noise, angle)

    def network(fields, time):
        torch.testing.assert_close(time, 1e-4 + (1 - 1e-4) * quantile)
        alpha, sigma = (value[:, None, None, None] for value in SubVP.alpha_sigma(time))
        torch.testing.assert_close(fields, alpha * clean + sigma * noise)
        return noise + error

    found = (recipe.velocity(network, noisy, angle) - target) * recipe.error_scale(angle)[:, None, None, None]
    torch.testing.assert_close(found, error)
