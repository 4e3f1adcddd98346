"""Correct the drift of variance along a sampling path.

In a whitening frame every shell has unit variance at every noise level, so the exact velocity has no
part along z: E[z·v] = 0, shell by shell. A trained network obeys this on noised true fields, but not on
its own imperfect samples, which lose variance on the way. The remedy is a linear term c(θ, k) z in
the velocity. It is measured once, on the training tasks, and regressed on the shape of their spectra.
Nothing is measured or rescaled when a new context is sampled.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.diffusion import Denoiser, multistep
from fieldgen.models.frames._shells import WhiteningFrame

STEPS = 16
_RIDGE = 0.05
_CELLS_A_CALL = 2**15


def _resample(values: Tensor, size: int) -> Tensor:
    """Linear interpolation along the last axis."""
    flat = functional.interpolate(
        values.reshape(1, -1, values.shape[-1]), size, mode="linear", align_corners=True
    )
    return flat.reshape(*values.shape[:-1], size)


def measure_drift(denoiser: Denoiser, frame: WhiteningFrame, noise: Tensor) -> Tensor:
    """Sample from `noise`, holding its power in each shell. Return the rates c, (channel, step, shell)."""
    start, rates = frame.shell_power(noise).mean(1, keepdim=True) + 1e-9, []
    batch = max(1, _CELLS_A_CALL // noise.shape[-2:].numel())

    def held(noisy: Tensor, angle: float) -> Tensor:
        velocity = torch.cat([denoiser(part, angle) for part in noisy.split(batch, 1)], 1)
        power, ahead, behind = (
            frame.shell_power(noisy + sign * velocity).mean(1, keepdim=True) + 1e-9 for sign in (0, 1, -1)
        )
        # The second term takes back, in about two steps, what the integrator's own error has changed.
        rate = (behind - ahead) / (4 * power) + torch.log(power / start) * STEPS / (2 * math.pi)
        rates.append(rate[0, 0])
        return velocity + frame.scale_shells(noisy, rate)

    multistep(held, lambda: noise, STEPS)
    return torch.stack(rates, 1)


class DriftCorrection(nn.Module):
    """The rates of the training tasks, and their ridge regression on a frame's summary."""

    summaries: Tensor
    rates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.empty(0))
        self.register_buffer("rates", torch.empty(0))

    def fit(self, summaries: Sequence[Tensor], rates: Sequence[Tensor]) -> None:
        self.summaries = torch.cat(list(summaries))
        self.rates = torch.stack([_resample(rate, rates[0].shape[-1]) for rate in rates])

    def forward(self, frame: WhiteningFrame) -> Tensor | None:
        """Rates for each context, (episode, channel, step, shell), or None before `fit`."""
        if not self.rates.numel():
            return None
        known = self.summaries.double()
        least, greatest = known.aminmax(dim=0)
        reach = (greatest - least) / 4
        offsets = frame.summary.double().clamp(least - reach, greatest + reach) - known.mean(0)
        known = known - known.mean(0)
        moments = known.T @ known
        ridge = (_RIDGE * moments.trace() + 0.1) * torch.eye(len(moments), device=moments.device)
        weights = 1 / len(known) + offsets @ torch.linalg.solve(moments + ridge, known.T)
        return _resample(torch.tensordot(weights, self.rates.double(), 1).float(), frame.shells.count)


def rates_at(rates: Tensor, angle: Tensor) -> Tensor:
    """The rates, (episode, field, channel, shell), of the step that is nearest each field's angle."""
    step = (STEPS * (1 - angle / (math.pi / 2))).round().clamp(0, STEPS - 1).long()
    return rates.transpose(1, 2).take_along_dim(step[..., None, None], 1)
