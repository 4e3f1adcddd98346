"""The default model: a denoiser whose last layer is fitted to the context, in closed form, at every step.

A first regression, on simple nonlinear terms, gives a rough estimate of the clean field. A network turns
that into feature maps, and a second regression combines those. Training teaches the network which features
are worth offering, and what weights to expect before the context has been seen.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fieldgen._settings import Settings
from fieldgen.models._base import Layout, Reading, ScoreOperator
from fieldgen.models.backbones.layers import zeroed
from fieldgen.models.readout._network import OctaveNetwork
from fieldgen.models.readout._regression import MOST_NEIGHBOURS, predict, regress, with_neighbours
from fieldgen.models.readout._terms import SHARED_TERMS, TERMS, nonlinear_terms, whiten, whitening
from fieldgen.models.readout._views import DESCRIPTION, VIEWS, Portrait
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.models.readout.scales import FINEST_BANDS
from fieldgen.models.readout.schedule import Schedule

_FIRST_PRECISION = 80.0
_SHARED_MAPS = 4


class ReadoutSettings(Settings):
    widths: tuple[PositiveInt, PositiveInt] = (40, 64)
    depths: tuple[PositiveInt, PositiveInt] = (3, 3)
    embedding: PositiveInt = 96
    maps: int = Field(12, ge=6)
    ordering: float = Field(0.5, ge=0, le=1)


class Fit(NamedTuple):
    gains: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Context:
    frame: FittedFrame
    portrait: Portrait
    schedule: Schedule


class ReadoutOperator(nn.Module):
    def __init__(self, settings: ReadoutSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.embedding
        self.embed = nn.Sequential(nn.Linear(DESCRIPTION, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU())
        self.network = OctaveNetwork(VIEWS, settings.maps, settings.widths, settings.depths, width)
        self._own = settings.maps + 2 + TERMS
        features = self._own + _SHARED_MAPS + 2
        self.priors = nn.ModuleList(zeroed(nn.Linear(width, bands * 2 * features)) for bands in (FINEST_BANDS, 2))
        start = torch.zeros(self._own)
        start[0], start[settings.maps] = 0.1, 0.8
        self.register_buffer("_start", start, persistent=False)
        self.use_network = True

    def context(self, fields: Tensor, wraps, count) -> Context:
        frame = FittedFrame(fields, wraps)
        return Context(frame, Portrait(frame, frame.examples[:, :count]), Schedule(frame, self.settings.ordering))

    def denoise(self, context, noisy, angle, fits=None, target=None, draws=1):
        frame, portrait = context.frame, context.portrait
        scales, made = frame.scales, []
        noisy = noisy * frame.live
        sizes = [band.stop - band.start for band in reversed(scales.slices)]

        def bands(modes):
            return modes.split(sizes, -1)[::-1]

        def terms_of(estimate):
            terms = nonlinear_terms(estimate, scales, portrait.limits)
            gains = whitening(terms, scales, frame.live) if fits is None else fits[len(made)].gains
            return whiten(terms, gains), gains

        def read_out(features, gains, guess, precision):
            if fits is None:
                fitted, weights = regress(features, bands(target * frame.live), guess, precision, draws)
            else:
                fitted = weights = fits[len(made)].weights
            made.append(Fit(gains, fitted))
            self.last = features, bands(noisy)
            return predict(features, weights) * frame.live

        with torch.no_grad():
            terms, gains = terms_of(portrait.texture(angle.cos() * noisy))
            fixed = torch.cat([noisy[:, :, :, None], terms], 3)
            features = bands(with_neighbours(fixed, fixed[:, :, :, : 1 + SHARED_TERMS]))
            first = read_out(features, gains, noisy.new_zeros(()), noisy.new_tensor(_FIRST_PRECISION))
            estimate = portrait.texture(angle.cos() * noisy - angle.sin() * first)
            terms, gains = terms_of(estimate)
            fixed = torch.cat([first[:, :, :, None], noisy[:, :, :, None], terms], 3)
            if not self.use_network:
                guess = self._start[self.settings.maps:]
                return read_out(bands(fixed), gains, guess, noisy.new_tensor(_FIRST_PRECISION)), made
            views = [portrait.views(octave, noisy, first, estimate, angle) for octave in scales.octaves]
        embeddings = self.embed(portrait.describe(angle))
        outputs = self.network(views, embeddings, scales.basis.wraps)
        shape = frame.amplitude * scales.bands.average(frame.amplitude.square()).clamp_min(1e-30).rsqrt()
        coloured = (torch.arange(self.settings.maps, device=noisy.device) % 3 == 2)[:, None]
        shapes = bands(torch.where(coloured, shape[:, :, :, None], frame.live[:, :, :, None]))
        features, priors, fixed_bands = [], [], bands(fixed)
        for index, (octave, maps) in enumerate(zip(scales.octaves, outputs, strict=False)):
            lengths = [sizes[-1 - band] for band in octave.bands]
            start, stop = scales.slices[octave.bands[-1]].start, scales.slices[octave.bands[0]].stop
            parts = octave.basis.to_modes(maps).split([start, *lengths[::-1], octave.basis.size - stop], -1)[-2:0:-1]
            for band, part in zip(octave.bands, parts, strict=True):
                own = torch.cat([part * shapes[band], fixed_bands[band]], 3)
                if own.shape[2] > 1:
                    own = with_neighbours(own, torch.cat([own[:, :, :, :_SHARED_MAPS], fixed_bands[band][:, :, :, :2]], 3))
                features.append(own)
            prior = self.priors[min(index, 1)](embeddings[:, :, :, index]).float()
            priors.append(prior.unflatten(-1, (-1, 2, self._own + _SHARED_MAPS + 2))[:, :, :, : len(octave.bands)])
        guess, precision = torch.cat(priors, 3).unbind(4)
        neighbours = min(noisy.shape[2] - 1, MOST_NEIGHBOURS)
        guess = torch.cat([0.2 * guess[..., : self._own] + self._start, *[0 * guess[..., self._own :]] * neighbours], -1)
        precision = torch.cat([precision[..., : self._own], *[precision[..., self._own :]] * neighbours], -1)
        return read_out(features, gains, guess, 300 * torch.exp(6 * torch.tanh(precision / 3))), made

    def loss(self, fields, wraps, count, noise, time):
        with torch.no_grad():
            context = self.context(fields, wraps, count)
            frame = context.frame
            angle, rate = context.schedule(time)
            clean = frame.examples[:, count:]
            noise = noise.flatten(-2)
            noisy, target = angle.cos() * clean + angle.sin() * noise, angle.cos() * noise - angle.sin() * clean
            k = frame.scales.basis.wavenumber
            def unit(w):
                w = w * frame.live
                return w / w.mean(-1, keepdim=True).clamp_min(1e-30)
            weight = (0.4 * unit(frame.live) + 0.15 * unit(frame.amplitude.square()) + 0.45 * unit(1 / (k.square() + 2 / min(fields.shape[-2:]) ** 2))) * (rate + 0.05)
        velocity, _ = self.denoise(context, noisy, angle, target=target)
        return ((velocity - target * frame.live).square() * weight).mean((1, 2, 3)), (target.square() * weight).mean((1, 2, 3))
