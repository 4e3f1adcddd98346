"""The simplest nonlinear terms of a field, as candidates for a regression.

In a field that an equation made, the weak scales are driven by products of the strong ones. So a term that
is whitened by its own spectrum is often a close guess at the whitened field.
"""

import torch
from torch import Tensor

from fieldgen.models.readout.basis import Basis
from fieldgen.models.readout.scales import Scales

TERMS = 18
SHARED_TERMS = 6
"""A channel's regression also takes this many of the first terms of other channels."""


def nonlinear_terms(modes: Tensor, scales: Scales, limits: Tensor) -> Tensor:
    """From modes (episode, field, channel, mode) of unit variance to (episode, field, channel, term, mode).

    `limits` are a low and a high value of each channel, (2, episode, 1, channel, 1, 1).
    """
    return scales.basis.to_modes(_in_cells(modes, scales.basis, limits))


def _in_cells(modes: Tensor, basis: Basis, limits: Tensor) -> Tensor:
    """Apart from the transform, so that the factors are freed before it."""
    squares = basis.wavenumber.square()
    f, f_y, f_x, f_yy, f_xx, f_xy = basis.derivatives(modes, (0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    stream_y, stream_x = basis.derivatives(modes * squares[1] / squares.clamp_min(squares[1]), (1, 0), (0, 1))
    curve_y, curve_x = basis.derivatives(modes * squares, (1, 0), (0, 1))
    curve, along_y, along_x = f_yy + f_xx, f_y.square(), f_x.square()
    slope, square = along_y + along_x, f.square()
    across = along_y * f_yy + along_x * f_xx + 2 * f_x * f_y * f_xy
    terms = [
        f_y,
        f_x,
        square,
        slope,
        stream_y * f_x - stream_x * f_y,
        f * square / (1 + square / 16),
        f * curve,
        curve.square(),
        f_yy * f_xx - f_xy.square(),
        f * slope,
        f_y * curve_x - f_x * curve_y,
        stream_y * curve_x - stream_x * curve_y,
        across / (slope + slope.mean((-2, -1), keepdim=True) + 1e-20),
        (limits[0] - f).clamp_min(0),
        (f - limits[1]).clamp_min(0),
        f_xy,
        f * f_y,
        f * f_x,
    ]
    return torch.stack(terms, 3)


def whitening(terms: Tensor, scales: Scales, live: Tensor) -> Tensor:
    """The gains that give each term unit power in each shell, over these fields, or 0 if it has none."""
    power = scales.shells.mean(terms.square().mean(1, keepdim=True), live[:, :, :, None])
    floor = torch.full_like(power, 1e-12)
    floor[..., 0] = 1e-4  # Many terms have no mean, and their round-off must not be taken for one.
    greatest = power.amax(-1, keepdim=True)
    return (power + floor * greatest + 1e-36).rsqrt() * (greatest > 1e-36)


def whiten(terms: Tensor, gains: Tensor, scales: Scales, live: Tensor) -> Tensor:
    """A term that is far stronger in one field than in the context is held back, so that none runs away."""
    terms = terms * scales.shells.spread(gains).mul_(live[:, :, :, None])
    power = torch.linalg.vector_norm(terms, dim=-1, keepdim=True).square() / terms.shape[-1]
    return terms * (1 + (power / 4).square()).sqrt().rsqrt()
