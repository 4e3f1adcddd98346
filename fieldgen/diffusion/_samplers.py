"""Samplers. Each takes a denoiser and a source of noise, and calls the denoiser once a step."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from fieldgen.diffusion.process import Denoiser, Noise, SubVP

# Where the sub-VP schedule ends. Noise prediction gives no velocity at π/2 itself.
_FIRST_ANGLE = float(SubVP.angle(torch.tensor(1.0, dtype=torch.float64)))


class Path(NamedTuple):
    """The times at which a denoiser is called, and then the last one. They fall smoothly."""

    times: Sequence[float]
    angle: Callable[[float], Tensor] = torch.tensor
    """The angle at a time. It may differ between latents, and by default it is the time itself."""
    churn: float = 0.0
    """At 0 the path follows the probability flow, and at 1 the reverse diffusion."""
    first: float = 1.0
    """The weight of the first velocity. Above 1 it stands in for earlier times that the path leaves out."""

    @classmethod
    def even(cls, steps: int) -> "Path":
        """Equal steps, for latents whose modes all have unit variance."""
        return cls([_FIRST_ANGLE * (1 - index / steps) for index in range(steps + 1)])

    @classmethod
    def crowded(cls, steps: int) -> "Path":
        """Short steps at both ends, for latents with strong and weak modes.

        A mode of amplitude a takes shape where tan θ is near a. Equal steps would pass over those angles.
        """
        shares = (math.sin(math.pi / 2 * (1 - index / steps)) ** 2 for index in range(steps + 1))
        return cls([_FIRST_ANGLE * share for share in shares])


def integrate(denoiser: Denoiser, noise: Noise, path: Path) -> Tensor:
    """Solve dz = (η z tan θ + (1 + η) v) dθ + √(2 η tan θ) dW, where η is the churn.

    The linear part and the noise are exact, so a Gaussian stays one in any number of steps. With no churn the
    velocity is extrapolated to the middle of each step, which is second-order Adams–Bashforth. Fresh noise
    would make that unstable. The last step adds no noise.
    """
    fields, before = noise(), None
    for time, next_time in pairwise(path.times):
        slope = velocity = denoiser(fields, time)
        if before is None:
            slope = path.first * velocity
        elif not path.churn:
            slope = velocity + (velocity - before) / 2
        before, angle, next_angle = velocity, path.angle(time), path.angle(next_time)
        move = (angle - next_angle) * slope
        if path.churn and next_time != path.times[-1]:
            kept, half = (
                (one.cos() / next_angle.cos()) ** path.churn for one in (angle, angle.lerp(next_angle, 0.5))
            )
            fields = kept * fields + (1 - kept.square()).clamp_min(0).sqrt() * noise()
            move = (1 + path.churn) * half * move
        fields = fields - move
    return fields


def multistep(
    denoiser: Denoiser, noise: Noise, steps: int = 16, path: Callable[[int], Path] = Path.even
) -> Tensor:
    """Integrate the probability flow dz/dθ = v, by default in equal steps of θ."""
    return integrate(denoiser, noise, path(steps))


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
