"""A U-Net with one set of weights for the finest grid, and another that serves every coarser octave.

Each octave sees the field at its own resolution and emits its own feature maps, so the network has the
same task at any grid size. Channels share the weights, and meet through their mean.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones.layers import from_patches, normalise, to_patches, zeroed
from fieldgen.models.readout.basis import Wraps


def _pad(maps: Tensor, wraps: Wraps) -> Tensor:
    """Add a cell from the far side along each axis that wraps."""
    for axis in (1, 2):
        if wraps[axis - 1]:
            maps = _Wrap.apply(maps, axis)
    return maps


class _Wrap(torch.autograd.Function):
    @staticmethod
    def forward(state, maps: Tensor, axis: int) -> Tensor:  # type: ignore[no-untyped-def]
        state.axis = axis
        return torch.cat([maps.narrow(axis, -1, 1), maps, maps.narrow(axis, 0, 1)], axis)

    @staticmethod
    def backward(state, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[no-untyped-def]
        first, inner, last = gradient.split([1, gradient.shape[state.axis] - 2, 1], state.axis)
        inner = inner.clone()
        inner.narrow(state.axis, -1, 1).add_(first)
        inner.narrow(state.axis, 0, 1).add_(last)
        return inner, None


class _Block(nn.Module):
    """A gate multiplies two filters of its input, so a product such as advection takes one block."""

    def __init__(self, width: int, embedding: int) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(embedding, 3 * width))
        self.convolution = nn.Conv2d(width, 2 * width, 3)
        self.output = nn.Linear(width, width)

    def forward(self, maps: Tensor, embedding: Tensor, wraps: Wraps) -> Tensor:
        scale, shift, gain = self.modulation(embedding)[:, None, None].chunk(3, -1)
        padded = _pad(torch.addcmul(shift, normalise(maps), 1 + scale), wraps).permute(0, 3, 1, 2)
        edges = [int(not wrap) for wrap in wraps]
        filtered = functional.conv2d(padded, self.convolution.weight, self.convolution.bias, padding=edges)
        values, gates = filtered.permute(0, 2, 3, 1).chunk(2, -1)
        return torch.addcmul(maps, self.output(values * functional.silu(gates)), 0.5 + gain)


class _Stage(nn.Module):
    def __init__(self, views: int, maps: int, width: int, coarser: int, depth: int, embedding: int) -> None:
        super().__init__()
        self.read, self.write = nn.Linear(4 * views, width), nn.Linear(width, 4 * maps)
        self.down, self.up = nn.Linear(4 * width, coarser), zeroed(nn.Linear(coarser, 4 * width))
        self.others = zeroed(nn.Linear(width, width, bias=False))
        self.before = nn.ModuleList(_Block(width, embedding) for _ in range(depth // 2))
        self.after = nn.ModuleList(_Block(width, embedding) for _ in range(depth - depth // 2))


class OctaveNetwork(nn.Module):
    def __init__(
        self, views: int, maps: int, widths: Sequence[int], depths: Sequence[int], embedding: int
    ) -> None:
        super().__init__()
        self.finest, self.coarser = (
            _Stage(views, maps, width, widths[1], depth, embedding)
            for width, depth in zip(widths, depths, strict=True)
        )

    def forward(self, views: Sequence[Tensor], embeddings: Tensor, wraps: Wraps) -> list[Tensor]:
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
                channels = maps.unflatten(0, (-1, batch[2]))
                others = (channels.sum(1, keepdim=True) - channels) / (batch[2] - 1) ** 0.5
                maps = maps + stage.others(others.flatten(0, 1))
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
