"""What the readout model keeps of a context, and how it fits its regressions there."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from fieldgen.models._base import Reading
from fieldgen.models.readout._backbone import Memory
from fieldgen.models.readout._statistics import ContextStatistics
from fieldgen.models.readout.basis import Wraps, full_precision
from fieldgen.models.readout.denoiser import Denoised, Fit, ReadoutDenoiser, RegressionTargets
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.models.readout.schedule import Schedule
from fieldgen.models.readout.texture import Texture

Fits = tuple[Fit, Fit]
"""The first and the last regression, at one noise level."""

_VALUES_AT_ONCE = 2**20
"""No more values than this are denoised together, unless one field has more. They take about 1 GB."""
_MOST_SHOWN = 128
"""More fields would add nothing to the description of a context, or to the patches that are cut from it."""
_VALUES_TO_FIT, _FEWEST_TO_FIT, _MOST_TO_FIT = 2**15, 8, 32
"""How much is noised to fit the regressions on. More gives better weights, and a longer wait for them."""
_FIELDS_TO_FIT_IN_TRAINING, _PATCHES_IN_TRAINING = 4, 1024
"""Training saves time on both. Attention that was trained on few patches gains from more in sampling."""
_GUESS_SHARE = 0.3
"""The share of the loss that is taken before the last regression, so that the backbone's guess is good."""


def fields_that_fit(modes: Tensor, wanted: int) -> int:
    """As many of `wanted` fields like these, (episode, field, channel, mode), as fit in memory together."""
    return max(1, min(wanted, _VALUES_AT_ONCE // modes.shape[2:].numel()))


@dataclass(frozen=True, kw_only=True)
class TextureReading:
    """All that the denoiser needs. Only a `remembering` one has patches to attend to."""

    frame: Texture
    statistics: ContextStatistics
    schedule: Schedule
    denoiser: ReadoutDenoiser
    memory: Memory
    frame_type: ClassVar[type[Texture]] = Texture

    @classmethod
    def of(cls, context: Tensor, wraps: Wraps, denoiser: ReadoutDenoiser, shown: int | None = None) -> Self:
        """Read contexts in physical units. Only their first `shown` fields are shown to the network."""
        with torch.no_grad(), full_precision(context):
            frame = cls.frame_type(context, wraps, denoiser.network.takes_upright)
            ranked = _by_size(frame.examples[:, :shown])
            total = ranked.shape[1]
            count = min(total, max(2, fields_that_fit(frame.examples, _MOST_SHOWN)))
            spread = (2 * torch.arange(count, device=context.device) + 1) * total // (2 * count)
            statistics = ContextStatistics(frame, ranked[:, spread])
            schedule = Schedule(frame, denoiser.settings.ordering)
        return cls(frame=frame, statistics=statistics, schedule=schedule, denoiser=denoiser, memory=[])

    def remembering(self, patches: int) -> Self:
        """The same reading, with this many patches as the denoiser's present weights see them."""
        return replace(self, memory=self.denoiser.network.remember(self.statistics, patches))

    def for_training(self) -> Self:
        """The same reading, with the fewer patches that training attends to."""
        cells = self.frame.scales.basis.size
        return self.remembering(min(self.denoiser.settings.patches, _PATCHES_IN_TRAINING, cells // 2))

    def denoise(self, noisy: Tensor, angle: Tensor, first: Fit, last: Fit | RegressionTargets) -> Denoised:
        return self.denoiser(self.statistics, self.memory, noisy, angle, first, last)

    def noised(self, clean: Tensor, noise: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        """z = cos θ · x + sin θ · ε, and its velocity v = cos θ · ε − sin θ · x."""
        cos, sin = angle.cos() * self.frame.live, angle.sin() * self.frame.live
        return cos * clean + sin * noise, cos * noise - sin * clean

    def fit(self, angle: Tensor, random: torch.Generator) -> tuple[Fits, Tensor, Denoised]:
        """Add noise to some of the context, and fit the regressions. Return those noisy fields too."""
        examples = self.frame.examples
        count = examples.shape[1]
        wanted = max(_VALUES_TO_FIT // examples.shape[2:].numel(), min(count, 16), _FEWEST_TO_FIT)
        wanted = fields_that_fit(examples, min(wanted, _MOST_TO_FIT))
        draws = max(1, wanted // count)

        def draw() -> tuple[Tensor, RegressionTargets]:
            sources = _by_size(examples)[:, torch.randperm(count, generator=random)[:wanted].repeat(draws)]
            clean = examples.take_along_dim(sources[..., None, None], 1)
            noise = torch.randn(clean.shape[1:], generator=random).to(clean.device)
            noisy, velocity = self.noised(clean, noise, angle)
            return noisy, RegressionTargets(velocity, draws, sources)

        noisy, targets = draw()
        first = self.denoiser.fit_terms(self.statistics, noisy, angle, targets)
        noisy, targets = draw()
        denoised = self.denoise(noisy, angle, first, targets)
        return (first, denoised.fit), noisy, denoised

    def losses(self, clean: Tensor, noise: Tensor, quantile: Tensor, sources: Tensor | None = None) -> Tensor:
        """The loss of each field, predicted from the others of its episode, which share its noise level."""
        # Little can be learned near either end of the schedule, so times crowd towards its middle.
        angle, rate = self.schedule(torch.acos(1 - 2 * quantile) / 2)
        examples = self.statistics.examples
        examples = examples[
            :, :: math.ceil(examples.shape[1] / min(_FIELDS_TO_FIT_IN_TRAINING, noise.shape[1]))
        ]
        # The queries' noise, read backwards, is as good as new, and keeps the loss a function of the episode.
        noisy, velocity = self.noised(examples, noise[:, : examples.shape[1]].flip(-1), angle)
        first = self.denoiser.fit_terms(self.statistics, noisy, angle, RegressionTargets(velocity))
        noisy, velocity = self.noised(clean, noise, angle)
        denoised = self.denoise(noisy, angle, first, RegressionTargets(velocity, 1, sources))
        errors = (
            (denoised.velocity - velocity).square().lerp((denoised.guess - velocity).square(), _GUESS_SHARE)
        )
        return (errors * importance(self.frame, rate)).mean((2, 3))


@dataclass(frozen=True, kw_only=True)
class ContextReading(TextureReading, Reading):
    """The same, with the whole frame, which leads from latents back to fields."""

    frame: FittedFrame
    frame_type = FittedFrame


def _by_size(examples: Tensor) -> Tensor:
    """The examples' numbers from weakest to strongest, so that the context's order does not matter."""
    return torch.linalg.vector_norm(examples, dim=(2, 3)).argsort()


def importance(frame: Texture, rate: Tensor) -> Tensor:
    """How much each mode's error counts: as fast as its angle changes, times its share of a blend.

    The blend is of all modes alike, of their variance, and of all octaves alike.
    """
    basis = frame.scales.basis
    by_octave = 1 / (basis.wavenumber.square() + 2 / min(basis.shape) ** 2)
    parts = [part * frame.live for part in (frame.live, frame.amplitude.square(), by_octave)]
    shares = zip((0.4, 0.15, 0.45), parts, strict=True)
    blend = torch.stack(
        [share * part / part.mean(-1, keepdim=True).clamp_min(1e-30) for share, part in shares]
    )
    return blend.sum(0) * (rate + 0.05)
