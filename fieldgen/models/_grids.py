"""Carry stored fields to a context's grid."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional


def regrid(fields: Tensor, shape: Sequence[int]) -> Tensor:
    """Interpolate (..., y, x) linearly onto a grid of `shape`. One number for a whole grid stays one."""
    if fields.shape[-2:] in (tuple(shape), (1, 1)):
        return fields
    flat = functional.interpolate(fields.reshape(-1, 1, *fields.shape[-2:]), tuple(shape), mode="bilinear")
    return flat.reshape(*fields.shape[:-2], *shape)
