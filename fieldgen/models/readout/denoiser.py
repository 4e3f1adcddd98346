"""A denoiser whose last layer is fitted to the context, in closed form, at every noise level.

A first regression, on simple nonlinear terms, gives a rough estimate of the clean field. A network turns
that into feature maps, and a second regression combines those. Training teaches the network which features
are worth offering, and what weights to expect before the context has been seen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fieldgen.core.settings import Settings
from fieldgen.models.backbones.layers import zeroed
from fieldgen.models.readout._network import OctaveNetwork
from fieldgen.models.readout._regression import MOST_NEIGHBOURS, predict, regress, with_neighbours
from fieldgen.models.readout._terms import SHARED_TERMS, TERMS, nonlinear_terms, whiten, whitening
from fieldgen.models.readout._views import DESCRIPTION, VIEWS, Portrait
from fieldgen.models.readout.basis import full_precision
from fieldgen.models.readout.scales import FINEST_BANDS

_FIRST_PRECISION, _USUAL_PRECISION = 80.0, 300.0
_SHARED_MAPS = 4
"""A channel's regression also takes this many maps of other channels, their latent and their first guess."""


class ReadoutSettings(Settings):
    """Pairs are for the finest octave, and for the stage that all coarser octaves share."""

    widths: tuple[PositiveInt, PositiveInt] = (40, 64)
    depths: tuple[PositiveInt, PositiveInt] = (3, 3)
    embedding: PositiveInt = 96
    maps: int = Field(12, ge=6)
    """The feature maps that the network offers to the regression."""
    ordering: float = Field(1.0, ge=0, le=2)
    """How far strong scales lead weak ones. At 0 all scales have one noise level."""


class Fit(NamedTuple):
    """One regression: the gain of each nonlinear term in each shell, and the weights in each band."""

    gains: Tensor
    weights: Tensor


class Lesson(NamedTuple):
    """The true velocities of noisy fields, which are `draws` runs through the same clean ones."""

    velocity: Tensor
    draws: int = 1


class Denoised(NamedTuple):
    velocity: Tensor
    features: Sequence[Tensor]
    """What the last regression combined, for each band: (episode, field, channel, feature, mode)."""
    fits: Sequence[Fit]


