"""The plainest frame: each channel less the context's mean, over the context's standard deviation."""

import torch
from torch import Tensor

from fieldgen.models._base import Frame, FrameSizes, Layout
from fieldgen.models.frames.masks import Mask

ROUND_OFF = 1e-26
"""A variance below this share of the mean square is float64 round-off. To whiten it would blow a query up."""


class StandardFrame(Frame):
    """Leaves all of a field's structure for the model to learn."""

    @staticmethod
    def sizes(layout: Layout) -> FrameSizes:
        return FrameSizes(views=layout.channels, outputs=layout.channels, summary=0)

    def __init__(self, context: Tensor, layout: Layout) -> None:
        super().__init__(context, layout)
        self.mask = Mask(context)
        whole = self.mask.extend(context).double()
        self.mean = whole.mean((1, 3, 4), keepdim=True)
        self.scale = whole.std((1, 3, 4), keepdim=True)
        self._gain = torch.where(self.scale.square() > ROUND_OFF * self.mean.square(), 1 / self.scale, 0)

    def encode(self, fields: Tensor) -> Tensor:
        return ((self.mask.extend(fields) - self.mean) * self._gain).float()

    def decode(self, latents: Tensor) -> Tensor:
        return self.mask.apply(latents * self.scale + self.mean).float()
