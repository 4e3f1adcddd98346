"""A U-Net that sees the whole field, and at its coarser levels attends to the patches of its context.

It attends on the way up, so that each match is chosen in view of the whole field and of the coarser matches.
Channels share the weights and meet through their mean. Each attends to its own patches.
"""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones.layers import from_patches, to_patches, zeroed
from fieldgen.models.readout._attention import PatchAttention
from fieldgen.models.readout._backbone import Backbone, Memory, Offer, Seen
from fieldgen.models.readout._blocks import GatedBlock, from_other_channels
from fieldgen.models.readout._statistics import VIEWS, ContextStatistics, softened
from fieldgen.models.readout.scales import Octave

_OCTAVES_DESCRIBED = 3
_OWN_WEIGHT = 0.3
"""The first map times this corrects the first regression. A small weight steadies the start of training."""


Block = Callable[[int, int, int], nn.Module]
"""Makes a block from its width, the embedding's, and its number in its level."""


def _gated(width: int, embedding: int, _number: int) -> nn.Module:
    return GatedBlock(width, embedding)


class _Level(nn.Module):
    def __init__(self, finer: int, width: int, depth: int, embedding: int, block: Block) -> None:
        super().__init__()
        self.down = nn.Linear(4 * finer, width)
        self.others = zeroed(nn.Linear(width, width, bias=False))
        self.first = block(width, embedding, 0)
        self.whole = zeroed(nn.Linear(width, embedding, bias=False))
        self.after = nn.ModuleList(block(width, embedding, number) for number in range(1, depth))


class AttentiveUNet(Backbone):
    """Level n has cells 2ⁿ⁺¹ wide. From the second on, it attends to patches that are three cells wide."""

    takes_upright = True

    def __init__(
        self, maps: int, widths: Sequence[int], depths: Sequence[int], embedding: int, block: Block = _gated
    ) -> None:
        super().__init__()
        self.scales_attended = len(widths) - 1
        self.join = nn.Linear(_OCTAVES_DESCRIBED * embedding, embedding)
        self.embed = nn.Sequential(nn.SiLU(), nn.Linear(embedding, embedding), nn.SiLU())
        self.levels = nn.ModuleList(
            _Level(finer, width, depths[min(number, len(depths) - 1)], embedding, block)
            for number, (finer, width) in enumerate(zip([VIEWS, *widths], widths, strict=False))
        )
        self.up = nn.ModuleList(
            nn.Linear(width, 4 * finer) for finer, width in zip([maps, *widths], widths, strict=False)
        )
        self.attention = nn.ModuleList(PatchAttention(width, embedding) for width in widths[1:])
        last = cast(nn.Linear, self.up[0])
        nn.init.zeros_(last.weight[::maps])
        nn.init.zeros_(last.bias)

    def remember(self, statistics: ContextStatistics, patches: int) -> Memory:
        scales, channels = statistics.frame.scales, statistics.examples.shape[2]
        clean = statistics.half_whitened(statistics.texture(statistics.examples))
        sources = statistics.shown.repeat_interleave(channels, 0)
        return [
            attention.remember(_on_octave(clean, octave), sources, scales.basis.wraps, patches)
            for attention, octave in zip(
                cast(list[PatchAttention], self.attention), scales.octaves, strict=False
            )
        ]

    def forward(self, seen: Seen, memory: Memory) -> Offer:
        statistics, frame = seen.statistics, seen.statistics.frame
        basis, octaves, batch = frame.scales.basis, frame.scales.octaves, seen.noisy.shape[:3]
        probe = statistics.examples[:, :1].sign()
        probes = statistics.texture(torch.cat([probe * seen.angle.cos(), probe], 1))
        estimates = statistics.half_whitened(torch.cat([seen.estimate, probes], 1))
        sources = None if seen.sources is None else seen.sources.repeat_interleave(batch[2], 0)
        hidden = seen.views(octaves[0]).flatten(0, 2).permute(0, 2, 3, 1)
        levels = cast(list[_Level], self.levels)
        shapes, skips, matches = [], [], [torch.zeros_like(seen.noisy)] * self.scales_attended

        with seen.precision():
            described = [min(number, len(octaves) - 1) for number in range(_OCTAVES_DESCRIBED)]
            joined = self.join(torch.cat([seen.embeddings[:, 0, :, number] for number in described], -1))
            shared = self.embed(sum((patches.summary for patches in memory), joined.flatten(0, 1)))
            embedding = shared.view(batch[0], 1, batch[2], -1).expand(*batch, -1).flatten(0, 2)
            for level in levels:
                shapes.append(hidden.shape[1:3])
                hidden = level.down(to_patches(hidden, 2, False))
                if batch[2] > 1:
                    hidden = hidden + level.others(from_other_channels(hidden, batch[2]))
                hidden = level.first(hidden, embedding, basis.wraps)
                skips.append(hidden)
                embedding = embedding + level.whole(hidden.mean((1, 2)).tanh())
            skips.pop()
            for number, level in reversed(list(enumerate(levels))):
                blocks = list(level.after)
                for block in blocks[:1]:
                    hidden = block(hidden, embedding, basis.wraps)
                if 0 <= (scale := number - 1) < len(memory):
                    change, match = self.attention[scale](
                        _by_channel(hidden.unflatten(0, batch)),
                        _on_octave(estimates, octaves[scale]),
                        memory[scale],
                        shared,
                        sources,
                        basis.wraps,
                    )
                    hidden = hidden + _by_field(change, batch).flatten(0, 2)
                    modes = octaves[scale].basis.to_modes(_by_field(match, batch))
                    matches[scale] = _first_modes(modes, octaves[scale].shared, basis.size)
                for block in blocks[1:]:
                    hidden = block(hidden, embedding, basis.wraps)
                hidden = from_patches(self.up[number](hidden), 2, shapes[number])
                hidden = hidden + skips.pop() if number else hidden

        # Under much noise only a few modes can be told. Maps of unit size should give those unit size.
        told = seen.angle.cos().square() * frame.live
        size = (told.mean(-1, keepdim=True) / told.amax(-1, keepdim=True).clamp_min(1e-20)).sqrt() + 0.03
        cells = hidden.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
        maps = basis.to_modes(cells.unflatten(0, batch)) * (size * frame.live)[:, :, :, None]
        found = torch.stack(matches, 3) if matches else maps[:, :, :, :0]
        return Offer(maps, seen.guess + _OWN_WEIGHT * maps[:, :, :, 0], found)


def _first_modes(modes: Tensor, kept: int, size: int) -> Tensor:
    return functional.pad(modes[..., :kept], (0, size - kept))


def _on_octave(modes: Tensor, octave: Octave) -> Tensor:
    """From (episode, field, channel, mode) to fields on an octave's grid, as (context, field, y, x)."""
    cells = octave.basis.to_cells(_first_modes(modes, octave.shared, octave.basis.size) / octave.cell)
    return _by_channel(softened(cells))


def _by_channel(values: Tensor) -> Tensor:
    """From (episode, field, channel, ...) to (context, field, ...)."""
    return values.transpose(1, 2).flatten(0, 1)


def _by_field(values: Tensor, batch: torch.Size) -> Tensor:
    """The inverse of `_by_channel`."""
    return values.unflatten(0, (batch[0], batch[2])).transpose(1, 2)
