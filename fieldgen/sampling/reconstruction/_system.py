"""One set of observations, as a linear system in the latents.

With H = A L, latents of variance S and noise of variance R, a residual r is explained by the change

    S Hᵀ λ,    where (H S Hᵀ + R) λ = r.

It is solved by conjugate gradients, for each field on its own, and H is formed only if it is small.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldgen.sampling.reconstruction._linear import Linear, Map
from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._preconditioner import (
    dense_inverse,
    draws_for,
    earlier_neighbours,
    sparse_inverse,
)
from fieldgen.sampling.reconstruction._prior import Prior

_LEAST_ERROR = 1e-4
"""No observation is trusted beyond this share of its spread, which float32 could not resolve."""
_MOST_ITERATIONS, _STEPS_A_SPARSE_INVERSE = 300, 2
_SMALL, _MOST_DENSE_VALUES, _VALUES_AT_ONCE = 2**30, 2**22, 2**17
"""Up to this many operations for H Hᵀ, an exact inverse takes less time than the iterations that it saves."""


class Prediction(NamedTuple):
    values: Tensor
    """What would be observed, as (field, row)."""
    slope: Tensor | None
    """Of the fields against their working units, where an operator sees a channel like rain."""


class Solution(NamedTuple):
    weights: Tensor
    """λ, as (field, row)."""
    pull: Tensor
    """Hᵀ λ, as (field, latent)."""


def in_working_units(rows: Rows, prior: Prior) -> Rows:
    """The rows that can tell something of the latents. Averages of a channel like rain become their roots."""
    if rows.averages:
        rooted, least = prior.rooted[rows.cells], prior.least[rows.cells]
        values = np.where(rooted, np.maximum(rows.values, least), rows.values)
        high, low = (
            prior.working(edge, rows.cells)
            for edge in (values + rows.errors, np.maximum(values - rows.errors, least))
        )
        errors = np.where(rooted, (high - low) / 2, rows.errors)
        rows = rows._replace(values=prior.working(values, rows.cells), errors=errors)
    anomalies = (prior.anomalies * _usual_slope(rows, prior)).cpu().numpy()
    spread = np.sqrt(np.square(rows.observe(anomalies)).mean(0))
    return rows._replace(errors=np.hypot(rows.errors, _LEAST_ERROR * spread)).select(spread > 0)


def _usual_slope(rows: Rows, prior: Prior) -> Tensor | float:
    return 1.0 if rows.averages or not prior.rooted.any() else _slope(prior.mean, prior)


def _slope(fields: Tensor, prior: Prior) -> Tensor:
    """Of the cube, averaged over the spread around these roots, so that a dry cell can become wet."""
    variance = prior.anomalies.square().unflatten(1, (prior.shape[0], -1)).mean((0, 2))
    variance = variance.repeat_interleave(prior.size // prior.shape[0])
    return torch.where(prior.is_rooted, 3 * (fields.clamp_min(0) ** 2 + variance), 1)


class System:
    """The rows' operator and errors, in working units. It serves any case that has the same ones."""

    def __init__(self, rows: Rows, prior: Prior, wraps: tuple[bool, bool]) -> None:
        self._rows, self._prior, self.noise = rows, prior, prior.tensor(rows.errors.astype(float) ** 2)
        self._operator, self._wraps, self._inverses = Linear.of(rows.operator), wraps, dict[int, Map]()
        values = len(self.noise) * prior.size
        self._is_small = values <= _MOST_DENSE_VALUES and values * len(self.noise) <= _SMALL
        self.is_linear = not prior.rooted.any() or (
            rows.averages and not (prior.rooted[rows.cells] & (np.diff(rows.operator.indptr) > 1)).any()
        )

    def serves(self, rows: Rows) -> bool:
        """Whether other rows of the same observations differ from these only in their values."""
        ours, theirs = (
            (one.errors, one.groups, *((one.operator.indices, one.operator.data) if one.averages else ()))
            for one in (self._rows, rows)
        )
        return all(map(np.array_equal, ours, theirs))

    def predict(self, latents: Tensor) -> Prediction:
        """What would be observed of these latents, and the slope that linearises the system about them."""
        prior, fields = self._prior, self._prior.mean + self._prior.colour(latents)
        if self.is_linear:
            return Prediction(self._observe(fields), None)
        if not self._rows.averages:
            return Prediction(self._observe(prior.physical(fields)), _slope(fields, prior))
        # The root of a mean exceeds the mean of the roots.
        wet = fields.clamp_min(0) * prior.is_rooted
        return Prediction(self._observe(fields) + self._observe(wet**3) ** (1 / 3) - self._observe(wet), None)

    def _observe(self, fields: Tensor) -> Tensor:
        return self._operator.there(fields.double())

    def forward(self, latents: Tensor, slope: Tensor | None) -> Tensor:
        """H z."""
        fields = self._prior.colour(latents)
        return self._observe(fields if slope is None else fields * slope)

    def _adjoint(self, weights: Tensor, slope: Tensor | float | None) -> Tensor:
        fields = self._operator.back(weights)
        return self._prior.adjoint(fields if slope is None else fields * slope)

    def solve(
        self, residual: Tensor, slope: Tensor | None, variance: Tensor, step: int, tolerance: float
    ) -> Solution:
        """Solves of one `step` share the preconditioner of the first, so their variances should be alike.

        `tolerance` is the root mean square misfit that may remain, in units of each row's uncertainty.
        """
        inverse = self._inverse(step, variance)
        weights = direction = change = torch.zeros_like(residual)
        pull = torch.zeros(len(residual), self._prior.size, device=self._prior.device)
        energy = residual.new_ones(len(residual), 1)
        active = energy > 0
        for iteration in range(_MOST_ITERATIONS):
            search = inverse(residual)
            before, energy = energy, _dot(search, residual)
            active &= energy > (tolerance**2 * residual.shape[1] if iteration else 0)
            if not active.any():
                break
            # Polak and Ribière's form, which round-off disturbs less.
            direction = (search + _ratio(_dot(search, change), before) * direction) * active
            latents = self._adjoint(direction, slope)
            response = self.forward(variance * latents, slope) + self.noise * direction
            length = _ratio(energy, _dot(direction, response))
            change = -length * response
            weights, residual = weights + length * direction, residual + change
            pull += length.float() * latents
        return Solution(weights, pull)

    def _inverse(self, step: int, variance: Tensor) -> Map:
        """About that of H S Hᵀ + R. A large system's is sparse, and serves a few steps."""
        level = step if self._is_small else step // _STEPS_A_SPARSE_INVERSE
        if level not in self._inverses:
            slope = _usual_slope(self._rows, self._prior)
            if self._is_small:
                scaled = (self._matrix * variance.sqrt()).double()
                self._inverses[level] = dense_inverse(scaled @ scaled.T + self.noise.diag())
            else:
                view, count = (lambda fields: self._observe(fields * slope)), draws_for(self._neighbours)
                draws = self._prior.probe(count, variance, view, len(self.noise))
                self._inverses[level] = sparse_inverse(draws, self.noise, self._neighbours)
        return self._inverses[level]

    @cached_property
    def _matrix(self) -> Tensor:
        """H, as (row, latent)."""
        rows, slope = torch.ones_like(self.noise).diag(), _usual_slope(self._rows, self._prior)
        parts = rows.tensor_split(math.ceil(len(rows) * self._prior.size / _VALUES_AT_ONCE))
        return torch.cat([self._adjoint(part, slope) for part in parts if len(part)])

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return earlier_neighbours(self._rows, self._prior.shape, self._wraps)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """For each field, as (field, 1)."""
    return (first * second).sum(1, keepdim=True)


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """0 where `below` is not positive."""
    return above / below.where(below > 0, torch.inf)
