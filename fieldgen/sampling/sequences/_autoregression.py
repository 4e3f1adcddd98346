"""A stable linear step with a long memory, for each of some groups of values.

    x(t + 1) = A₀ x(t) + Σ Aⱼ mⱼ(t) + innovation,        mⱼ(t + 1) = mⱼ(t) + (x(t) − mⱼ(t)) / τⱼ

The running means mⱼ carry slow variation, and the one with τ = 1 is the value before the last. A state holds
x and then each mean, along its last axis.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

_LINK = 0.1
"""The prior size of one value's weight on another. That on its j-th mean is this over j + 1."""
_GREATEST_RADIUS = 0.999
_LEAST_INNOVATION = 1e-6


def remember(state: np.ndarray, values: np.ndarray, memories: Sequence[int]) -> np.ndarray:
    """The state after these next `values`."""
    last, *means = np.split(state, 1 + len(memories), -1)
    means = [mean + (last - mean) / memory for mean, memory in zip(means, memories, strict=True)]
    return np.concatenate([values, *means], -1)


class Autoregression:
    """Its values have the identity as their covariance, whatever the matrices that it is given.

    `transition` is (group, state, state), and `innovation` the covariance (group, value, value). States have
    the axes of `groups`, which says whose matrices each follows, and then one more.
    """

    def __init__(self, transition: np.ndarray, innovation: np.ndarray, groups: np.ndarray) -> None:
        self._size = size = innovation.shape[-1]
        self._groups, self.memories = groups, transition.shape[-1] // size - 1
        radius = np.abs(np.linalg.eigvals(transition)).max(1)[:, None, None]
        transition = transition * (_GREATEST_RADIUS / np.maximum(radius, _GREATEST_RADIUS))
        forcing = np.zeros_like(transition)
        forcing[:, :size, :size] = innovation + _LEAST_INNOVATION * np.eye(size)
        covariance = np.stack(list(map(solve_discrete_lyapunov, transition, forcing)))
        whitening = np.kron(np.eye(self.memories + 1), _power(covariance[:, :size, :size], -0.5))
        self._transition = whitening @ transition @ np.linalg.inv(whitening)
        self._forcing, self._covariance = (whitening @ each @ whitening for each in (forcing, covariance))
        self._kick = _power(self._forcing[:, :size, :size], 0.5)
        self._spread = _power(self._covariance, 0.5)

    @classmethod
    def fit(cls, products: np.ndarray, count: int, memories: Sequence[int], groups: np.ndarray) -> Self:
        """From the mean products of [state, next values] over `count` times, as (group, row, column).

        A value's weights on its own past are those of least squares, and the others have a Minnesota prior
        (Litterman, 1986).
        """
        size = products.shape[-1] // (2 + len(memories))
        products = (
            products / np.maximum(products[:, -size:, -size:].trace(0, 1, 2) / size, 1e-20)[:, None, None]
        )
        gram, cross = products[:, :-size, :-size], products[:, :-size, -size:]
        memory, value = np.divmod(np.arange(gram.shape[-1]), size)
        sizes, rows = gram.diagonal(0, 1, 2) + 1e-9, []
        for own in range(size):
            ridge = sizes * np.where(value == own, 1e-7, ((1 + memory) / _LINK) ** 2 / count)
            rows.append(np.linalg.solve(gram + ridge[..., None] * np.eye(len(value)), cross[..., own, None]))
        weights = np.concatenate(rows, -1).mT
        residual = np.concatenate([-weights, np.broadcast_to(np.eye(size), (len(gram), size, size))], -1)
        transition = np.tile(
            remember(np.eye(len(value)), np.zeros((len(value), size)), memories).T, (len(gram), 1, 1)
        )
        transition[:, :size] = weights
        return cls(transition, residual @ products @ residual.mT, groups)

    def slowed(self, factors: np.ndarray) -> Self:
        """The same process, with each value's changes divided by its factor, (group, value)."""
        rates = np.tile(1 / factors, 1 + self.memories)[..., None]
        transition = rates * self._transition + (1 - rates) * np.eye(rates.shape[1])
        innovation = (rates * self._forcing * rates.mT)[:, : self._size, : self._size]
        return type(self)(transition, innovation, self._groups)

    def begin(self, noise: np.ndarray) -> np.ndarray:
        """A state of the stationary process, from standard normal noise of a state's shape."""
        return self._times(self._spread, noise)

    def advance(self, state: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The next state, from standard normal noise of the values' shape."""
        state = self._times(self._transition, state)
        state[..., : self._size] += self._times(self._kick, noise)
        return state

    def gains(self, count: int) -> list[np.ndarray]:
        """Kalman's gains, for the exact values of `count` times in a row."""
        covariance, size, gains = self._covariance, self._size, []
        for _ in range(count):
            gains.append(np.linalg.solve(covariance[:, :size, :size], covariance[:, :size]).mT)
            covariance = covariance - gains[-1] @ covariance[:, :size]
            covariance = self._transition @ covariance @ self._transition.mT + self._forcing
        return gains

    def corrected(self, state: np.ndarray, gain: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        """A drawn state becomes a draw given the true values, which exceed its own by `misfit`."""
        return state + self._times(gain, misfit)

    def _times(self, matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("...ij,...j->...i", matrices[self._groups], vectors)


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 1e-12)[..., None, :] ** exponent @ vectors.mT
