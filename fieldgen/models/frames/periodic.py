"""Whitening on a periodic grid: each Fourier mode is divided by the amplitude that the context implies.

The amplitude is smooth in |k|. Unless the family is isotropic it also follows the context's single
modes, as far as the number of fields allows, and a mean pattern is kept where it is significant.
"""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.models._base import FrameSizes, Layout
from fieldgen.models.frames.shells import SUMMARY_POINTS, WhiteningFrame, fourier_shells, summarise
from fieldgen.models.frames.spectrum_prior import SpectrumPrior

_ROUND_OFF = 1e-14
"""A mode with less than this share of the mean power holds only float32 round-off."""
_SIGNIFICANT = 8.0
"""A mode of the mean is kept if its power is this many times what chance would give it."""
_ISOTROPY_IN_FIELDS = 8
_LOSS_SHARES = (0.3, 0.1, 0.6)
"""How much of the loss weighs the modes alike, by their physical power, and alike in each octave. Without
the last, the few largest modes are hardly learned, though in a viscous flow they carry all the flux."""
_OUTPUT_GAINS = (1.0, 0.3, 0.3, 0.3, 0.2, 0.2)


def _transform(fields: Tensor) -> Tensor:
    return torch.fft.rfft2(fields, norm="ortho")


def _power(hat: Tensor) -> Tensor:
    return hat.real.square() + hat.imag.square()


@lru_cache
def _output_gains(device: torch.device) -> Tensor:
    return torch.tensor(_OUTPUT_GAINS, device=device)[:, None, None, None]


def _spread(fields: Tensor, filters: Tensor) -> Tensor:
    """Each filter's view of the fields, as (episode, field, view, channel, y, x)."""
    return torch.fft.irfft2(_transform(fields)[:, :, None] * filters, fields.shape[-2:], norm="ortho")


class _Gather(torch.autograd.Function):
    """The adjoint of `_spread`, which is thus its gradient. torch's own would take complex transforms."""

    @staticmethod
    def forward(state: Any, views: Tensor, filters: Tensor) -> Tensor:
        state.save_for_backward(filters)
        hat = torch.view_as_real(_transform(views) * filters.conj()).sum(2)
        return torch.fft.irfft2(torch.view_as_complex(hat), views.shape[-2:], norm="ortho")

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _spread(gradient, *state.saved_tensors), None


