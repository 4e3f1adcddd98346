"""Masked cells. Transforms and convolutions need a whole grid, so fields are continued across them."""

import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor


class Mask:
    """The cells that are NaN in each context of a batch."""

    def __init__(self, context: Tensor) -> None:
        self.cells = context[:, :1].isnan()
        self._nearest = None
        if self.cells.any():
            maps = self.cells.flatten(0, 2).cpu().numpy()
            found = [distance_transform_edt(one, return_distances=False, return_indices=True) for one in maps]
            places = torch.stack([torch.from_numpy(row * maps.shape[-1] + column) for row, column in found])
            self._nearest = places.reshape(*self.cells.shape[:3], -1).to(context.device, torch.long)

    def extend(self, fields: Tensor) -> Tensor:
        """Give each masked cell the value of the nearest cell that has one."""
        if self._nearest is None:
            return fields
        return fields.flatten(-2).take_along_dim(self._nearest, -1).reshape(fields.shape)

    def apply(self, fields: Tensor) -> Tensor:
        return fields.masked_fill(self.cells, torch.nan)
