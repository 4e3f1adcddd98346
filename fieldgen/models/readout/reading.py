"""What the readout model keeps of a context, and how it fits its regressions there."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fieldgen.models._base import Reading
from fieldgen.models.readout._views import Portrait
from fieldgen.models.readout.basis import Wraps, full_precision
from fieldgen.models.readout.denoiser import Denoised, Lesson, ReadoutDenoiser
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.models.readout.schedule import Schedule

_VALUES_AT_ONCE = 2**20
"""No more values than this are denoised together, unless one field has more. They take about 1 GB."""
_LESSON_VALUES, _FEWEST_IN_LESSON, _MOST_IN_LESSON = 2**15, 8, 32


def fields_that_fit(modes: Tensor, wanted: int) -> int:
    """As many of `wanted` fields like these, (episode, field, channel, mode), as fit in memory together."""
    return max(1, min(wanted, _VALUES_AT_ONCE // modes.shape[2:].numel()))


@dataclass(frozen=True, kw_only=True)
class ContextReading(Reading):
    frame: FittedFrame
    portrait: Portrait
    schedule: Schedule

    @classmethod
    def of(cls, context: Tensor, wraps: Wraps, ordering: float, described: int | None = None) -> Self:
        """Read contexts in physical units. Only their first `described` fields are shown to the network."""
        with torch.no_grad(), full_precision(context):
            frame = FittedFrame(context, wraps)
            shown = frame.examples[:, :described]
            count = fields_that_fit(shown, shown.shape[1])
            portrait = Portrait(frame, shown[:, torch.arange(count) * shown.shape[1] // count])
            return cls(frame=frame, portrait=portrait, schedule=Schedule(frame, ordering))

    def learn(
        self, denoiser: ReadoutDenoiser, angle: Tensor, random: torch.Generator
    ) -> tuple[Tensor, Denoised]:
        """Add noise to some of the context, and fit the regressions. Return the noisy fields too."""
        examples = self.frame.examples
        count = examples.shape[1]
        wanted = _LESSON_VALUES // examples.shape[2:].numel()
        wanted = fields_that_fit(
            examples, min(max(wanted, min(count, 16), _FEWEST_IN_LESSON), _MOST_IN_LESSON)
        )
        draws = max(1, wanted // count)
        # Fields are drawn by their rank in size, so that the context's order does not matter.
        ranks = torch.randperm(count, generator=random)[:wanted].repeat(draws)
        drawn = torch.linalg.vector_norm(examples, dim=(2, 3)).argsort()[:, ranks]
        clean = examples.take_along_dim(drawn[..., None, None], 1)
        noise = torch.randn(clean.shape[1:], generator=random).to(clean.device)
        noisy = (angle.cos() * clean + angle.sin() * noise) * self.frame.live
        return noisy, denoiser(
            self.portrait, noisy, angle, Lesson(angle.cos() * noise - angle.sin() * clean, draws)
        )

    def losses(self, denoiser: ReadoutDenoiser, clean: Tensor, noise: Tensor, quantile: Tensor) -> Tensor:
        """The loss of each field, predicted from the others of its episode, which share its noise level."""
        angle, rate = self.schedule(quantile**0.85 * math.pi / 2)
        noisy = angle.cos() * clean + angle.sin() * noise
        target = (angle.cos() * noise - angle.sin() * clean) * self.frame.live
        errors = denoiser(self.portrait, noisy, angle, Lesson(target)).velocity - target
        return (errors.square() * _importance(self.frame) * (rate + 0.05)).mean((2, 3))


def _importance(frame: FittedFrame) -> Tensor:
    """How much each mode counts: a blend of all modes alike, of their variance, and of all octaves alike."""
    basis = frame.scales.basis
    by_octave = 1 / (basis.wavenumber.square() + 2 / min(basis.shape) ** 2)
    parts = [part * frame.live for part in (frame.live, frame.amplitude.square(), by_octave)]
    shares = zip((0.4, 0.15, 0.45), parts, strict=True)
    return torch.stack(
        [share * part / part.mean(-1, keepdim=True).clamp_min(1e-30) for share, part in shares]
    ).sum(0)
