"""Masked cells. Transforms and convolutions need a whole grid, so fields are continued across them."""

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

_MOST_DISTANCES = 2**26


class Mask:
    """The cells that are NaN in each context of a batch."""

    def __init__(self, context: Tensor) -> None:
        self.cells = context[:, :1].isnan()
        # To ask a GPU whether there are any would mean waiting for it.
        self._nearest = None if context.is_cpu and not self.cells.any() else nearest_free(self.cells)

    def extend(self, fields: Tensor) -> Tensor:
        """Give each masked cell the value of the nearest cell that has one."""
        if self._nearest is None:
            return fields
        return fields.flatten(-2).take_along_dim(self._nearest, -1).reshape(fields.shape)

    def apply(self, fields: Tensor) -> Tensor:
        return fields.masked_fill(self.cells, torch.nan)


def nearest_free(masked: Tensor) -> Tensor:
    """From maps (..., y, x) to the flat index of each cell's nearest that is not masked, (..., cell)."""
    height, width = masked.shape[-2:]
    if masked.is_cpu or masked.numel() * max(height, width) > _MOST_DISTANCES:
        maps = masked.reshape(-1, height, width).cpu().numpy()
        found = [distance_transform_edt(one, return_distances=False, return_indices=True) for one in maps]
        places = torch.from_numpy(np.stack([row * width + column for row, column in found]))
        return places.reshape(*masked.shape[:-2], -1).to(masked.device, torch.long)
    # The same on a GPU, without waiting for it: the nearest in each column, and then the nearest of those.
    along_y, along_x = (torch.arange(side, device=masked.device).float() for side in (height, width))
    distances = torch.where(masked.mT[..., None, :], torch.inf, (along_y[:, None] - along_y).square())
    squares, rows = (part.mT for part in distances.min(-1))
    columns = (squares[..., None, :] + (along_x[:, None] - along_x).square()).argmin(-1)
    return (rows.gather(-1, columns) * width + columns).flatten(-2)
