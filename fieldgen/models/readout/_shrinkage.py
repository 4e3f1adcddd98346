"""Estimates from a few fields, each kept only as far as the fields agree on it."""

import torch
from torch import Tensor

from fieldgen.models.readout.scales import Groups

_STANDS_OUT = 25.0
"""One mode is believed on its own where its square is this many times what chance would give it."""
_FOLDS = 8
_REMAINDERS = (1, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)


def believed_mean(values: Tensor, groups: Groups, doubt: float = 2.0) -> Tensor:
    """The mean over fields of (episode, field, channel, mode), shrunk towards zero.

    A group of modes is dropped unless its mean has `doubt` times the power that chance would give it.
    """
    mean = values.mean(1, keepdim=True)
    chance = (values - mean).square().mean(1, keepdim=True) / (values.shape[1] - 1)
    usual = groups.average(chance)
    needed = doubt + groups.spread((_STANDS_OUT / groups.sizes).expand(*mean.shape[:-1], -1))
    alone = 1 - _STANDS_OUT * torch.maximum(chance, usual) / mean.square().clamp_min(1e-30)
    excess = groups.average(torch.where(alone > 0, usual, mean.square())) / usual.clamp_min(1e-30)
    together = (1 - 1 / excess.clamp_min(1)) * (2 * excess / needed - 2).clamp(0, 1)
    return mean * torch.where(alone > 0, 1, together)


class LowRank:
    """The covariance ρ I + (1 − ρ) Ĉ of vectors (episode, field, value) that have unit variance.

    Ĉ is their sample covariance, and ρ the share that makes held-out vectors most likely. A covariance fits
    its own vectors far too well, so `held_out` has each of them whitened by a fit to the others.
    """

    def __init__(self, vectors: Tensor, dimensions: Tensor) -> None:
        count = vectors.shape[1]
        gram = (vectors @ vectors.mT).double()
        self._vectors = vectors
        self._mix, self._variances = _components(
            gram, torch.ones(count, dtype=torch.bool, device=gram.device)
        )
        self.remainder, self.held_out = gram.new_ones(len(gram), 1, 1), vectors
        if count < 4:
            return
        fold = torch.arange(count, device=gram.device) * min(count, _FOLDS) // count
        fits = [(fold == number, *_components(gram, fold != number)) for number in range(min(count, _FOLDS))]
        options = gram.new_tensor(_REMAINDERS).view(-1, 1, 1, 1)
        cost = count * dimensions * options.log().view(-1, 1)
        cost = cost + gram.diagonal(0, 1, 2).sum(1) / options.view(-1, 1)
        for left, mix, variances in fits:
            along = options + (1 - options) * variances
            squares = (gram[:, left] @ mix).square()
            cost = cost + (squares * (1 / along - 1 / options) + (along / options).log()).sum((2, 3))
        self.remainder = options[cost.argmin(0), 0]
        self.held_out = torch.cat(
            [self._power(vectors[:, left], -0.5, mix, variances) for left, mix, variances in fits], 1
        )

    def power(self, vectors: Tensor, exponent: float) -> Tensor:
        """Multiply by the covariance to a power."""
        return self._power(vectors, exponent, self._mix, self._variances)

    def _power(self, vectors: Tensor, exponent: float, mix: Tensor, variances: Tensor) -> Tensor:
        rest = self.remainder**exponent
        along = (self.remainder + (1 - self.remainder) * variances) ** exponent - rest
        weights = ((vectors @ self._vectors.mT).double() @ mix * along) @ mix.mT
        return rest.float() * vectors + weights.float() @ self._vectors


def _components(gram: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The chosen vectors' principal components, as weights of all the vectors, and their variances."""
    weights = chosen.double()
    centring = (torch.diag(weights) - weights[:, None] * weights / weights.sum()) / (weights.sum() - 1).sqrt()
    variances, vectors = torch.linalg.eigh(centring @ gram @ centring)
    real = variances > 1e-5 * variances[:, -1:] + 1e-20
    return centring @ vectors * torch.where(real, variances.rsqrt(), 0)[:, None], (variances * real)[:, None]
