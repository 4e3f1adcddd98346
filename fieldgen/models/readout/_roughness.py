"""Where the fine structure of whitened fields lies. Modes have axes (episode, field, channel, mode)."""

from torch import Tensor

from fieldgen.models.readout._shrinkage import believed_spread
from fieldgen.models.readout.scales import Scales

_LONGEST_FINE_WAVE = 11.3
_ITERATIONS = 12
"""Of conjugate gradients. The map spans a factor of about ten, for which these leave a thousandth."""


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


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(-1, keepdim=True).clamp_min(1e-20)
