"""Draw episodes from tasks.

A step's episodes, noise included, depend only on the seed and the step. So a resumed run repeats an
unbroken one, and several processes draw between them exactly what one process would.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets import Task
from fieldgen.datasets.store.masks import ONE_MASK
from fieldgen.datasets.store.symmetries import reflect
from fieldgen.models import Layout
from fieldgen.training.settings import TrainingSettings

_FIRST_STEPS_AHEAD, _MOST_STEPS_AHEAD = 8, 2048
_READERS = 4


class Batch(NamedTuple):
    """The arguments of a model's loss. Fields have axes (episode, field, channel, y, x)."""

    context: Tensor
    queries: Tensor
    noise: Tensor
    quantile: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device, non_blocking=True) for part in self))


class Pool:
    """The fields of one task that may be trained on, in memory or read on demand."""

    def __init__(self, task: Task, in_memory: bool) -> None:
        self.task, self.fields = task, task.pool
        self.blocks = np.unique(self.fields["block"].values, return_inverse=True)[1]
        self.shape = self.fields.shape[-2:]
        check_enough(task, len(self))
        self._values = task.load(self.fields).values if in_memory else None

    def __len__(self) -> int:
        return len(self.blocks)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Fields as (field, channel, y, x)."""
        if self._values is None:
            wanted, order = np.unique(indices, return_inverse=True)
            values = self.task.load(self.fields.isel(sample=wanted)).values[order]
        else:
            values = self._values[indices]
        check_one_mask(self.task, values)
        return values.reshape(len(indices), -1, *self.shape)


def check_one_mask(task: Task, values: np.ndarray) -> None:
    if ((missing := np.isnan(values)) != missing[0]).any():
        raise FieldgenError(
            f"The missing cells of task {task.name} differ from one field to another. {ONE_MASK}, and "
            "build again."
        )


def check_enough(task: Task, count: int) -> None:
    if count < 3:
        raise FieldgenError(
            f"Task {task.name} has {count} fields to train on, and an episode needs 3. Build a family with "
            "more fields a task."
        )


def draw_apart(
    blocks: np.ndarray, queries: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Indices of queries, and in random order those of all the fields that may be their context.

    These lie in different blocks, or a model would learn to copy a query's neighbour in time.
    """
    order = random.permutation(len(blocks))
    by_block = order[np.argsort(random.permutation(len(blocks))[blocks[order]], kind="stable")]
    chosen = by_block[: min(queries, len(blocks) - 2)]
    apart = order[~np.isin(blocks[order], blocks[chosen])]
    return np.resize(chosen, queries), apart if len(apart) >= 2 else order[~np.isin(order, chosen)]


