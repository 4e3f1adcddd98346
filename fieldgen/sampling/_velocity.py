"""A periodic velocity with no divergence is sampled as its vorticity, so that its samples have none either.

Programs differ in how they take a derivative and in which axis u lies along. The context shows which of those
conventions it obeys, and the samples obey the same one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy import fft

_MOST_DIVERGENCE = 1e-3
"""As a share of the vorticity, both as root mean squares."""
_FIELDS_TESTED = 4
_MEAN_STREAM = 2
# What each kind of derivative multiplies a wave by, given its change of phase from cell to cell.
_DERIVATIVES = (
    lambda phase: 1j * phase * (np.abs(phase) < np.pi),
    lambda phase: 1j * np.sin(phase) * (np.abs(phase) < np.pi),
    lambda phase: np.exp(1j * phase) - 1,
    lambda phase: 1 - np.exp(-1j * phase),
)


@dataclass(frozen=True)
class Solenoidal:
    """Turns velocities, (field, 2, y, x), into vorticities, (field, 1, y, x), and back."""

    slopes: np.ndarray
    """The derivative along each component's own direction, for each wave."""
    means: np.ndarray
    """The mean flow of each of the context's fields, which its vorticity does not hold."""

    @classmethod
    def find(cls, context: np.ndarray) -> Self | None:
        """The convention under which these periodic fields have no divergence, if there is one."""
        if context.shape[1] != 2 or not np.isfinite(context).all():
            return None
        waves = fft.rfft2(context[:_FIELDS_TESTED].astype(float))
        phases = (
            2 * np.pi * np.array(np.meshgrid(fft.rfftfreq(context.shape[3]), fft.fftfreq(context.shape[2])))
        )
        options = []
        for derivative, order in product(_DERIVATIVES, (1, -1)):
            slopes = derivative(phases[::order])
            parts = slopes * waves
            # Cells need not be square, so the ratio of their sides is fitted.
            aspect = -np.vdot(parts[:, 1], parts[:, 0]).real / max(np.linalg.norm(parts[:, 1]) ** 2, 1e-300)
            slopes[1] *= aspect if 0.05 < abs(aspect) < 20 else 1
            found = cls(slopes, context.mean((2, 3), dtype=float))
            curl = np.linalg.norm(found._curl(waves))
            options.append((np.linalg.norm((slopes * waves).sum(1)) / curl if curl else np.inf, found))
        divergence, found = min(options, key=lambda option: option[0])
        return found if divergence < _MOST_DIVERGENCE else None

    def _curl(self, waves: np.ndarray) -> np.ndarray:
        return self.slopes[1].conj() * waves[:, :1] - self.slopes[0].conj() * waves[:, 1:]

    def vorticity(self, velocity: np.ndarray) -> np.ndarray:
        return fft.irfft2(self._curl(fft.rfft2(velocity.astype(float))), velocity.shape[2:]).astype(
            np.float32
        )

    def velocity(self, vorticity: np.ndarray, seed: int, indices: Sequence[int]) -> np.ndarray:
        """Each sample's mean flow is drawn from a Gaussian that is fitted to the context's."""
        squares = (np.abs(self.slopes) ** 2).sum(0)
        stream = fft.rfft2(vorticity.astype(float)) / np.where(squares > 0, squares, np.inf)
        flow = fft.irfft2(stream * np.stack([self.slopes[1], -self.slopes[0]]), vorticity.shape[2:])
        count, centre = len(self.means), self.means.mean(0)
        weights = [np.random.default_rng([index, _MEAN_STREAM, seed]).normal(size=count) for index in indices]
        means = centre + np.array(weights) @ (self.means - centre) / np.sqrt(count - 1)
        return (flow + means[:, :, None, None]).astype(np.float32)
