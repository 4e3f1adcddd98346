"""SNO's reader (Liao et al., arXiv 2410.08549): principal components of a kernel mean embedding.

K_ij is the mean of exp(−|x − x'|² / 2h²) between training tasks i and j, and h is the median distance.
A context's mean kernel values against those tasks are centred as K is, and projected on K's leading
eigenvectors. Each component is whitened, to unit variance over the training tasks.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fieldgen.models._grids import regrid
from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.frames.masks import Mask

_COMPONENTS = 64
_MOST_FIELDS_A_TASK = 128
_MOST_VALUES = 2**24
_MEDIAN_FIELDS = 512


class KernelMeanReader(Reader):
    """It keeps some fields of each training task, so a run that uses it contains them."""

    anchors: Tensor
    """(task, field, value), less `centre` and over `scale`."""
    centre: Tensor
    scale: Tensor
    mean_kernel: Tensor
    projection: Tensor

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.shape = dimensions.layout.shape
        for name in ("anchors", "centre", "scale", "mean_kernel", "projection"):
            self.register_buffer(name, torch.empty(0))
        self.output = nn.Linear(_COMPONENTS, dimensions.embedding)

    def prepare(self, tasks: Sequence[Tensor]) -> None:
        fields = self._choose_fields(tasks)
        self.centre = fields.mean((0, 1, 3, 4), keepdim=True)
        spread = fields.std((0, 1, 3, 4), keepdim=True).clamp_min(1e-30)
        vectors = ((fields - self.centre) / spread).flatten(2)
        some = vectors.flatten(0, 1)[:: max(1, vectors.shape[:2].numel() // _MEDIAN_FIELDS)]
        distances = torch.pdist(some)
        bandwidth = distances[distances > 0].median().nan_to_num(1)
        self.anchors, self.scale = vectors / bandwidth, spread * bandwidth
        kernel = torch.cat([self._kernel_means(task[None]) for task in self.anchors])
        self.mean_kernel = kernel.mean(0).float()
        values, directions = torch.linalg.eigh(self._centred(kernel))
        values, directions = values.flip(0)[:_COMPONENTS], directions.flip(1)[:, :_COMPONENTS]
        whitened = directions * torch.where(values > 1e-5, len(kernel) ** 0.5 / values, 0)
        self.projection = nn.functional.pad(whitened, (0, _COMPONENTS - len(values))).float()

    def _choose_fields(self, tasks: Sequence[Tensor]) -> Tensor:
        """Equally many of each task, evenly spaced."""
        affordable = _MOST_VALUES // (len(tasks) * tasks[0].shape[1] * self.shape[0] * self.shape[1])
        count = min(_MOST_FIELDS_A_TASK, max(8, affordable))
        chosen = (fields[torch.arange(count) * len(fields) // count] for fields in tasks)
        return torch.cat([self._on_own_grid(fields[None]) for fields in chosen])

    def _on_own_grid(self, context: Tensor) -> Tensor:
        return regrid(Mask(context).extend(context), self.shape)

    def _kernel_means(self, vectors: Tensor) -> Tensor:
        distances = torch.cdist(vectors.flatten(0, 1), self.anchors.flatten(0, 1))
        kernel = torch.exp(-distances.double().square() / 2)
        return kernel.view(*vectors.shape[:2], *self.anchors.shape[:2]).mean((1, 3))

    def _centred(self, kernel: Tensor) -> Tensor:
        kernel = kernel - self.mean_kernel
        return kernel - kernel.mean(1, keepdim=True)

    def embed(self, context: Tensor) -> Tensor:
        """The components of each context, (episode, 64). Before `prepare` they are zero."""
        if not self.anchors.numel():
            return context.new_zeros(len(context), _COMPONENTS)
        vectors = ((self._on_own_grid(context) - self.centre) / self.scale).flatten(2)
        return (self._centred(self._kernel_means(vectors)) @ self.projection.double()).float()

    def forward(self, latents: Tensor, context: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self.output(self.embed(context)), []
