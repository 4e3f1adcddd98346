"""A backbone with one set of weights for the finest grid, and another that serves every coarser octave.

Each octave sees the field at its own resolution and emits its own feature maps. It does not attend.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fieldgen.models.backbones.layers import from_patches, normalise, to_patches, zeroed
from fieldgen.models.readout._backbone import Backbone, Memory, Offer, Seen
from fieldgen.models.readout._blocks import GatedBlock, from_other_channels
from fieldgen.models.readout._statistics import VIEWS
from fieldgen.models.readout.basis import Wraps
from fieldgen.models.readout.texture import Texture


class _Stage(nn.Module):
    def __init__(self, views: int, maps: int, width: int, coarser: int, depth: int, embedding: int) -> None:
        super().__init__()
        self.read, self.write = nn.Linear(4 * views, width), nn.Linear(width, 4 * maps)
        self.down, self.up = nn.Linear(4 * width, coarser), zeroed(nn.Linear(coarser, 4 * width))
        self.others = zeroed(nn.Linear(width, width, bias=False))
        self.before = nn.ModuleList(GatedBlock(width, embedding) for _ in range(depth // 2))
        self.after = nn.ModuleList(GatedBlock(width, embedding) for _ in range(depth - depth // 2))


class OctaveNetwork(Backbone):
    def __init__(self, maps: int, widths: Sequence[int], depths: Sequence[int], embedding: int) -> None:
        super().__init__()
        self.finest, self.coarser = (
            _Stage(VIEWS, maps, widths[level], widths[-1], depths[level], embedding) for level in (0, -1)
        )

    def forward(self, seen: Seen, memory: Memory) -> Offer:
        statistics, scales = seen.statistics, seen.statistics.frame.scales
        views = [seen.views(octave) for octave in scales.octaves]
        with seen.precision():
            outputs = self.maps(views, seen.embeddings, scales.basis.wraps)
        return Offer(_as_modes(outputs, statistics.frame), seen.guess, seen.noisy[:, :, :, None][:, :, :, :0])

    def maps(self, views: Sequence[Tensor], embeddings: Tensor, wraps: Wraps) -> list[Tensor]:
        """Feature maps for each octave but the last, from its views (episode, field, channel, view, y, x).

        `embeddings` is (episode, 1, channel, octave, feature).
        """
        batch = views[0].shape[:3]
        embeddings = embeddings.expand(*batch, -1, -1).flatten(0, 2)
        stages = [self.finest, *[self.coarser] * (len(views) - 1)]
        hidden: list[Tensor] = []
        for index, (stage, view) in enumerate(zip(stages, views, strict=True)):
            maps = stage.read(to_patches(view.flatten(0, 2).permute(0, 2, 3, 1), 2, False))
            if hidden:
                maps = maps + stages[index - 1].down(to_patches(hidden[-1], 2, False))
            if batch[2] > 1:
                maps = maps + stage.others(from_other_channels(maps, batch[2]))
            for block in stage.before:
                maps = block(maps, embeddings[:, index], wraps)
            hidden.append(maps)
        outputs = []
        for index, stage in reversed(list(enumerate(stages))):
            finer = hidden.pop()
            last = index == len(stages) - 1
            maps = finer if last else finer + from_patches(stage.up(normalise(maps)), 2, finer.shape[1:3])
            for block in stage.after:
                maps = block(maps, embeddings[:, index], wraps)
            if not last:
                cells = from_patches(stage.write(maps), 2, views[index].shape[-2:])
                outputs.append(cells.permute(0, 3, 1, 2).float().contiguous().unflatten(0, batch))
        return outputs[::-1]


def _as_modes(outputs: Sequence[Tensor], frame: Texture) -> Tensor:
    """Each octave gives the modes of its own bands. Every third map follows the spectrum within a band."""
    scales, parts = frame.scales, []
    for octave, maps in zip(scales.octaves, outputs, strict=False):
        start, stop = scales.slices[octave.bands[-1]].start, scales.slices[octave.bands[0]].stop
        parts.append(octave.basis.to_modes(maps)[..., start:stop])
    shape = frame.amplitude * scales.bands.average(frame.amplitude.square()).clamp_min(1e-30).rsqrt()
    coloured = (torch.arange(outputs[0].shape[3], device=shape.device) % 3 == 2)[:, None]
    return torch.cat(parts[::-1], -1) * torch.where(coloured, shape[:, :, :, None], frame.live[:, :, :, None])
