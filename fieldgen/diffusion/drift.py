"""Correct the drift of a sampling path's first two moments, as a wrapper of any denoiser.

Whitened fields have zero mean and unit variance in every group of modes, such as a shell of wavenumber,
at every noise level. So the exact velocity has E[v] = 0 and, group by group, E[z·v] = 0. A trained
network obeys this on noised true fields, but not on its own imperfect samples, which lose variance on the
way. The remedy is an affine term c(θ, k) z + b(θ) in the velocity, measured along a pilot path. Groups do
not stop power from moving between patterns within one, so a few directions of z can be held too, by a
matrix M(θ).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fieldgen.core.devices import fields_at_once
from fieldgen.diffusion._samplers import multistep
from fieldgen.diffusion.process import Denoiser

STEPS = 16
_STEP = math.pi / 2 / STEPS


class Groups(NamedTuple):
    """A division of latents, (episode, field, channel, y, x), into groups of modes."""

    power: Callable[[Tensor], Tensor]
    """From latents to the mean power of each group, (episode, field, channel, group)."""
    scale: Callable[[Tensor, Tensor], Tensor]
    """From latents and a gain for each group to the latents with their groups multiplied."""


@dataclass(frozen=True)
class Drift:
    """The rates c, (step, episode, 1, channel, group), and perhaps the offsets b, one latent a step."""

    rates: Tensor
    offsets: Tensor | None = None
    directions: Tensor | None = None
    """Orthonormal latents, (episode, direction, cell)."""
    couplings: Tensor | None = None
    """M, (step, episode, direction, direction)."""

    def correct(self, denoiser: Denoiser, groups: Groups) -> Denoiser:
        """The denoiser with this drift taken out."""

        def corrected(noisy: Tensor, angle: float) -> Tensor:
            step = min(STEPS - 1, round(STEPS - angle / _STEP))
            velocity = denoiser(noisy, angle) + groups.scale(noisy, self.rates[step])
            if self.directions is not None and self.couplings is not None:
                velocity = velocity + _coupled(noisy, self.directions, self.couplings[step])
            return velocity if self.offsets is None else velocity + self.offsets[step]

        return corrected


def _coupled(noisy: Tensor, directions: Tensor, coupling: Tensor) -> Tensor:
    return (noisy.flatten(2).double() @ directions.mT @ coupling @ directions).float().view_as(noisy)


def _fit_coupling(noisy: Tensor, velocity: Tensor, directions: Tensor) -> Tensor:
    """The M that cancels the velocity's regression on the latents, along the directions."""
    places, speeds = (one.flatten(2).double() @ directions.mT for one in (noisy, velocity))
    return -torch.linalg.solve_ex(places.mT @ places, places.mT @ speeds).result


def with_unit_power(noise: Tensor, groups: Groups) -> Tensor:
    """Scale noise to its expected power in each group. The drift that is measured on it scatters less."""
    power = groups.power(noise).mean(1, keepdim=True)
    return groups.scale(noise, torch.where(power > 0, power.rsqrt(), 1))


def measure_drift(
    denoiser: Denoiser,
    groups: Groups,
    noise: Tensor,
    hold_mean: bool,
    directions: Tensor | None = None,
) -> Drift:
    """Sample from `noise`, holding its power in each group, and record what that takes."""

    def power(latents: Tensor) -> Tensor:
        return groups.power(latents).mean(1, keepdim=True) + 1e-9

    def held(noisy: Tensor, angle: float) -> Tensor:
        velocity = torch.cat([denoiser(part, angle) for part in noisy.split(batch, 1)], 1)
        if hold_mean:
            offsets.append(-velocity.mean(1, keepdim=True))
            velocity = velocity + offsets[-1]
        if directions is not None:
            couplings.append(_fit_coupling(noisy, velocity, directions))
            velocity = velocity + _coupled(noisy, directions, couplings[-1])
        along = (power(noisy + velocity) - power(noisy - velocity)) / (4 * power(noisy))
        # The second term takes back, at each step, half of what the integrator's own error has changed.
        rates.append(-along + torch.log(power(noisy) / start) / (4 * _STEP))
        return velocity + groups.scale(noisy, rates[-1])

    rates: list[Tensor] = []
    offsets: list[Tensor] = []
    couplings: list[Tensor] = []
    start, batch = power(noise), fields_at_once(noise)
    multistep(held, lambda: noise, STEPS)
    offset, coupling = (torch.stack(steps) if steps else None for steps in (offsets, couplings))
    return Drift(torch.stack(rates), offset, directions, coupling)
