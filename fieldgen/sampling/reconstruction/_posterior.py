"""Latents that agree with observations: from the model, or from its Gaussian alone, which is kriging.

At angle θ the model's estimate of the clean latent is ẑ = cos θ · z − sin θ · v. By Tweedie's formula its
covariance is sin²θ / cos θ · ∂ẑ/∂z, which for a Gaussian is sin²θ. Each step weighs the residual by the
Gaussian's covariance, spreads it by the model's, and leaves what remains to the Gaussian. That is one step of
moment matching (Rozet et al. 2024), and is exact where the model adds nothing to its Gaussian.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldgen.sampling.reconstruction._system import System

ROUGH_TOLERANCE, _FINAL_TOLERANCE = 0.03, 1e-3
_LEAST_SIGNAL = 0.1
"""A latent whose cos θ is below this is nearly all noise, and the model's slope along it is not believed."""
_RELINEARISATIONS = 8


class Group(NamedTuple):
    """Consecutive fields of a batch that were observed in the same way."""

    system: System
    fields: slice
    values: Tensor
    """(field, row)"""


def krige(
    groups: Sequence[Group],
    noise: Tensor,
    errors: Callable[[int, int], np.ndarray],
    tolerance: float = _FINAL_TOLERANCE,
) -> Tensor:
    """Correct draws of the Gaussian towards values with fresh noise. `errors(field, count)` draws that."""
    latents, variance = noise.clone(), noise.new_ones(())
    for system, fields, values in groups:
        fresh = [errors(field, values.shape[1]) for field in range(fields.start, fields.stop)]
        values, start = values + system.noise.sqrt() * system.noise.new_tensor(np.stack(fresh)), noise[fields]
        for _ in range(1 if system.is_linear else _RELINEARISATIONS):
            seen, slope = system.predict(latents[fields])
            residual = values - seen + system.forward(latents[fields] - start, slope)
            latents[fields] = start + system.solve(residual, slope, variance, -1, tolerance).pull
    return latents


class Steering:
    """Turns the model's velocity into that of the fields which agree with the observations."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups

    def __call__(self, number: int, noisy: Tensor, angle: Tensor, velocity: Tensor) -> Tensor:
        sin, cos = angle.sin(), angle.cos()
        self._variance, self._step = sin.square(), number
        clean = cos * noisy - sin * velocity
        self._targets = [group.values for group in self._groups]
        pull = self._pull(clean)
        slope = torch.autograd.grad(velocity, noisy, sin * pull)[0]
        pull -= slope * cos / (cos.square() + _LEAST_SIGNAL**2)
        pull += self._pull(clean + self._variance * pull)
        return velocity - sin * pull

    def finish(self, latents: Tensor) -> Tensor:
        """Take out the error of the last step, so that the latents give what that step aimed at."""
        return latents + self._variance * self._pull(latents)

    def _pull(self, clean: Tensor) -> Tensor:
        """Hᵀ λ for what the targets still hold beyond these latents. They lose what is put down to noise."""
        pulls = []
        for index, (system, fields, _) in enumerate(self._groups):
            seen, slope = system.predict(clean[fields])
            residual = self._targets[index] - seen
            weights, pull = system.solve(residual, slope, self._variance, self._step, ROUGH_TOLERANCE)
            self._targets[index] = self._targets[index] - system.noise * weights
            pulls.append(pull)
        return torch.cat(pulls)