class PeriodicFrame(WhiteningFrame):
    """The network sees six linear views of a latent, and its outputs return through their adjoints.

    They are the latent, the field, the field's gradient, and the velocity that the field would induce
    as a vorticity. The last two carry far-reaching structure that a small network could not gather.
    """

    @staticmethod
    def sizes(layout: Layout) -> FrameSizes:
        if not layout.periodic:
            raise FieldgenError("The periodic frame needs a periodic family. Set frame=regional.")
        filtered = len(_OUTPUT_GAINS) * layout.channels
        mean_map = 0 if layout.homogeneous else layout.channels
        return FrameSizes(
            views=filtered + mean_map, outputs=filtered, summary=SUMMARY_POINTS * layout.channels
        )

    def __init__(self, context: Tensor, layout: Layout, prior: SpectrumPrior | None = None) -> None:
        self.shape = context.shape[-2:]
        self.shells = shells = fourier_shells(*self.shape, context.device)
        hat = _transform(context.double())
        self._mean_hat = self._fit_mean(hat, layout)
        power = _power(hat - self._mean_hat)
        mean_power = power.mean(1, keepdim=True)
        self.live = mean_power > _ROUND_OFF * _power(hat).mean((1, 3, 4), keepdim=True)
        spectra = shells.mean(power, self.live)
        self.resolved_spectra = spectra[..., 1 : (min(self.shape) + 1) // 2]
        self.spectrum = spectra.mean(1, keepdim=True)
        if prior is not None and self.shape == layout.shape:
            factor = prior(self.resolved_spectra)
            nearest = (torch.arange(shells.count, device=context.device) - 1).clamp(0, factor.shape[-1] - 1)
            self.spectrum = self.spectrum * factor[:, None, :, nearest]
        variance = shells.spread(self.spectrum, self.live)
        if "transpose" not in layout.symmetries:
            variance = context.shape[1] * mean_power + _ISOTROPY_IN_FIELDS * variance
            variance = shells.match(variance, self.spectrum, self.live)
        self._amplitude = variance.sqrt()
        self._filters = self._make_filters()
        self._output_filters = self._filters * _output_gains(context.device)
        self.summary = summarise(self.spectrum[:, 0])
        self._mean_map = None
        if not layout.homogeneous:
            scale = variance.mean((-2, -1), keepdim=True).sqrt().clamp_min(1e-30)
            self._mean_map = torch.asinh(self._back(self._mean_hat * (shells.wavenumber > 0)) / scale).float()

    def _fit_mean(self, hat: Tensor, layout: Layout) -> Tensor:
        shells, mean_hat = self.shells, hat.mean(1, keepdim=True)
        kept = shells.wavenumber == 0
        if not layout.homogeneous:
            scatter = _power(hat - mean_hat).mean(1, keepdim=True)
            chance = torch.maximum(scatter, shells.mean(scatter, scatter > 0)[..., shells.index]) / (
                hat.shape[1] - 1
            )
            significant = _power(mean_hat) > _SIGNIFICANT * chance
            for name, along in (("shift_x", shells.along_x), ("shift_y", shells.along_y)):
                significant = significant & (along == 0) if name in layout.symmetries else significant
            kept = kept | significant
        return mean_hat * kept

    def _make_filters(self) -> Tensor:
        """(episode, 1, view, channel, y, x), each scaled to give a view of unit variance."""
        shells, field = self.shells, self._amplitude + 0j
        along_x, along_y = 1j * shells.along_x * field, 1j * shells.along_y * field
        inverse = 1 / shells.wavenumber.clamp_min(1).square()
        filters = torch.stack(
            [self.live + 0j, field, along_x, along_y, along_y * inverse, -along_x * inverse], 2
        )
        filters = (filters / self._field_variance(_power(filters)).clamp_min(1e-300).sqrt()).to(
            torch.complex64
        )
        # The first and the Nyquist column hold their own conjugates. A derivative breaks that symmetry at the
        # Nyquist modes, and libraries differ in how they then transform back.
        own = filters[..., :: self.shape[1] // 2 if self.shape[1] % 2 == 0 else self.shape[1]]
        own.copy_((own + own.flip(-2).roll(1, -2).conj()) / 2)
        return filters

    def _field_variance(self, power: Tensor) -> Tensor:
        """Of a field whose modes have this power."""
        return (power * self.shells.weight).sum((-2, -1), keepdim=True) / self.shape.numel()

    def _back(self, hat: Tensor) -> Tensor:
        return torch.fft.irfft2(hat, self.shape, norm="ortho")

    def encode(self, fields: Tensor) -> Tensor:
        gain = torch.where(self._amplitude > 0, 1 / self._amplitude, 0)
        return self._back((_transform(fields.double()) - self._mean_hat) * gain).float()

    def decode(self, latents: Tensor) -> Tensor:
        return self._back(_transform(latents.double()) * self._amplitude + self._mean_hat).float()

    def colour(self, latents: Tensor) -> Tensor:
        return self._back(_transform(latents.double()) * self._amplitude)

    def shell_power(self, latents: Tensor) -> Tensor:
        return self.shells.mean(_power(_transform(latents)), self.live)

    def scale_shells(self, latents: Tensor, gains: Tensor) -> Tensor:
        return self._back(_transform(latents) * gains[..., self.shells.index])

    def views(self, latents: Tensor) -> Tensor:
        views = _spread(latents, self._filters).flatten(2, 3)
        return views if self._mean_map is None else torch.cat([views, self._mean_map.expand_as(latents)], 2)

    def merge(self, outputs: Tensor) -> Tensor:
        return _Gather.apply(outputs.float().unflatten(2, (len(_OUTPUT_GAINS), -1)), self._output_filters)

    def mean_square(self, errors: Tensor) -> Tensor:
        white, physical = _power(self._filters[:, :, :2]).unbind(2)
        octaves = white / self.shells.wavenumber.clamp_min(1).square().float()
        octaves = octaves / self._field_variance(octaves).clamp_min(1e-30)
        weight = sum(share * one for share, one in zip(_LOSS_SHARES, (white, physical, octaves), strict=True))
        return self._field_variance(_power(_transform(errors)) * weight).mean()
