"""Guidance, as a wrapper of any denoiser."""

from torch import Tensor

from fieldgen.diffusion.process import Denoiser


def guide(denoiser: Denoiser, weight: float, weaker: Denoiser | None = None) -> Denoiser:
    """Multiply a denoiser's departure from a weaker one by `weight` (autoguidance, Karras et al. 2024).

    By default the weaker one is that of the standard normal, whose velocity is zero.
    """

    def guided(noisy: Tensor, angle: float) -> Tensor:
        base = weaker(noisy, angle) if weaker else 0
        return base + weight * (denoiser(noisy, angle) - base)

    return guided