@dataclass(frozen=True)
class Examples(Sequence[Tensor]):
    """Fields spread evenly over each task, as many as fit in about 32 MB, read when they are asked for."""

    pools: Sequence[Pool]

    def __len__(self) -> int:
        return len(self.pools)

    def __getitem__(self, index: int) -> Tensor:  # type: ignore[override]
        pool = self.pools[index]
        count = min(len(pool), 512, max(16, 2**23 * len(pool) // pool.fields.size))
        return torch.from_numpy(pool.take(np.arange(count) * len(pool) // count))


def augment(
    fields: np.ndarray, layout: Layout, random: np.random.Generator, mirror: Sequence[str] = ()
) -> np.ndarray:
    """Apply a random element of the family's symmetry group to each field. `mirror` is as in `Task`."""
    mirror = mirror or ["pseudoscalar" if layout.vorticity else "scalar"] * fields.shape[1]
    count, _, height, width = fields.shape
    allowed = layout.symmetries
    shifts = random.integers((height, width), size=(count, 2)) * [
        name in allowed for name in ("shift_y", "shift_x")
    ]
    possible = ["flip_y" in allowed, "flip_x" in allowed, "transpose" in allowed and height == width]
    reflections = random.integers(2, size=(count, 3)) * possible
    windows = sliding_window_view(np.tile(fields, (2, 2)), (height, width), (2, 3))
    result = windows[np.arange(count), :, height - shifts[:, 0], width - shifts[:, 1]]
    for reflection in set(map(tuple, reflections.tolist())) - {(0, 0, 0)}:
        chosen = (reflections == reflection).all(1)
        result[chosen] = reflect(result[chosen], mirror, *reflection)
    return result


class _Episode(NamedTuple):
    pool: Pool
    indices: np.ndarray
    """Of the context, and then of the queries."""
    quantile: np.ndarray
    random: np.random.Generator


class Episodes:
    """The batch of each step. Process `rank` of `processes` gets its share of the episodes."""

    def __init__(
        self,
        tasks: Sequence[Task],
        layout: Layout,
        settings: TrainingSettings,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        if settings.episodes % processes:
            raise FieldgenError(
                f"{settings.episodes} episodes a step cannot be shared among {processes} processes. Set "
                f"episodes to a multiple of {processes}."
            )
        self.in_memory = sum(task.pool.nbytes for task in tasks) <= settings.memory_gb * 2**30
        self.pools = [Pool(task, self.in_memory) for task in tasks]
        self.layout, self.settings = layout, settings
        self.share = slice(rank, None, processes)

    def __getitem__(self, step: int) -> Batch:
        return self._assemble(self._plan(step), Pool.take)

    def stream(self, step: int) -> Iterator[Batch]:
        """The batches from `step` on.

        A step wants a few fields from each of many chunks. So the fields of as many steps as fit in
        `memory_gb` are read together, and each chunk is decoded once for them all.
        """
        largest = max(pool.fields.nbytes // len(pool) for pool in self.pools)
        settings = self.settings
        fields = len(range(settings.episodes)[self.share]) * (max(settings.context_sizes) + settings.queries)
        room = 0 if self.in_memory else math.floor(settings.memory_gb * 2**30 / (fields * largest))
        count = _FIRST_STEPS_AHEAD
        while True:
            count = max(1, min(count, room, _MOST_STEPS_AHEAD))
            yield from self._read_together([self._plan(each) for each in range(step, step + count)])
            step, count = step + count, 4 * count

    def _read_together(self, plans: Sequence[Sequence[_Episode]]) -> Iterator[Batch]:
        if len(plans) == 1:
            yield self._assemble(plans[0], Pool.take)
            return
        asked = defaultdict(list)
        for episode in (episode for plan in plans for episode in plan):
            asked[episode.pool].append(episode.indices)
        wanted = {pool: np.unique(np.concatenate(indices)) for pool, indices in asked.items()}
        with ThreadPoolExecutor(_READERS) as readers:
            values = dict(zip(wanted, readers.map(Pool.take, wanted, wanted.values()), strict=True))
        for plan in plans:
            yield self._assemble(plan, lambda pool, indices: values[pool][wanted[pool].searchsorted(indices)])

    def _plan(self, step: int) -> list[_Episode]:
        settings = self.settings
        random = np.random.default_rng([settings.seed, step])
        shape = self.pools[random.integers(len(self.pools))].shape
        alike = [index for index, pool in enumerate(self.pools) if pool.shape == shape]
        pools = [self.pools[index] for index in np.resize(random.permutation(alike), settings.episodes)]
        draws = [draw_apart(pool.blocks, settings.queries, random) for pool in pools]
        size = min(random.choice(settings.context_sizes), *(len(others) for _, others in draws))
        # One noise level from each of equal strata makes the gradient steadier than independent ones.
        strata = settings.episodes * settings.queries
        quantile = ((random.permutation(strata) + random.random(strata)) / strata).reshape(len(pools), -1)
        indices = [np.concatenate([others[:size], queries]) for queries, others in draws]
        return list(map(_Episode, pools, indices, quantile, random.spawn(len(pools))))[self.share]

    def _assemble(self, plan: Sequence[_Episode], take: Callable[[Pool, np.ndarray], np.ndarray]) -> Batch:
        queries = self.settings.queries
        fields, noise = [], []
        for pool, indices, _, random in plan:
            values = take(pool, indices)
            if self.settings.augment and self.layout.symmetries:
                values = augment(values, self.layout, random, pool.task.mirror)
            fields.append(values)
            noise.append(random.standard_normal(values[-queries:].shape, dtype=np.float32))
        stacked = torch.from_numpy(np.stack(fields))
        return Batch(
            stacked[:, :-queries],
            stacked[:, -queries:],
            torch.from_numpy(np.stack(noise)),
            torch.from_numpy(np.stack([episode.quantile for episode in plan])).float(),
        )
