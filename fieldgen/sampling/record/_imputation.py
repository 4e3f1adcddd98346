"""Draw the gaps of fields from a Gaussian that is learned from those same fields, by stochastic EM.

Each round fits the Gaussian to the fields as they are filled, and then draws the gaps afresh given what was
seen. A draw has the variance and the texture that a smooth filling would lack. In modes, a field is

    mean + A R^½ (ρ I + V (Λ − ρ) Vᵀ)^½ z,

with A the amplitude by scale and direction, R the correlation between channels, and V the patterns whose
variance Λ stands out from chance. Fields are tensors (field, channel, y, x) of about unit size.
"""

import math
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from fieldgen.core.progress import progress_bar
from fieldgen.models.readout.scales import Scales

FEWEST_FOR_A_MAP = 4
"""Fewer fields cannot tell a mean map from their weather, so all their cells are taken to be alike."""
_ERROR_LEFT, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.003, 6, 24
_ITERATIONS = 64
"""Of conjugate gradients. With 24, draws in wide gaps of very smooth fields had a third of their spread."""
_MOST_PATTERNS, _SECTOR_PRIOR, _LEAST_POWER, _LEAST_INDEPENDENCE = 24, 20, 1e-7, 1e-3


class Gaussian:
    """It begins as a thin-plate spline's, whose mean is a smooth filling."""

    def __init__(self, scales: Scales, mean: Tensor) -> None:
        self._scales, self._basis, self.mean = scales, scales.basis, mean
        self._amplitude = 1 / (self._basis.wavenumber.square() + 0.02**2)
        self._mixing = self._unmixing = torch.eye(len(mean))
        self._patterns, self._sizes, self._rest = torch.zeros(mean.numel(), 0), torch.zeros(0), 1.0

    def fit(self, fields: Tensor) -> Self:
        scales, has_map = self._scales, len(fields) >= FEWEST_FOR_A_MAP
        self.mean = fields.mean(0) if has_map else self.mean
        modes = self._basis.to_modes(fields - self.mean)
        power = modes.square().sum(0) / (len(fields) - has_map) + _LEAST_POWER
        even = scales.shells.average(power)
        prior = _SECTOR_PRIOR / len(fields)
        by_direction = (scales.sectors.sum(power / even) + prior) / (scales.sectors.sizes + prior)
        self._amplitude = (even * scales.sectors.spread(by_direction)).sqrt()
        white = modes / self._amplitude
        values, vectors = torch.linalg.eigh(torch.einsum("fam,fbm->ab", white, white) / white[:, 0].numel())
        self._mixing, self._unmixing = (
            vectors * values.clamp_min(_LEAST_INDEPENDENCE) ** exponent @ vectors.T
            for exponent in (0.5, -0.5)
        )
        if has_map:
            self._fit_patterns((self._unmixing @ white).flatten(1))
        return self

    def _fit_patterns(self, white: Tensor) -> None:
        """Chance alone gives eigenvalues up to (1 + √(size / count))² (Marchenko and Pastur 1967)."""
        count, size = white.shape
        values, vectors = (one.flip(-1)[..., :_MOST_PATTERNS] for one in torch.linalg.eigh(white @ white.T))
        kept = values / count > (1 + (size / count) ** 0.5) ** 2
        self._patterns = white.T @ vectors[:, kept] / values[kept].sqrt()
        excess = values[kept] / count - size / count
        self._rest = max(1 - float(excess.sum()) / size, 0.01)
        self._sizes = excess + self._rest

    def _shaped(self, white: Tensor, exponent: float) -> Tensor:
        flat, rest = white.flatten(1), self._rest**exponent
        along = flat @ self._patterns * (self._sizes**exponent - rest)
        return torch.addmm(flat, along, self._patterns.T, beta=rest).view_as(white)

    def _whitened(self, anomalies: Tensor) -> Tensor:
        return self._unmixing @ (self._basis.to_modes(anomalies) / self._amplitude)

    def _pulled(self, white: Tensor) -> Tensor:
        """The adjoint of `_whitened`."""
        return self._basis.to_cells(self._unmixing @ white / self._amplitude)

    def _precision(self, anomalies: Tensor) -> Tensor:
        return self._pulled(self._shaped(self._whitened(anomalies), -1))

    def redrawn(self, fields: Tensor, gaps: Tensor, random: torch.Generator | None) -> Tensor:
        """With Q the precision, solve (Q (x − mean))_gaps = (Q^½ ε)_gaps. Without `random`, ε is 0."""
        residual = -self._precision(fields - self.mean)
        if random:
            noise = torch.randn(fields.flatten(2).shape, generator=random)
            residual += self._pulled(self._shaped(noise, -0.5))

        def preconditioned(values: Tensor) -> Tensor:
            """The root of the covariance lies between what suits wide gaps and what suits scattered ones."""
            return self._basis.to_cells(self._basis.to_modes(values) * self._amplitude) * gaps

        return fields + _solve(lambda one: self._precision(one) * gaps, preconditioned, residual * gaps)

    def filled(self, fields: Tensor, random: torch.Generator) -> Tensor:
        """Other fields with NaN, in which the gaps are drawn."""
        return self.redrawn(_smoothly_filled(fields, self.mean, self._scales), fields.isnan(), random)


