"""Fields as the amplitudes of a Gaussian's leading patterns, and a remainder that is white in scale."""

import numpy as np
import torch
from torch import Tensor

from fieldgen.models.readout.frame import FittedFrame

_POWER_ITERATIONS, _LEAST_VARIANCE = 6, 1e-4


class Anomalies:
    """Fields less a frame's mean, in its standard units, in which rain is a cube root. All are arrays."""

    def __init__(self, frame: FittedFrame) -> None:
        self.frame, self.shape = frame, (frame.live.shape[2], *frame.scales.basis.shape)
        self._mean = frame.cells.standardise(frame.decode(self.tensor(np.zeros((1, *self.shape)))))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.frame.live.device)[None]

    def of(self, fields: np.ndarray) -> np.ndarray:
        """From (field, channel, y, x)."""
        return (self.frame.cells.standardise(self.tensor(fields)) - self._mean)[0].cpu().numpy()

    def shifted(self, fields: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The fields with a change in their anomalies. Negative rain, which is dry, keeps its order."""
        cells = self.frame.cells
        rooted, least, scale, fixed = (
            each[0].cpu().numpy() for each in (cells.rooted, cells.least, cells.scale, cells.fixed)
        )
        change = scale * change * ~fixed
        return np.where(rooted, least + (np.cbrt(fields - least) + change) ** 3, fields + change)


class Patterns:
    """The `count` leading EOFs of the Gaussian, whose anomalies are L z for standard normal z.

    `directions` are the orthonormal z that give them: the eigenvectors of Lᵀ L, by subspace iteration.
    The remainder is whitened only by its spectrum, in `examples`. All of L would mix fast scales with slow.
    """

    def __init__(self, anomalies: Anomalies, count: int, examples: np.ndarray) -> None:
        self._tensor, frame, shape = anomalies.tensor, anomalies.frame, anomalies.shape
        self._basis, shells = frame.scales.basis, frame.scales.shells
        self.directions = self._maps = np.zeros((0, *shape), np.float32)
        latents = self._tensor(np.random.default_rng(0).standard_normal((count, *shape)))
        for _ in range(_POWER_ITERATIONS if count else 0):
            directions = torch.linalg.qr(latents[0].flatten(1).T).Q.T.reshape(latents.shape)
            maps, latents = torch.autograd.functional.vjp(frame.colour, directions, frame.colour(directions))
            self.directions, self._maps = directions[0].cpu().numpy(), maps[0].cpu().numpy()
        # Each amplitude is made uncorrelated with those before it, so the first keep their persistence.
        weights = np.linalg.pinv(self._maps.reshape(count, np.prod(shape))).T
        raw = examples.reshape(len(examples), -1) @ weights.T
        root = np.linalg.cholesky(raw.T @ raw.astype(float) / len(raw) + _LEAST_VARIANCE * np.eye(count))
        self._weights = np.linalg.solve(root, weights).reshape(count, *shape).astype(np.float32)
        self._maps = np.tensordot(along(self._weights, examples).T, examples, 1) / len(examples)
        variances = np.square(self._maps).sum((2, 3)).T + 1e-20
        self.shares = variances / variances.sum(0)
        """Of each pattern's variance that is in each channel, as (channel, pattern)."""

        self._size = frame.amplitude
        white = self._basis.to_modes(self._tensor(self.split(examples)[1]))
        self._size = self._size * shells.average(white.square().mean(1, keepdim=True), frame.live).sqrt()

    def directions_in(self, frame: FittedFrame) -> np.ndarray:
        """The orthonormal noise that comes nearest to giving these patterns in another Gaussian's fields."""
        weights = self._tensor(self._weights)
        pulled = torch.autograd.functional.vjp(frame.colour, weights, weights)[1][0]
        directions, sizes = torch.linalg.qr(pulled.flatten(1).T)
        return (directions * sizes.diagonal().sign()).T.reshape(pulled.shape).cpu().numpy()

    def split(self, anomalies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (field, channel, y, x) to amplitudes, (field, pattern), and the white remainder."""
        amplitudes = along(self._weights, anomalies)
        modes = self._basis.to_modes(self._tensor(anomalies - np.tensordot(amplitudes, self._maps, 1)))
        white = self._basis.to_cells(torch.where(self._size > 0, modes / self._size, 0))
        return amplitudes, white[0].cpu().numpy()

    def join(self, amplitudes: np.ndarray, white: np.ndarray) -> np.ndarray:
        """The inverse of `split`."""
        rest = self._basis.to_cells(self._basis.to_modes(self._tensor(white)) * self._size)[0].cpu().numpy()
        return rest + np.tensordot(amplitudes - along(self._weights, rest), self._maps, 1)


def along(patterns: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The products of fields (..., channel, y, x) with each pattern."""
    return np.tensordot(fields, patterns, ((-3, -2, -1), (1, 2, 3)))
