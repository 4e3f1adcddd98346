"""Estimates from a few fields, each kept only as far as the fields agree on it."""

import torch
from torch import Tensor

from fieldgen.models.readout.scales import Groups, Scales

_STANDS_OUT = 25.0
"""One mode is believed on its own where its square is this many times what chance would give it."""
_LEAST_ROOT = 0.2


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


def believed_spread(modes: Tensor, scales: Scales) -> tuple[Tensor, Tensor]:
    """The map of the fields' size over its mean, as (episode, 1, channel, y, x), and which maps are flat.

    It is the size's root that is shrunk. A shrunk size itself would ring, and dip to zero beside a coast.
    """
    basis = scales.basis
    roots = basis.to_cells(modes).abs().sqrt()
    roots = roots / roots.mean((1, 3, 4), keepdim=True).clamp_min(1e-30)
    departure = believed_mean(basis.to_modes(roots - 1), scales.bands)
    sizes = (1 + basis.to_cells(departure)).clamp_min(_LEAST_ROOT).square()
    return sizes / sizes.mean((3, 4), keepdim=True), (departure == 0).all(-1, keepdim=True)
