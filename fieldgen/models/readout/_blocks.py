"""The block that both backbones are made of. Feature maps are (field, y, x, feature)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones.layers import normalise, zeroed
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


class GatedBlock(nn.Module):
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
        del padded
        values, gates = filtered.permute(0, 2, 3, 1).chunk(2, -1)
        # A CPU takes several times as long over the gates unless they are contiguous.
        return torch.addcmul(maps, self.output(values * functional.silu(gates.contiguous())), 0.5 + gain)


def from_other_channels(maps: Tensor, channels: int) -> Tensor:
    """For each channel, the sum of the others' maps at unit size. A field's channels follow one another."""
    each = maps.unflatten(0, (-1, channels))
    return ((each.sum(1, keepdim=True) - each) / (channels - 1) ** 0.5).flatten(0, 1)
