"""What ties whitened fields to places: where their fine structure lies, and the patterns that recur.

Modes have axes (episode, field, channel, mode).
"""

import math

import torch
from torch import Tensor

from fieldgen.models.readout._shrinkage import believed_spread
from fieldgen.models.readout.scales import Scales

_LONGEST_FINE_WAVE = 11.3
_ITERATIONS = 30
_FOLDS, _ENOUGH_HELD_OUT = 8, 32
_REMAINDERS = (1, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)


class Roughness:
    """A spread map for the fine modes alone, since coasts and mountains are rougher than the open sea."""

    def __init__(self, white: Tensor, live: Tensor, scales: Scales) -> None:
        self._basis = scales.basis
        fine = live * (scales.basis.wavenumber > 1 / _LONGEST_FINE_WAVE)
        spread, self.flat = believed_spread(white * fine, scales)
        self._map = spread * spread.square().mean((-2, -1), keepdim=True).rsqrt()
        self._fine = fine * ~self.flat
        self._is_flat = bool(self.flat.all())

    def apply(self, modes: Tensor) -> Tensor:
        if self._is_flat:
            return modes
        basis = self._basis
        return modes.lerp(basis.to_modes(self._map * basis.to_cells(modes * self._fine)), self._fine)

    def undo(self, modes: Tensor) -> Tensor:
        """Invert `apply`, which is symmetric and positive, by conjugate gradients."""
        if self._is_flat:
            return modes
        found, left = modes, modes - self.apply(modes)
        direction, size = left, _dot(left, left)
        for _ in range(_ITERATIONS):
            moved = self.apply(direction)
            length = size / _dot(direction, moved)
            found, left = found + length * direction, left - length * moved
            size, before = _dot(left, left), size
            direction = left + size / before * direction
        return found


class Patterns:
    """The covariance ρ + √(1 − ρ) Ĉ √(1 − ρ), where Ĉ is the sample covariance of whitened fields.

    Each band of each channel has the remainder ρ that makes held-out fields most likely. A covariance fits
    its own fields far too well, so `held_out` has each of them whitened by a fit to the others.
    """

    def __init__(self, white: Tensor, live: Tensor, scales: Scales) -> None:
        unit = (
            white * scales.shells.average(white.square().mean(1, keepdim=True), live).clamp_min(1e-12).rsqrt()
        )
        whole = _likeliest_remainder(_gram(unit.flatten(2)), live.sum((1, 2, 3)))
        self._exist, self.held_out = bool((whole < 1).any()), white
        if not self._exist:
            return
        grams = torch.stack([_gram(band.transpose(1, 2)) for band in scales.split(unit)], 2)
        by_band = _likeliest_remainder(grams, scales.bands.sum(live)[:, 0])[:, None]
        remainder = scales.bands.spread(torch.where(whole.view(-1, 1, 1, 1) < 1, by_band, 1)).float()
        self._root = remainder.sqrt()
        self._vectors = (white * (1 / remainder - 1).sqrt()).flatten(2)
        gram = _gram(self._vectors)
        self._all = _components(gram, torch.ones_like(gram[0, 0], dtype=torch.bool))
        self.held_out = torch.cat(
            [
                self._power(white[:, left] / self._root, -0.5, *_components(gram, ~left))
                for left in _folds(gram)
            ],
            1,
        )

    def apply(self, modes: Tensor) -> Tensor:
        """Multiply by a square root of the covariance."""
        return self._root * self._power(modes, 0.5, *self._all) if self._exist else modes

    def undo(self, modes: Tensor) -> Tensor:
        return self._power(modes / self._root, -0.5, *self._all) if self._exist else modes

    def _power(self, modes: Tensor, exponent: float, mix: Tensor, variances: Tensor) -> Tensor:
        """Multiply by a power of the identity plus the covariance of these components."""
        along = (modes.flatten(2) @ self._vectors.mT).double() @ mix * ((1 + variances) ** exponent - 1)
        return modes + ((along @ mix.mT).float() @ self._vectors).view_as(modes)


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(-1, keepdim=True).clamp_min(1e-20)


def _gram(vectors: Tensor) -> Tensor:
    return (vectors @ vectors.mT).double()


def _folds(gram: Tensor) -> Tensor:
    """Which vectors each fold holds, as (fold, vector)."""
    count = gram.shape[-1]
    numbers, folds = torch.arange(count, device=gram.device), min(count, _FOLDS)
    return numbers * folds // count == numbers[:folds, None]


def _likeliest_remainder(gram: Tensor, dimensions: Tensor) -> Tensor:
    """The ρ for which ρ I + (1 − ρ) Ĉ best predicts held-out vectors, from their products (..., n, n)."""
    count = gram.shape[-1]
    if count < 4:
        return torch.ones_like(dimensions)
    options = gram.new_tensor(_REMAINDERS).view(-1, *[1] * gram.ndim)
    cost = gram.new_zeros(())
    for left in _folds(gram)[: math.ceil(_ENOUGH_HELD_OUT * _FOLDS / count)]:
        mix, variances = _components(gram, ~left)
        along = options + (1 - options) * variances
        squares = (gram[..., left, :] @ mix).square()
        inside = (squares * (1 / along - 1 / options) + (along / options).log()).sum(-1, keepdim=True)
        outside = (
            gram.diagonal(0, -2, -1)[..., left, None] / options + dimensions[..., None, None] * options.log()
        )
        cost = cost + (inside + outside).sum((-2, -1))
    return options.flatten()[cost.argmin(0)]


def _components(gram: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The chosen vectors' principal components, as weights of all the vectors, and their variances."""
    weights = chosen.double()
    centring = (torch.diag(weights) - weights[:, None] * weights / weights.sum()) / (weights.sum() - 1).sqrt()
    variances, vectors = torch.linalg.eigh(centring @ gram @ centring)
    real = variances > 1e-5 * variances[..., -1:] + 1e-20
    mix = centring @ vectors * torch.where(real, variances.rsqrt(), 0)[..., None, :]
    return mix, (variances * real)[..., None, :]
