"""Samplers. Each takes a denoiser and a source of noise, and calls the denoiser once a step."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from fieldgen.diffusion.process import Denoiser, Noise, SubVP

# Where the sub-VP schedule ends. Noise prediction gives no velocity at π/2 itself.
_FIRST_ANGLE = float(SubVP.angle(torch.tensor(1.0, dtype=torch.float64)))


def multistep(denoiser: Denoiser, noise: Noise, steps: int = 16) -> Tensor:
    """Integrate the probability flow dz/dθ = v by second-order Adams–Bashforth, in equal steps of θ."""
    fields = noise()
    step = _FIRST_ANGLE / steps
    previous = None
    for index in range(steps):
        velocity = denoiser(fields, _FIRST_ANGLE - index * step)
        slope = velocity if previous is None else 1.5 * velocity - 0.5 * previous
        fields, previous = fields - step * slope, velocity
    return fields


def euler_maruyama(denoiser: Denoiser, noise: Noise, steps: int = 1000) -> Tensor:
    """Integrate the reverse sub-VP SDE, dy = (−½ β y − g² score) dt + g dW with g² = β (1 − α⁴).

    The last step adds no noise.
    """
    times = torch.linspace(1, SubVP.FIRST_TIME, steps + 1, dtype=torch.float64)
    fields = noise()
    for time, next_time in pairwise(times):
        alpha, sigma = map(float, SubVP.alpha_sigma(time))
        beta, step = float(SubVP.beta(time)), float(time - next_time)
        angle, scaled = math.atan2(sigma, alpha), fields / math.hypot(alpha, sigma)
        score = -(math.sin(angle) * scaled + math.cos(angle) * denoiser(scaled, angle)) / sigma
        variance = beta * (1 - alpha**4) * step
        fields = fields + 0.5 * beta * step * fields + variance * score
        if next_time > times[-1]:
            fields = fields + math.sqrt(variance) * noise()
    return fields


SAMPLERS: dict[str, Callable[..., Tensor]] = {"multistep": multistep, "euler-maruyama": euler_maruyama}
