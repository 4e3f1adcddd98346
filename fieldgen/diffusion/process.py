"""The forward process z = cos θ · x + sin θ · ε, and the sub-VP schedule as a path along it."""

from collections.abc import Callable

import torch
from torch import Tensor

Denoiser = Callable[[Tensor, float], Tensor]
"""Maps noisy fields and their angle θ to the velocity."""

Noise = Callable[[], Tensor]
"""Returns a new batch of standard normal fields at each call."""


def per_field(values: Tensor) -> Tensor:
    """Let one number a field broadcast over (channel, y, x)."""
    return values[..., None, None, None]


def diffuse(clean: Tensor, noise: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """The noisy fields at `angle`, one angle a field, and the velocity that a denoiser should find."""
    cos, sin = per_field(angle.cos()), per_field(angle.sin())
    return cos * clean + sin * noise, cos * noise - sin * clean


class SubVP:
    """The sub-VP schedule (Song et al. 2021): β = 0.1 + 19.9 t, α = exp(−½ ∫β), σ = 1 − α²."""

    FIRST_TIME = 1e-4
    _START, _SLOPE = 0.1, 19.9

    @classmethod
    def beta(cls, time: Tensor) -> Tensor:
        return cls._START + cls._SLOPE * time

    @classmethod
    def alpha_sigma(cls, time: Tensor) -> tuple[Tensor, Tensor]:
        integral = cls._START * time + cls._SLOPE * time**2 / 2
        return torch.exp(-integral / 2), -torch.expm1(-integral)

    @classmethod
    def angle(cls, time: Tensor) -> Tensor:
        alpha, sigma = cls.alpha_sigma(time)
        return torch.atan2(sigma, alpha)

    @classmethod
    def time(cls, angle: Tensor) -> Tensor:
        """The inverse of `angle`, from tan θ = 2 sinh(½ ∫β)."""
        integral = 2 * torch.asinh(angle.tan() / 2)
        return 2 * integral / (cls._START + torch.sqrt(cls._START**2 + 2 * cls._SLOPE * integral))
