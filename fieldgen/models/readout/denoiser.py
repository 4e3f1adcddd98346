"""A denoiser whose first and last layers are fitted to the context, in closed form, at every noise level.

A first regression, on simple nonlinear terms, gives a rough estimate of the clean field. A backbone improves
it and offers feature maps, and a second regression combines those. Training teaches the backbone which
features are worth offering, and what weights to expect before the context has been seen.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from fieldgen.core.settings import Settings
from fieldgen.models.backbones import SphericalBlock, SubspaceBlock, UntiedBlock
from fieldgen.models.backbones.layers import zeroed
from fieldgen.models.readout._backbone import Backbone, Memory, Seen
from fieldgen.models.readout._octaves import OctaveNetwork
from fieldgen.models.readout._regression import MOST_NEIGHBOURS, predict, regress, with_neighbours
from fieldgen.models.readout._statistics import DESCRIPTION, ContextStatistics
from fieldgen.models.readout._terms import SHARED_TERMS, TERMS, nonlinear_terms, whiten, whitening
from fieldgen.models.readout._unet import AttentiveUNet
from fieldgen.models.readout._windows import WindowBlock
from fieldgen.models.readout.basis import full_precision
from fieldgen.models.readout.scales import FINEST_BANDS

_BACKBONES: dict[str, Callable[..., Backbone]] = {
    "attentive-unet": AttentiveUNet,
    "octaves": OctaveNetwork,
    "aot-mssa": partial(AttentiveUNet, block=partial(WindowBlock, SubspaceBlock)),
    "aot-mhsa": partial(AttentiveUNet, block=partial(WindowBlock, UntiedBlock)),
    "rt": partial(AttentiveUNet, block=partial(WindowBlock, SphericalBlock)),
}
_FIRST_PRECISION, _USUAL_PRECISION = 80.0, 300.0
"""The ridge of each regression: its prior counts for as much as this many values. The second is learned."""
_SHARED_MAPS = 4
"""A channel's regression also takes this many maps of other channels, their latent and their guess."""
_Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=8)]


class ReadoutSettings(Settings):
    backbone: Literal["attentive-unet", "octaves", "aot-mssa", "aot-mhsa", "rt"] = "attentive-unet"
    widths: _Sizes = (64, 96, 128, 128)
    """The features at each level, from the finest."""
    depths: _Sizes = (2, 4, 4, 3)
    """The blocks at each level. The last serves any further levels."""
    embedding: PositiveInt = 128
    maps: int = Field(8, ge=6)
    """The feature maps that the backbone offers to the regression."""
    patches: PositiveInt = 2048
    """How many of the context's patches are attended to at each scale."""
    ordering: float = Field(1.0, ge=0, le=2)
    """How far strong scales lead weak ones. At 0 all scales have one noise level."""


class Fit(NamedTuple):
    """One regression: the gain of each term in each shell, and the weights in each band."""

    gains: Tensor
    weights: Tensor


class RegressionTargets(NamedTuple):
    """The true velocities of noisy fields, which are `draws` runs through the same clean ones."""

    velocity: Tensor
    draws: int = 1
    sources: Tensor | None = None
    """If the clean fields are examples, their numbers, so that none attends to itself."""


class Denoised(NamedTuple):
    velocity: Tensor
    features: Sequence[Tensor]
    """What the last regression combined, for each band: (episode, field, channel, feature, mode)."""
    fit: Fit
    guess: Tensor
    """The velocity before the last regression."""
    rough: Tensor
    """The first regression's velocity."""


