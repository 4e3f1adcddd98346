"""The part of a context's Gaussian that is the same at every place: the spectrum, and the channels' links.

It is all that the network knows of the frame. So it is enough for training on fields that have no geography,
and then a step is shorter, and with one channel never waits for a GPU.
"""

import math

import torch
from torch import Tensor

from fieldgen.models.readout._cells import Cells
from fieldgen.models.readout._patterns import with_unit_power
from fieldgen.models.readout._shrinkage import believed_mean
from fieldgen.models.readout._sign import upright
from fieldgen.models.readout.basis import Wraps
from fieldgen.models.readout.scales import scales_of

_ROUND_OFF = 1e-13
"""A mode with less than this share of the mean square holds only float32 round-off."""
_LEAST_INDEPENDENCE = 1e-4
_SECTOR_PRIOR = 20
"""A sector's correlations count for as much as its band's once it has this many values a channel."""
_SIGN_FIELDS = 16


class Texture:
    """Modes have axes (episode, field, channel, mode), in the order of `scales.basis`."""

    examples: Tensor
    """The context's own latents as modes, as they would be had the frame been fitted without them."""

    def __init__(self, context: Tensor, wraps: Wraps, turned: bool = False) -> None:
        """If `turned`, a channel's latents are negated where that makes their texture `upright`."""
        height, width = context.shape[-2:]
        self.scales = scales = scales_of((height, width), wraps, context.device)
        anomalies = self._anomalies(context)
        self._fit_amplitude(anomalies)
        white = anomalies * self._gain
        self._fit_links(white)
        held_out = self._held_out(self._link(white, self._unmixing))
        self._sign = upright(self._stationary(held_out[:, :_SIGN_FIELDS]), scales.basis) if turned else 1.0
        self.examples = held_out * self._sign

    def _anomalies(self, context: Tensor) -> Tensor:
        self.cells = Cells(context, stationary=True)
        modes = self.scales.basis.to_modes(self.cells.standardise(context))
        modes[..., 0] /= math.sqrt(1 - 1 / context.shape[1])  # The fields' own mean was taken away.
        return modes

    def _held_out(self, white: Tensor) -> Tensor:
        return with_unit_power(white, self.live, self.scales)[0]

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
