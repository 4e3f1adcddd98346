"""Share a step's episodes among a CPU's cores.

torch's own threads meet after every operation, so all of them stall whenever one has to wait for a core.
These meet once a step, and the operations that are too small for torch to split run side by side too.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from fieldgen.datasets import Episode


class SharedGradients:
    """Finds the gradient of a loss that is a mean over episodes. The same cores give the same bits."""

    def __init__(self, model: nn.Module, precision: Callable[[], AbstractContextManager[Any]]) -> None:
        self._model, self._precision = model, precision
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._cores = torch.get_num_threads()
        self._threads = ThreadPoolExecutor(self._cores)

    def parts(self, batch: Episode) -> int:
        """Into how many parts the episodes and the cores both divide."""
        return math.gcd(len(batch.context), self._cores)

    def step(self, batch: Episode, update: Callable[[], None]) -> Tensor:
        """Set the weights' gradients, call `update`, and return the loss."""
        count = self.parts(batch)
        parts = [batch.map(itemgetter(slice(index, None, count))) for index in range(count)]
        losses, gradients = zip(*self._threads.map(self._differentiate, parts, [count] * count), strict=True)
        self._threads.submit(self._apply, gradients, update).result()
        return torch.stack(losses).sum()

    def _take_share(self, count: int) -> None:
        if torch.get_num_threads() != self._cores // count:  # Setting it discards the compiled convolutions.
            torch.set_num_threads(self._cores // count)

    def _differentiate(self, part: Episode, count: int) -> tuple[Tensor, tuple[Tensor, ...]]:
        self._take_share(count)
        with self._precision():
            loss = self._model(part) / count
        return loss.detach(), torch.autograd.grad(loss, self._weights, allow_unused=True)

    def _apply(self, gradients: Sequence[tuple[Tensor, ...]], update: Callable[[], None]) -> None:
        """The update is many small operations, so it too gets only one part's share of the cores."""
        self._take_share(len(gradients))
        for weight, shares in zip(self._weights, zip(*gradients, strict=True), strict=True):
            found = [share for share in shares if share is not None]
            weight.grad = torch.stack(found).sum(0) if found else None
        update()
