"""Features for the pilot's nudge alone: ties between scales.

Fine structure tends to lie where coarse structure is strong, and to line up with it. A feature's product with
the latent measures one such tie, and adding the feature to the latent strengthens that tie.
"""

import math
from collections import deque

import torch
from torch import Tensor

from fieldgen.models.readout.basis import Basis
from fieldgen.models.readout.frame import FittedFrame

_FINEST, _MOST_OCTAVES = 0.35, 5
"""The middle of the finest octave, in cycles a cell, and how many octaves are tied."""
_REACH = 3
"""An octave is tied to itself and to the next coarser ones: this many in all."""
_MEAN_STRENGTH = 1.8
"""About the mean of `strength` in a Gaussian field."""


@torch.no_grad()
def couplings(noisy: Tensor, angle: Tensor, frame: FittedFrame) -> Tensor:
    """From modes (episode, field, channel, mode) to (episode, field, channel, feature, mode)."""
    basis = frame.scales.basis
    wavenumber = (2 * math.pi * basis.wavenumber).clamp_min(1e-6)
    octave = torch.log2(wavenumber / (2 * math.pi * _FINEST)).clamp_max(0)
    sums = noisy.new_zeros(*noisy.shape[:3], _REACH, 2, *basis.shape)
    coarser: deque[tuple[Tensor, ...]] = deque(maxlen=_REACH)
    for number in reversed(range(min(int(math.log2(_FINEST * min(basis.shape))) + 1, _MOST_OCTAVES))):
        window = torch.cos(math.pi / 2 * (octave + number).clamp(-1, 1)).clamp_min(0) * frame.live
        signal = window * frame.amplitude * angle.cos()
        signal = signal * signal.square().mean(-1, keepdim=True).clamp_min(1e-30).rsqrt()
        coarser.appendleft(_strength_and_direction(noisy * signal, wavenumber, basis))
        value, straight, diagonal = _value_and_curvature(noisy * window, wavenumber, basis)
        for distance, (strength, along, across) in enumerate(coarser):
            sums[:, :, :, distance, 0].addcmul_(strength, value)
            sums[:, :, :, distance, 1].addcmul_(along, straight).addcmul_(across, diagonal)
    return basis.to_modes(sums.flatten(3, 4)) * frame.live[:, :, :, None]


def _value_and_curvature(modes: Tensor, wavenumber: Tensor, basis: Basis) -> tuple[Tensor, Tensor, Tensor]:
    """A band's field, and the two parts of its curvature that turn with it, all of one size."""
    yy, xx, xy = basis.derivatives(modes / wavenumber.square(), (2, 0), (0, 2), (1, 1))
    return -(xx + yy), yy - xx, -2 * xy


def _strength_and_direction(modes: Tensor, wavenumber: Tensor, basis: Basis) -> tuple[Tensor, ...]:
    """A band's envelope, and the double angle of its crests. Neither depends on the phase of a plane wave."""
    value, straight, diagonal = _value_and_curvature(modes, wavenumber, basis)
    y, x = basis.derivatives(modes / wavenumber, (1, 0), (0, 1))
    energy = value.square() + x.square() + y.square()
    damping = (energy + 1).rsqrt()
    along, across = x.square() - y.square() + value * straight, 2 * x * y + value * diagonal
    return (2 * energy).sqrt() - _MEAN_STRENGTH, along * damping, across * damping
