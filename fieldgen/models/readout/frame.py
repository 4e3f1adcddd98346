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
from fieldgen.models.readout._sign import upright
from fieldgen.models.readout.basis import Wraps, full_precision
from fieldgen.models.readout.scales import scales_of

_ROUND_OFF = 1e-13
"""A mode with less than this share of the mean square holds only float32 round-off."""
_LEAST_INDEPENDENCE = 1e-4
_SECTOR_PRIOR = 20
"""A sector's correlations count for as much as its band's once it has this many values a channel."""
_SIGN_FIELDS = 16
_PROBE_VALUES, _FEWEST_PROBES, _MOST_PROBES = 2**20, 2, 256


class FittedFrame(Frame):
    """Modes have axes (episode, field, channel, mode), in the order of `scales.basis`."""

    examples: Tensor
    """The context's own latents as modes, as they would be had the frame been fitted without them."""

    @staticmethod
    def sizes(layout: Layout) -> FrameSizes:
        return FrameSizes(layout.channels, layout.channels, 0)

    def __init__(self, context: Tensor, wraps: Wraps, turned: bool = False) -> None:
        """If `turned`, a channel's latents are negated where that makes their texture `upright`."""
        height, width = context.shape[-2:]
        self.scales = scales = scales_of((height, width), wraps, context.device)
        self.cells = Cells(context)
        modes = scales.basis.to_modes(self.cells.standardise(context))
        self._mean = believed_mean(modes, scales.bands)
        self._mean[..., 0] = modes[..., 0].mean(1, keepdim=True)
        # Where the mean is the fields' own, they lie closer to it than new fields will.
        kept = (self._mean / modes.mean(1, keepdim=True)).nan_to_num(0, 0, 0).clamp(0, 1)
        anomalies = (modes - self._mean) / (1 - kept * (2 - kept) / context.shape[1]).sqrt()
        self._power = scales.shells.mean(anomalies.square().mean(1, keepdim=True))
        anomalies = self._fit_spread(anomalies)
        self._fit_amplitude(anomalies)
        white = anomalies * self._gain
        self._fit_links(white)
        white = self._link(white, self._unmixing)
        self._roughness = Roughness(white, self.live, scales)
        self._patterns = Patterns(self._roughness.undo(white), self.live, scales)
        held_out = self._patterns.held_out
        self._sign = upright(self._stationary(held_out[:, :_SIGN_FIELDS]), scales.basis) if turned else 1.0
        self.examples = held_out * self._sign
        self.has_patterns = self._patterns.exist
        self._even = (self._flat & self._roughness.flat).all(2, keepdim=True) & ~self.has_patterns
        self._is_even = bool(self._even.all())

    def _fit_spread(self, anomalies: Tensor) -> Tensor:
        basis = self.scales.basis
        self._spread, self._flat = believed_spread(anomalies, self.scales)
        return torch.where(self._flat, anomalies, basis.to_modes(basis.to_cells(anomalies) / self._spread))

    def _fit_amplitude(self, anomalies: Tensor) -> None:
        """Power is taken by shell, and then by direction and by single wave as far as those stand out."""
        scales, squares = self.scales, anomalies.square()
        power = scales.waves.average(squares.mean(1, keepdim=True))
        self.live = live = (power > _ROUND_OFF * self.cells.mean_square).float()
        spectrum = scales.shells.mean(power, live)
        self.spectrum = self._interpolate(spectrum)
        variance = self.spectrum
        for groups in (scales.sectors, scales.waves):
            ratio = groups.average(squares / variance.clamp_min(1e-30), live)
            usual = scales.shells.average(ratio, live)
            ratio = (ratio - usual) / usual.mean(1, keepdim=True).clamp_min(1e-30)
            variance = variance * (1 + believed_mean(ratio * live, scales.bands)).clamp_min(0.02)
        variance = (
            variance
            * live
            * scales.shells.spread(spectrum / scales.shells.mean(variance, live).clamp_min(1e-30))
        )
        self.amplitude = variance.sqrt()
        self._gain = torch.where(variance > 0, variance.rsqrt(), 0)

    def _interpolate(self, spectrum: Tensor) -> Tensor:
        """A power for each mode that follows the spectrum's slope within its shell."""
        shells, wavenumber = self.scales.shells, self.scales.basis.wavenumber
        centres = shells.mean(wavenumber)
        slope = torch.gradient(spectrum.clamp_min(1e-30).log(), spacing=(centres,), dim=-1)[0]
        slope[..., :2] = 0
        change = shells.spread(slope) * (wavenumber - shells.spread(centres))
        return shells.spread(spectrum) * torch.where(change.abs() < 2, change, 0).exp()

    def _fit_links(self, white: Tensor) -> None:
        self._mixing = self._unmixing = None
        count, channels = white.shape[1:3]
        if channels == 1:
            return
        scales, identity = self.scales, torch.eye(channels, device=white.device)[..., None]
        products = torch.einsum("efam,efbm->eabm", white, white)
        broad = scales.bands.sum(products) + identity * (
            1e-3 + channels * (count * scales.bands.sizes < 8 * channels)
        )
        broad = scales.sectors.mean(scales.bands.spread(broad / (count * scales.bands.sizes)))
        links = (scales.sectors.sum(products) + _SECTOR_PRIOR * channels * broad).permute(0, 3, 1, 2).double()
        size = links.diagonal(0, -2, -1).rsqrt()
        values, vectors = torch.linalg.eigh(links * size[..., None] * size[..., None, :])
        values = values.clamp_min(_LEAST_INDEPENDENCE)[..., None, :]
        self._mixing, self._unmixing = (
            (vectors * values**power @ vectors.mT).permute(0, 2, 3, 1).float() for power in (0.5, -0.5)
        )

    def _link(self, modes: Tensor, matrices: Tensor | None) -> Tensor:
        if matrices is None:
            return modes
        columns = (self.scales.sectors.spread(column)[:, None] for column in matrices.unbind(2))
        return sum(
            (column * one for column, one in zip(columns, modes.split(1, 2), strict=True)),
            modes.new_zeros(()),
        )

    def texture(self, latents: Tensor) -> Tensor:
        """The modes of the field that latent modes stand for, without what is tied to places."""
        return self._sign * self._stationary(self._sign * latents)

    def _stationary(self, white: Tensor) -> Tensor:
        return self.amplitude * self._link(white * self.live, self._mixing)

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