def _solve(
    apply: Callable[[Tensor], Tensor], precondition: Callable[[Tensor], Tensor], residual: Tensor
) -> Tensor:
    """Conjugate gradients, for each field on its own."""

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum((1, 2, 3), keepdim=True).clamp_min(1e-20)

    found, direction = torch.zeros_like(residual), precondition(residual)
    energy = dot(direction, residual)
    enough = 1e-7 * energy + 1e-10
    for _ in range(_ITERATIONS):
        if not (energy > enough).any():
            break
        response = apply(direction)
        length = torch.where(energy > enough, energy / dot(direction, response), 0)
        found.addcmul_(length, direction)
        residual = residual.addcmul(-length, response)
        search = precondition(residual)
        before, energy = energy, dot(search, residual)
        direction = search.addcmul_(energy / before, direction)
    return found


def _smoothly_filled(fields: Tensor, mean: Tensor, scales: Scales) -> Tensor:
    """Fields with NaN, in which the departures from a mean map are interpolated."""
    level = (fields - mean).nanmean((2, 3), keepdim=True).nan_to_num()
    start = torch.where(fields.isnan(), mean, fields - level)
    return level + Gaussian(scales, mean).redrawn(start, fields.isnan(), None)


def _mean_map(fields: Tensor, scales: Scales) -> Tensor:
    """A cell that was seen only in warm weather is not a warm cell, so the weather nearby is taken out."""
    level = fields.nanmean((0, 2, 3), keepdim=True)[0].expand_as(fields[0])
    if len(fields) < FEWEST_FOR_A_MAP:
        return level

    def nearby(values: Tensor) -> Tensor:
        return functional.avg_pool2d(values, 5, 1, 2)

    cells, seen = fields.nanmean(0), nearby(fields.isfinite().float())
    for _ in range(_FEWEST_ROUNDS):
        cells = (fields - nearby((fields - cells).nan_to_num()) / seen).nanmean(0)
    return _smoothly_filled(cells[None], level, scales)[0]


def learn(fields: Tensor, scales: Scales, random: torch.Generator, progress: bool) -> tuple[Gaussian, Tensor]:
    """The Gaussian of some fields with NaN, and those fields filled."""
    mean, gaps = _mean_map(fields, scales), fields.isnan()
    gaussian, filled = Gaussian(scales, mean), _smoothly_filled(fields, mean, scales)
    # A round leaves as much of the first guess's error as there are gaps.
    rounds = int((math.log(_ERROR_LEFT) / gaps.float().mean().log()).clamp(_FEWEST_ROUNDS, _MOST_ROUNDS))
    # A field's own filling would confirm itself, so each half is drawn from the other's Gaussian.
    odd, gappy = torch.arange(len(fields)) % 2 == 1, gaps.flatten(1).any(1)
    halves = [(odd, ~odd), (~odd, odd)] if len(fields) >= 2 * FEWEST_FOR_A_MAP else [(odd | ~odd,) * 2]
    with progress_bar("Learning from the gappy fields", rounds, progress) as advance:
        for _ in range(rounds):
            for known, half in halves:
                if (due := half & gappy).any():
                    filled[due] = gaussian.fit(filled[known]).redrawn(filled[due], gaps[due], random)
            advance()
    return gaussian.fit(filled), filled
