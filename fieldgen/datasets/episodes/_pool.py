"""The fields of a task that may be trained on."""

from functools import cached_property

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.store.masks import ONE_MASK
from fieldgen.datasets.store.task import Task

_SMALLEST_CONTEXT = 2
_GAP = -1


class Pool:
    """They are kept in memory from their first use if `in_memory`, and otherwise read each time."""

    def __init__(self, task: Task) -> None:
        self.task, self.shape, self.periodic = task, task.shape, task.periodic
        self.symmetries, self.mirror = task.symmetries, task.mirror
        self.size = int((~task.is_reference).sum())
        self.most_queries = self.size - _SMALLEST_CONTEXT
        self.field_bytes = 4 * int(np.prod(self.shape))
        self.in_memory = False
        if self.most_queries < 1:
            raise FieldgenError(
                f"Task {task.name} has {self.size} fields to train on, and an episode needs 3. Build a "
                "family with more fields a task."
            )

    @cached_property
    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return self.task.pool_values()

    @cached_property
    def _blocks(self) -> np.ndarray:
        blocks = self._whole[1] if self.in_memory else self.task.pool["block"].values
        blocks = np.unique(blocks, return_inverse=True)[1]
        # A single run is drawn from its first and last thirds, which the middle one parts.
        return blocks if blocks.any() else np.array([0, _GAP, 1])[3 * np.arange(self.size) // self.size]

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Fields as (field, channel, y, x)."""
        if self.in_memory:
            values = self._whole[0][indices]
        else:
            wanted, order = np.unique(indices, return_inverse=True)
            values = self.task.load(self.task.pool.isel(sample=wanted)).values[order]
        if ((missing := np.isnan(values)) != missing[0]).any():
            raise FieldgenError(
                f"The missing cells of task {self.task.name} differ from one field to another. {ONE_MASK}, "
                "and build again."
            )
        return values.reshape(-1, *self.shape)

    def draw_apart(self, queries: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Indices of queries, and in random order those of all the fields that may be their context.

        These lie in different blocks, or a model would learn to copy a query's neighbour in time. Queries
        are repeated if the blocks that the context can spare hold too few.
        """
        blocks, order = self._blocks, random.permutation(self.size)
        usable = order[blocks[order] != _GAP]
        by_block = usable[np.argsort(random.permutation(self.size)[blocks[usable]], kind="stable")]
        for queue in (by_block, by_block[::-1]):
            if len(spare := queue[~np.isin(blocks[queue], blocks[queue[-_SMALLEST_CONTEXT:]])]):
                chosen = np.resize(spare, queries)
                return chosen, usable[~np.isin(blocks[usable], blocks[chosen])]
        return order[:queries], order[queries:]  # One run of three fields cannot be parted.