class ReadoutDenoiser(nn.Module):
    """Latents and velocities are modes, (episode, field, channel, mode)."""

    _start: Tensor

    def __init__(self, settings: ReadoutSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.embedding
        self.embed = nn.Sequential(
            nn.Linear(DESCRIPTION, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU()
        )
        self.network = _BACKBONES[settings.backbone](settings.maps, settings.widths, settings.depths, width)
        self._own = settings.maps + 2 + TERMS + self.network.scales_attended
        self._features = self._own + _SHARED_MAPS + 2
        self.priors = nn.ModuleList(
            zeroed(nn.Linear(width, bands * 2 * self._features)) for bands in (FINEST_BANDS, 2)
        )
        start = torch.zeros(self._own)
        start[0], start[settings.maps] = 0.1, 0.8
        self.register_buffer("_start", start, persistent=False)

    @torch.no_grad()
    def fit_terms(
        self, statistics: ContextStatistics, noisy: Tensor, angle: Tensor, targets: RegressionTargets
    ) -> Fit:
        """The first regression. It must be fitted on other noise than the last one is.

        Otherwise its guesses carry a trace of the true velocities, even if each field is left out of its own
        fit. The last regression finds that trace and relies on it, and new fields do not have it.
        """
        with full_precision(noisy):
            features, gains = _first_features(statistics, noisy, angle, None)
            velocity = statistics.frame.scales.split(targets.velocity)
            prior = noisy.new_zeros(()), noisy.new_full((), _FIRST_PRECISION)
            return Fit(gains, regress(features, velocity, *prior, targets.draws)[0])

    def forward(
        self,
        statistics: ContextStatistics,
        memory: Memory,
        noisy: Tensor,
        angle: Tensor,
        first: Fit,
        last: Fit | RegressionTargets,
    ) -> Denoised:
        """Denoise with a last regression that was fitted before, or fit it to targets.

        With targets, each field's velocity is predicted by weights that were fitted to the other fields.
        """
        scales, live = statistics.frame.scales, statistics.frame.live
        mixed, is_fitted = torch.is_autocast_enabled(noisy.device.type), isinstance(last, Fit)
        with full_precision(noisy):
            noisy = noisy * live

            def estimate(velocity: Tensor) -> Tensor:
                return statistics.texture(angle.cos() * noisy - angle.sin() * velocity)

            guess = predict(_first_features(statistics, noisy, angle, first.gains)[0], first.weights) * live
            embeddings = self.embed(statistics.describe(angle))
            sources = None if isinstance(last, Fit) else last.sources
            seen = Seen(statistics, noisy, angle, guess, estimate(guess), embeddings, sources, mixed)
            maps, guess, matches = self.network(seen, memory)
            # Gradients through the terms would cost a third of a training step.
            terms = nonlinear_terms(
                estimate(guess if is_fitted else guess.detach()), scales, statistics.limits
            )
            both = terms, matches
            gains = (
                last.gains
                if isinstance(last, Fit)
                else torch.cat([whitening(part.detach(), scales, live) for part in both], 3)
            )
            each = zip(both, gains.split([TERMS, matches.shape[3]], 3), strict=True)
            known = torch.stack([guess, noisy], 3)
            own = torch.cat([maps, known, *(whiten(*pair, scales, live) for pair in each)], 3)
            del terms, both, each
            features = scales.split(with_neighbours(own, torch.cat([maps[:, :, :, :_SHARED_MAPS], known], 3)))
            if isinstance(last, Fit):
                fitted = weights = last.weights
            else:
                prior = self._prior(embeddings, statistics)
                fitted, weights = regress(features, scales.split(last.velocity), *prior, last.draws)
            return Denoised(
                predict(features, weights) * live, features, Fit(gains, fitted), guess, seen.guess
            )

    def _prior(self, embeddings: Tensor, statistics: ContextStatistics) -> tuple[Tensor, Tensor]:
        """The mean and the precision of the last regression's weights, before it has seen a field."""
        priors = []
        for index, octave in enumerate(statistics.frame.scales.octaves[:-1]):
            prior = self.priors[min(index, 1)](embeddings[:, :, :, index]).float()
            priors.append(prior.unflatten(-1, (-1, 2, self._features))[:, :, :, : len(octave.bands)])
        guess, precision = torch.cat(priors, 3).unbind(4)
        own, neighbours = self._own, min(embeddings.shape[2] - 1, MOST_NEIGHBOURS)
        guess = torch.cat([0.2 * guess[..., :own] + self._start, *[0 * guess[..., own:]] * neighbours], -1)
        precision = torch.cat([precision[..., :own], *[precision[..., own:]] * neighbours], -1)
        return guess, _USUAL_PRECISION * torch.exp(6 * torch.tanh(precision / 3))


def _first_features(
    statistics: ContextStatistics, noisy: Tensor, angle: Tensor, gains: Tensor | None
) -> tuple[list[Tensor], Tensor]:
    """The latent and the terms of its Gaussian estimate, in each band, and the gains that whiten those."""
    scales, live = statistics.frame.scales, statistics.frame.live
    terms = nonlinear_terms(statistics.texture(angle.cos() * noisy), scales, statistics.limits)
    gains = whitening(terms, scales, live) if gains is None else gains
    own = torch.cat([noisy[:, :, :, None], whiten(terms, gains, scales, live)], 3)
    return scales.split(with_neighbours(own, own[:, :, :, : 1 + SHARED_TERMS])), gains
