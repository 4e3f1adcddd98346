"""Episodes for a model that serves any layout, from tasks that differ in grid, channels and edges.

As in `episodes`, a step depends only on the seed and the step. Each step takes tasks of one layout.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldgen.datasets import Task
from fieldgen.datasets.store.symmetries import reflect
from fieldgen.training.episodes import check_enough, check_one_mask, draw_apart
from fieldgen.training.settings import TrainingSettings

_USUAL_CELLS = 32 * 32
"""`episodes` and `queries` hold for fields of this many values. Larger ones come in smaller numbers."""
_FEWEST_QUERIES = 3
_BAND_SHARE = 0.06
"""How often varied periodic tasks are cut to a band that wraps along x only, as a globe does."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class MixedBatch(NamedTuple):
    """A `Batch` with one noise level an episode, and whether its grid wraps along y and along x."""

    context: Tensor
    queries: Tensor
    noise: Tensor
    quantile: Tensor
    wraps: tuple[bool, bool]

    def to(self, device: torch.device) -> "MixedBatch":
        context, queries, noise, quantile = (part.to(device, non_blocking=True) for part in self[:4])
        return MixedBatch(context, queries, noise, quantile, self.wraps)


class MixedEpisodes:
    """A family's share of the steps grows as the root of its number of tasks, so a small one still counts."""

    def __init__(
        self,
        families: Sequence[Sequence[Task]],
        settings: TrainingSettings,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.settings, self._rank, self._processes = settings, rank, processes
        groups: dict[tuple[object, ...], list[Task]] = defaultdict(list)
        values = 0
        for number, tasks in enumerate(families):
            for task in tasks:
                groups[len(tasks), number, task.shape, task.periodic].append(task)
                check_enough(task, count := int((~task.is_reference).sum()))
                values += count * math.prod(task.shape)
        self._groups = list(groups.values())
        shares = np.array([len(tasks) / math.sqrt(key[0]) for key, tasks in groups.items()])  # type: ignore[arg-type]
        self._shares = shares / shares.sum()
        self.in_memory = 4 * values <= settings.memory_gb * 2**30
        self._kept: dict[int, tuple[np.ndarray, np.ndarray, Sequence[str], Sequence[str]]] = {}

    def __getitem__(self, step: int) -> MixedBatch:
        settings = self.settings
        random = np.random.default_rng([settings.seed, step])
        group = self._groups[random.choice(len(self._groups), p=self._shares)]
        periodic = group[0].periodic
        room = settings.episodes * _USUAL_CELLS / math.prod(group[0].shape)
        count = self._processes * max(1, round(room / self._processes))
        queries = min(settings.queries, max(_FEWEST_QUERIES, round(settings.queries * room)))
        pools = [self._read(group[index]) for index in np.resize(random.permutation(len(group)), count)]
        queries = min(queries, *(len(pool[0]) - 2 for pool in pools))
        draws = [draw_apart(pool[1], queries, random) for pool in pools]
        size = min(random.choice(settings.context_sizes), *(len(others) for _, others in draws))
        varied = settings.vary_tasks
        turned, band = varied and random.random() < 0.5, varied and periodic and random.random() < _BAND_SHARE
        episodes, noise = [], []
        for number, own in list(enumerate(random.spawn(count)))[self._rank :: self._processes]:
            (values, _, symmetries, mirror), (chosen, others) = pools[number], draws[number]
            fields = values[np.concatenate([others[:size], chosen])]
            if settings.augment:
                fields = _by_symmetry(fields, symmetries, mirror, own)
            if varied:
                fields = _another_task(fields, periodic, turned, own)
            episodes.append(fields[..., : fields.shape[-2] * 3 // 4, :] if band else fields)
            noise.append(own.standard_normal(episodes[-1][size:].shape, dtype=np.float32))
        # Noise levels that are spread evenly, within a step and over steps, steady the gradient.
        quantile = ((step + 1) * _GOLDEN + np.arange(count) / count) % 1
        stacked = torch.from_numpy(np.stack(episodes))
        return MixedBatch(
            stacked[:, :size],
            stacked[:, size:],
            torch.from_numpy(np.stack(noise)),
            torch.tensor(quantile[self._rank :: self._processes, None], dtype=torch.float32),
            (periodic and not band, periodic),
        )

    def _read(self, task: Task) -> tuple[np.ndarray, np.ndarray, Sequence[str], Sequence[str]]:
        if id(task) in self._kept:
            return self._kept[id(task)]
        values, blocks = task.pool_values()
        check_one_mask(task, values)
        pool = values, np.unique(blocks, return_inverse=True)[1], task.symmetries, task.mirror
        if self.in_memory:
            self._kept[id(task)] = pool
        return pool


def _by_symmetry(
    fields: np.ndarray, symmetries: Sequence[str], mirror: Sequence[str], random: np.random.Generator
) -> np.ndarray:
    """Apply a random element of the task's own symmetry group to each field."""
    if not symmetries:
        return fields
    shape = fields.shape[-2:]
    shifts = [name in symmetries for name in ("shift_y", "shift_x")]
    flips = [
        "flip_y" in symmetries,
        "flip_x" in symmetries,
        "transpose" in symmetries and len(set(shape)) == 1,
    ]
    moved = (np.roll(field, random.integers(shape) * shifts, (1, 2)) for field in fields)
    return np.stack([reflect(field, mirror, *random.integers(2, size=3) * flips) for field in moved])


def _another_task(
    fields: np.ndarray, periodic: bool, turned: bool, random: np.random.Generator
) -> np.ndarray:
    """Mirror, shift, negate and reorder all the fields alike. Channels that are never negative stay so."""
    flip_y, flip_x = random.choice([-1, 1], 2)
    fields = fields[:, random.permutation(fields.shape[1]), ::flip_y, ::flip_x]
    if periodic:
        fields = np.roll(fields, random.integers(fields.shape[-2:]), (2, 3))
    negated = (random.random(fields.shape[1]) < 0.5) & (fields < 0).any((0, 2, 3))
    fields = np.where(negated.reshape(-1, 1, 1), -fields, fields)
    return fields.swapaxes(2, 3) if turned else fields
