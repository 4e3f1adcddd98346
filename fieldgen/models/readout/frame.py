"""The Gaussian that best fits a context, as coordinates in which it is the standard normal.

    field = mean map + G (spread map × A R^½ F C^½ z)

A is each mode's amplitude, and R the correlation between channels by scale and direction. F says where fine
structure lies, and C holds the patterns that are tied to places, over the whole grid and within tiles of it.
G restores the spectrum, which the maps blur. All are estimated from the context alone, and shrunk where it
is unsure. So turbulence gets flat maps and no patterns, and weather over mountains gets both.
"""

from functools import cached_property

import torch
from torch import Tensor

from fieldgen.models._base import Frame, FrameSizes, Layout
from fieldgen.models.readout._cells import Cells
from fieldgen.models.readout._patterns import Patterns
from fieldgen.models.readout._roughness import Roughness
from fieldgen.models.readout._shrinkage import believed_mean, believed_spread
from fieldgen.models.readout.basis import full_precision
from fieldgen.models.readout.texture import Texture

_PROBE_VALUES, _FEWEST_PROBES, _MOST_PROBES = 2**20, 2, 1024


class FittedFrame(Texture, Frame):
    """A texture, and all that is tied to places."""

    @staticmethod
    def sizes(layout: Layout) -> FrameSizes:
        return FrameSizes(layout.channels, layout.channels, 0)

    def _anomalies(self, context: Tensor) -> Tensor:
        scales, basis = self.scales, self.scales.basis
        self.cells = Cells(context)
        modes = basis.to_modes(self.cells.standardise(context))
        self._mean = believed_mean(modes, scales.bands)
        self._mean[..., 0] = modes[..., 0].mean(1, keepdim=True)
        # Where the mean is the fields' own, they lie closer to it than new fields will.
        kept = (self._mean / modes.mean(1, keepdim=True)).nan_to_num(0, 0, 0).clamp(0, 1)
        anomalies = (modes - self._mean) / (1 - kept * (2 - kept) / context.shape[1]).sqrt()
        self._power = scales.shells.mean(anomalies.square().mean(1, keepdim=True))
        self._spread, self._flat = believed_spread(anomalies, scales)
        return torch.where(self._flat, anomalies, basis.to_modes(basis.to_cells(anomalies) / self._spread))

    def _held_out(self, white: Tensor) -> Tensor:
        self._roughness = Roughness(white, self.live, self.scales)
        self._patterns = Patterns(self._roughness.undo(white), self.live, self.scales)
        self.has_patterns = self._patterns.exist
        self._even = (self._flat & self._roughness.flat).all(2, keepdim=True) & ~self.has_patterns
        self._is_even = bool(self._even.all())
        return self._patterns.held_out

    def encode(self, fields: Tensor) -> Tensor:
        basis = self.scales.basis
        modes = (basis.to_modes(self.cells.standardise(fields)) - self._mean) / self._correction
        anomalies = basis.to_cells(modes) / self._spread
        white = self._link(basis.to_modes(anomalies) * self._gain, self._unmixing)
        return basis.to_cells(self._sign * self._patterns.undo(self._roughness.undo(white)))

    def colour(self, latents: Tensor) -> Tensor:
        """The linear part of `decode`: the standardised anomalies that latents stand for."""
        basis = self.scales.basis
        fields = self._placed(basis.to_modes(latents))
        return fields if self._is_even else basis.to_cells(basis.to_modes(fields) * self._correction)

    def _placed(self, latents: Tensor) -> Tensor:
        modes = self._roughness.apply(self._patterns.apply(latents * (self._sign * self.live)))
        return self.scales.basis.to_cells(self._stationary(modes)) * self._spread

    @cached_property
    def _correction(self) -> Tensor:
        """G, for each mode. It is measured on fixed draws."""
        if self._is_even:
            return self.live.new_ones(())
        values = self.live.shape[2:]
        count = min(max(_PROBE_VALUES // values.numel(), _FEWEST_PROBES), _MOST_PROBES)
        signs = torch.randn(1, count, *values, generator=torch.Generator().manual_seed(0)).sign()
        with full_precision(self.live):
            return self.gain_for(self._placed(signs.to(self.live.device))).where(~self._even, 1)

    def gain_for(self, anomalies: Tensor) -> Tensor:
        """What each mode of these fields would be multiplied by, to give them the context's spectrum.

        A shell with few values has its power by chance, and is corrected less.
        """
        shells = self.scales.shells
        power = shells.mean(self.scales.basis.to_modes(anomalies).square().mean(1, keepdim=True))
        trust = 1 / (1 + 16 / (anomalies.shape[1] * shells.sizes))
        return shells.spread((self._power / power.clamp_min(1e-30)).clamp(0.01, 10) ** (trust / 2))

    def decode(self, latents: Tensor) -> Tensor:
        return self.cells.restore(self.scales.basis.to_cells(self._mean) + self.colour(latents))