class ReadoutDenoiser(nn.Module):
    """Latents and velocities are modes, (episode, field, channel, mode)."""

    _start: Tensor

    def __init__(self, settings: ReadoutSettings) -> None:
        super().__init__()
        width, self._maps = settings.embedding, settings.maps
        self.embed = nn.Sequential(
            nn.Linear(DESCRIPTION, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU()
        )
        self.network = OctaveNetwork(VIEWS, settings.maps, settings.widths, settings.depths, width)
        self._own = settings.maps + 2 + TERMS
        self._features = self._own + _SHARED_MAPS + 2
        self.priors = nn.ModuleList(
            zeroed(nn.Linear(width, bands * 2 * self._features)) for bands in (FINEST_BANDS, 2)
        )
        start = torch.zeros(self._own)
        start[0], start[settings.maps] = 0.1, 0.8
        self.register_buffer("_start", start, persistent=False)

    def forward(
        self, portrait: Portrait, noisy: Tensor, angle: Tensor, given: Lesson | Sequence[Fit]
    ) -> Denoised:
        """Denoise with fits that were made before, or make them from a lesson.

        In a lesson, each field's velocity is predicted by weights that were fitted to the other fields.
        """
        mixed = torch.is_autocast_enabled(noisy.device.type)
        with full_precision(noisy):
            return self._denoise(portrait, noisy * portrait.frame.live, angle, given, mixed)

    def _denoise(
        self, portrait: Portrait, noisy: Tensor, angle: Tensor, given: Lesson | Sequence[Fit], mixed: bool
    ) -> Denoised:
        """Only the network may run in `mixed` precision. The regressions and transforms need float32."""
        scales, live = portrait.frame.scales, portrait.frame.live
        fits: list[Fit] = []

        def terms_of(estimate: Tensor) -> tuple[Tensor, Tensor]:
            terms = nonlinear_terms(estimate, scales, portrait.limits)
            gains = whitening(terms, scales, live) if isinstance(given, Lesson) else given[len(fits)].gains
            return whiten(terms, gains, scales, live), gains

        def read_out(features: Sequence[Tensor], gains: Tensor, guess: Tensor, precision: Tensor) -> Tensor:
            if isinstance(given, Lesson):
                targets = scales.split(given.velocity * live)
                fitted, weights = regress(features, targets, guess, precision, given.draws)
            else:
                fitted = weights = given[len(fits)].weights
            fits.append(Fit(gains, fitted))
            return predict(features, weights) * live

        fixed, gains = terms_of(portrait.texture(angle.cos() * noisy))
        fixed = torch.cat([noisy[:, :, :, None], fixed], 3)
        fixed = with_neighbours(fixed, fixed[:, :, :, : 1 + SHARED_TERMS])
        first = read_out(
            scales.split(fixed), gains, noisy.new_zeros(()), noisy.new_full((), _FIRST_PRECISION)
        )
        del fixed
        estimate = portrait.texture(angle.cos() * noisy - angle.sin() * first)
        views = [portrait.views(octave, noisy, first, estimate, angle) for octave in scales.octaves]
        embeddings = self.embed(portrait.describe(angle))
        with torch.autocast(noisy.device.type, torch.bfloat16, enabled=mixed):
            maps = self.network(views, embeddings, scales.basis.wraps)
        maps = self._by_band(maps, portrait)
        del views
        terms, gains = terms_of(estimate)
        features = []
        for band, modes in zip(maps, scales.slices, strict=True):
            known = [first[:, :, :, None, modes], noisy[:, :, :, None, modes]]
            own = torch.cat([band, *known, terms[..., modes]], 3)
            if noisy.shape[2] > 1:
                own = with_neighbours(own, torch.cat([band[:, :, :, :_SHARED_MAPS], *known], 3))
            features.append(own)
        del maps, terms
        return Denoised(read_out(features, gains, *self._prior(embeddings, portrait)), features, fits)

    def _by_band(self, outputs: Sequence[Tensor], portrait: Portrait) -> list[Tensor]:
        """The maps' modes in each band. Every third map follows the spectrum within its band."""
        frame, scales = portrait.frame, portrait.frame.scales
        shape = frame.amplitude * scales.bands.average(frame.amplitude.square()).clamp_min(1e-30).rsqrt()
        coloured = (torch.arange(self._maps, device=shape.device) % 3 == 2)[:, None]
        shapes = scales.split(torch.where(coloured, shape[:, :, :, None], frame.live[:, :, :, None]))
        bands: list[Tensor] = []
        for octave, maps in zip(scales.octaves, outputs, strict=False):
            slices = [scales.slices[band] for band in reversed(octave.bands)]
            sizes = [
                slices[0].start,
                *(one.stop - one.start for one in slices),
                octave.basis.size - slices[-1].stop,
            ]
            bands += octave.basis.to_modes(maps).split(sizes, -1)[-2:0:-1]
        return [band * shape for band, shape in zip(bands, shapes, strict=True)]

    def _prior(self, embeddings: Tensor, portrait: Portrait) -> tuple[Tensor, Tensor]:
        """The mean and the precision of the last regression's weights, before it has seen a field."""
        priors = []
        for index, octave in enumerate(portrait.frame.scales.octaves[:-1]):
            prior = self.priors[min(index, 1)](embeddings[:, :, :, index]).float()
            priors.append(prior.unflatten(-1, (-1, 2, self._features))[:, :, :, : len(octave.bands)])
        guess, precision = torch.cat(priors, 3).unbind(4)
        own, neighbours = self._own, min(embeddings.shape[2] - 1, MOST_NEIGHBOURS)
        guess = torch.cat([0.2 * guess[..., :own] + self._start, *[0 * guess[..., own:]] * neighbours], -1)
        precision = torch.cat([precision[..., :own], *[precision[..., own:]] * neighbours], -1)
        return guess, _USUAL_PRECISION * torch.exp(6 * torch.tanh(precision / 3))
