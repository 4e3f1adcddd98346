"""What a backbone of the readout model is given, and what it offers to the regression."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fieldgen.models.readout._attention import Patches
from fieldgen.models.readout._statistics import ContextStatistics
from fieldgen.models.readout.scales import Octave

Memory = list[Patches]
"""What a backbone keeps of a context, for each scale at which it attends."""


class Seen(NamedTuple):
    """Noisy fields and what is known of them. Modes are (episode, field, channel, mode)."""

    statistics: ContextStatistics
    noisy: Tensor
    angle: Tensor
    guess: Tensor
    """The first regression's velocity."""
    estimate: Tensor
    """The clean texture that follows from that guess."""
    embeddings: Tensor
    """Of the context and the noise level: (episode, 1, channel, octave, feature)."""
    sources: Tensor | None
    """Which example each noisy field was made from, if any, as (episode, field)."""
    mixed: bool

    def views(self, octave: Octave) -> Tensor:
        return self.statistics.views(octave, self.noisy, self.guess, self.estimate, self.angle)

    def precision(self) -> torch.autocast:
        """Only a network may run in bfloat16. The regressions and transforms need float32."""
        return torch.autocast(self.noisy.device.type, torch.bfloat16, enabled=self.mixed)


class Offer(NamedTuple):
    maps: Tensor
    """Features for the regression, as (episode, field, channel, map, mode)."""
    guess: Tensor
    """The backbone's own velocity."""
    matches: Tensor
    """What the context's patches would change in the estimate: (episode, field, channel, scale, mode)."""


class Backbone(nn.Module):
    """Its `forward` leads from what is `Seen` and its `Memory` to an `Offer`."""

    scales_attended = 0
    takes_upright = False
    """Whether it is always shown a channel the same way up."""

    def remember(self, statistics: ContextStatistics, patches: int) -> Memory:
        """Keep up to this many of the context's patches at each scale."""
        return []
