"""What is done to each cell's value before anything else: units, rain's skew, masks and constant cells."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from fieldgen.models.frames.regional import find_intermittent

_FIELD_AXES = (1, 3, 4)
_GREAT_SKEWNESS = 2.0


class Cells:
    """Maps fields to about unit size, on the whole grid, and back.

    A channel like rain is taken as the cube root of its excess over its least value. Cells that are masked,
    or have one value in every field, take no part: the field is mirrored into them.
    """

    def __init__(self, context: Tensor, stationary: bool = False) -> None:
        centred = context - context.nanmean(_FIELD_AXES, keepdim=True)
        centred = centred / _root_mean_square(centred)
        skewed = centred.pow(3).nanmean(_FIELD_AXES, keepdim=True) > _GREAT_SKEWNESS
        self._values = context[:, :1]
        self.fixed = torch.zeros_like(self._values, dtype=torch.bool) if stationary else _fixed(context)
        self._source = None if stationary or not self.fixed.any() else _mirror_images(self.fixed)
        intermittent, self.least = find_intermittent(context.masked_fill(self.fixed, torch.nan))
        self.least = self.least.nan_to_num(0, 0, 0)
        self.rooted = intermittent | (skewed & (self.least >= 0))
        values = self._compress(context)
        self.offset = values.mean(_FIELD_AXES, keepdim=True)
        self.scale = _root_mean_square(values - self.offset)
        self.mean_square = 1 + (self.offset / self.scale).square().clamp_max(1e6)[..., 0]
        """Of the values before their offset is taken away, which sets their round-off."""

    def _compress(self, fields: Tensor) -> Tensor:
        if self._source is not None:
            fields = fields.flatten(-2).take_along_dim(self._source, -1).view_as(fields)
        return torch.where(self.rooted, (fields - self.least).clamp_min(0) ** (1 / 3), fields)

    def standardise(self, fields: Tensor) -> Tensor:
        return (self._compress(fields) - self.offset) / self.scale

    def restore(self, values: Tensor) -> Tensor:
        """The inverse of `standardise`. Values below a rooted channel's least keep their order."""
        values = values * self.scale + self.offset
        return torch.where(self.fixed, self._values, torch.where(self.rooted, self.least + values**3, values))


def _fixed(context: Tensor) -> Tensor:
    """The cells that are masked, or that have one value in every field, and not by chance."""
    first = context[:, :1]
    constant = (context == first).all(1, keepdim=True)
    # In a few fields of rain many cells are dry by chance. Then many more are dry in some fields only.
    at_least = (context == find_intermittent(context)[1]).any(1, keepdim=True)
    by_chance = at_least & (_count(at_least & ~constant) > 0.1 * _count(at_least & constant))
    repeats = (context[:, 1:] == first).any(1, keepdim=True) & ~constant
    by_chance |= _count(repeats) > 0.5 * _count(constant)
    return first.isnan() | (constant & ~by_chance)


def _count(cells: Tensor) -> Tensor:
    return cells.sum(_FIELD_AXES, keepdim=True)


def _root_mean_square(values: Tensor) -> Tensor:
    size = values.double().square().nanmean(_FIELD_AXES, keepdim=True).sqrt().float()
    return torch.where(size > 0, size, 1)


def _mirror_images(fixed: Tensor) -> Tensor:
    """For each cell, where its value comes from: itself, or its image beyond the nearest free cell.

    The image has the texture of the real field, which a constant or smooth filling would dilute.
    """
    height, width = fixed.shape[-2:]
    places, sources = np.indices((height, width)), []
    for mask in fixed.flatten(0, 2).cpu().numpy():
        nearest = (
            places
            if mask.all()
            else distance_transform_edt(mask, return_distances=False, return_indices=True)
        )
        image = np.clip(2 * nearest - places, 0, np.array([height - 1, width - 1])[:, None, None])
        row, column = nearest[:, image[0], image[1]]
        sources.append(row * width + column)
    return torch.from_numpy(np.stack(sources)).view(*fixed.shape[:3], -1).to(fixed.device, torch.long)
