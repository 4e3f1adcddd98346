"""Guidance and drift wrap any denoiser, with no model."""

import pytest
import torch

from fieldgen.diffusion import multistep
from fieldgen.diffusion.drift import Groups, measure_drift
from fieldgen.diffusion.guidance import guide


def test_guidance_scales_the_departure_from_the_weaker_denoiser():
    def strong(noisy, angle):
        return noisy + angle

    noisy = torch.tensor([1.0, 2.0])
    assert guide(strong, 2)(noisy, 0.5).tolist() == [3, 5]
    assert guide(strong, 2, lambda noisy, angle: noisy)(noisy, 0.5).tolist() == [2, 3]


def test_the_drift_is_held_in_any_groups():
    rows = Groups(
        lambda latents: latents.square().mean(-1), lambda latents, gains: latents * gains[..., None]
    )
    pilot, noise = torch.randn(2, 1, 1024, 1, 3, 16, generator=torch.Generator().manual_seed(0))

    def uneven(noisy, angle):
        return noisy * torch.tensor([0.3, 0, -0.3])[:, None]

    def ratios(denoiser):
        return (rows.power(multistep(denoiser, lambda: noise)).mean(1) / rows.power(noise).mean(1)).flatten()

    assert ratios(uneven).tolist() == pytest.approx(
        torch.exp(torch.pi * torch.tensor([-0.3, 0, 0.3])).tolist(), rel=0.02
    )
    held = measure_drift(uneven, rows, pilot, hold_mean=False).correct(uneven, rows)
    assert ratios(held).tolist() == pytest.approx([1, 1, 1], abs=0.01)
