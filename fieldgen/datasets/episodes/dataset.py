"""Episodes as a torch Dataset.

A step's episodes, noise included, depend only on the seed and the step. So a resumed run repeats an
unbroken one, and several processes draw between them exactly what one process would.
"""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.paths import PathLike
from fieldgen.datasets.episodes._augmentation import as_another_task, by_symmetry
from fieldgen.datasets.episodes._pool import Pool
from fieldgen.datasets.episodes.settings import EpisodeSettings
from fieldgen.datasets.store.family import Family, open_family
from fieldgen.datasets.store.symmetries import shifts_both_ways

Families = PathLike | Family | Sequence[PathLike | Family]

_FIRST_STEPS_AHEAD, _MOST_STEPS_AHEAD = 8, 2048
_READERS = 4
_FEWEST_QUERIES = 3
_BAND_SHARE = 0.06
"""How often varied periodic tasks are cut to a band that wraps along x only, as a globe does."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Wraps(NamedTuple):
    """Whether a grid wraps round along each axis."""

    y: bool
    x: bool


class Episode(NamedTuple):
    """The episodes of one step, which share a grid. Fields are (episode, field, channel, y, x)."""

    context: Tensor
    queries: Tensor
    """Other fields of the context's task. Both are in physical units, with NaN in masked cells."""
    noise: Tensor
    """Standard normal, in the shape of the queries."""
    quantile: Tensor
    """Where each query's noise level lies among all levels, from 0 to 1: (episode, field)."""
    wraps: Wraps
    stationary: bool = False
    """Whether the tasks are known to have the same statistics at every place."""

    def map(self, change: Callable[[Tensor], Tensor]) -> "Episode":
        """The same, with a function applied to each tensor."""
        context, queries, noise, quantile = map(change, self[:4])
        return Episode(context, queries, noise, quantile, *self[4:])

    def to(self, device: torch.device | str) -> "Episode":
        """The same, on another device."""
        return self.map(lambda part: part.to(device, non_blocking=part.is_cpu))


class _Draw(NamedTuple):
    """One episode before it is read. `indices` are those of the context, and then of the queries."""

    pool: Pool
    indices: np.ndarray
    random: np.random.Generator


class _Step(NamedTuple):
    draws: list[_Draw]
    quantile: np.ndarray
    is_transposed: bool
    is_band: bool
    is_stationary: bool


@dataclass(frozen=True)
class Examples(Sequence[Tensor]):
    """Fields spread evenly over each task, as many as fit in about 32 MB, read when they are asked for."""

    _pools: Sequence[Pool]

    def __len__(self) -> int:
        return len(self._pools)

    def __getitem__(self, index: int) -> Tensor:  # type: ignore[override]
        pool = self._pools[index]
        count = min(pool.size, 512, max(16, 2**25 // pool.field_bytes))
        return torch.from_numpy(pool.take(np.arange(count) * pool.size // count))


def open_families(given: Families) -> tuple[Family, ...]:
    """Open one family or several."""
    listed = [given] if isinstance(given, str | os.PathLike | Family) else given
    families = tuple(one if isinstance(one, Family) else open_family(one) for one in listed)
    if not families:
        raise FieldgenError("No family was given. Name at least one.")
    places = [family.path.resolve() for family in families]
    for family, place in zip(families, places, strict=True):
        if places.count(place) > 1:
            raise FieldgenError(f"{family.path} is given twice. Name each family once.")
    return families


def _shares(families: Sequence[Family], split: str, given: Sequence[float] | None) -> np.ndarray:
    """The share of the steps for each family that has the split."""
    if given is not None and len(given) != len(families):
        raise FieldgenError(
            f"family_shares has {len(given)} values for {len(families)} families. Give one for each."
        )
    shares = [
        given[number] if given else math.sqrt(len(family.split(split)))
        for number, family in enumerate(families)
        if split in family.splits
    ]
    return np.divide(shares, np.sum(shares))


class Episodes(Dataset[Episode]):
    """The episodes of each of `steps` training steps, from a split of one family or several.

    An item is a whole batch, so give a DataLoader `batch_size=None`. Its tasks come from one family, and are
    alike in grid and channels. Process `rank` of `processes` gets its share of each step's episodes.
    `settings` are those of `EpisodeSettings`, such as `seed`, `episodes`, `queries` and `context_sizes`.

    `examples` holds fields of each of `tasks`, which is what a model's `prepare` takes.
    """

    def __init__(
        self,
        family: Families,
        split: str = "train",
        *,
        steps: int = 1000,
        rank: int = 0,
        processes: int = 1,
        **settings: Any,
    ) -> None:
        self.families, self.settings = open_families(family), EpisodeSettings.parse(settings)
        self._steps, self._processes, self._share = steps, processes, slice(rank, None, processes)
        if self.settings.episodes % processes and not self.settings.usual_values:
            raise FieldgenError(
                f"{self.settings.episodes} episodes a step cannot be shared among {processes} processes. Set "
                f"episodes to a multiple of {processes}."
            )
        self._pools = [list(map(Pool, one.split(split))) for one in self.families if split in one.splits]
        if not self._pools:
            raise unknown("split", split, self.families[0].splits)
        self._shares = _shares(self.families, split, self.settings.family_shares)
        pools = list(itertools.chain(*self._pools))
        self.tasks, self.examples = [pool.task for pool in pools], Examples(pools)
        self._in_memory = sum(pool.size * pool.field_bytes for pool in pools) <= self._room
        sides = [np.cumsum([math.prod(pool.shape[1:]) ** 0.5 for pool in own]) for own in self._pools]
        self._cumulative_odds = [each / each[-1] for each in sides]
        self._alike: dict[tuple[object, ...], list[Pool]] = defaultdict(list)
        for number, own in enumerate(self._pools):
            for pool in own:
                pool.in_memory = self._in_memory
                self._alike[number, pool.shape, pool.periodic].append(pool)

    @property
    def is_mixed(self) -> bool:
        """Whether some of the tasks can never be in one step together."""
        return len(self._alike) > 1

    @property
    def _room(self) -> float:
        return self.settings.memory_gb * 2**30

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> Episode:
        return self._assemble(self._plan(range(self._steps)[step]), Pool.take)

    def __iter__(self) -> Iterator[Episode]:
        return itertools.islice(self.stream(), self._steps)

    def stream(self, first_step: int = 0) -> Iterator[Episode]:
        """The episodes of every step from `first_step` on, without end.

        A step wants a few fields from each of many chunks. So the fields of as many steps as fit in
        `memory_gb` are read together, and each chunk is decoded once for them all.
        """
        steps, count = map(self._plan, itertools.count(first_step)), _FIRST_STEPS_AHEAD
        if self._in_memory:
            yield from (self._assemble(step, Pool.take) for step in steps)
        while True:
            lot, size = [], 0
            for step in itertools.islice(steps, count):
                lot.append(step)
                size += sum(len(indices) * pool.field_bytes for pool, indices, _ in step.draws)
                if size >= self._room:
                    break
            yield from self._read_together(lot)
            count = min(4 * count, _MOST_STEPS_AHEAD)

    def _read_together(self, steps: Sequence[_Step]) -> Iterator[Episode]:
        asked = defaultdict(list)
        for pool, indices, _ in (draw for step in steps for draw in step.draws):
            asked[pool].append(indices)
        wanted = {pool: np.unique(np.concatenate(indices)) for pool, indices in asked.items()}
        with ThreadPoolExecutor(_READERS) as readers:
            values = dict(zip(wanted, readers.map(Pool.take, wanted, wanted.values()), strict=True))
        for step in steps:
            yield self._assemble(step, lambda pool, indices: values[pool][wanted[pool].searchsorted(indices)])

    def _plan(self, step: int) -> _Step:
        settings = self.settings
        family = np.random.default_rng([settings.seed, step, 1]).choice(len(self._shares), p=self._shares)
        random = np.random.default_rng([settings.seed, step])
        leader = self._pools[family][self._first_task(family, random)]
        alike, (count, queries) = self._alike[family, leader.shape, leader.periodic], self._sizes(leader)
        pools = [alike[index] for index in np.resize(random.permutation(len(alike)), count)]
        queries = min(queries, *(pool.most_queries for pool in pools))
        drawn = [pool.draw_apart(queries, random) for pool in pools]
        size = min(random.choice(settings.context_sizes), *(len(others) for _, others in drawn))
        indices = [np.concatenate([others[:size], chosen]) for chosen, others in drawn]
        # Noise levels that are spread evenly make the gradient steadier than independent ones.
        if settings.one_noise_level:
            quantile = (((step + 1) * _GOLDEN + np.arange(count) / count) % 1).repeat(queries)
        else:
            quantile = (
                (random.permutation(count * queries) + random.random(count * queries)) / count / queries
            )
        return _Step(
            list(map(_Draw, pools, indices, random.spawn(count)))[self._share],
            quantile.reshape(count, queries)[self._share],
            is_transposed=settings.vary_tasks and random.random() < 0.5,
            is_band=settings.vary_tasks and leader.periodic and random.random() < _BAND_SHARE,
            is_stationary=all(shifts_both_ways(pool.symmetries) for pool in pools),
        )

    def _first_task(self, family: int, random: np.random.Generator) -> int:
        """Large grids that come in smaller numbers get more steps, by the root of their cells."""
        if self.settings.usual_values:
            return int(self._cumulative_odds[family].searchsorted(random.random(), "right"))
        return int(random.integers(len(self._pools[family])))

    def _sizes(self, pool: Pool) -> tuple[int, int]:
        """Episodes a step and queries an episode, for fields like this pool's."""
        settings = self.settings
        if not settings.usual_values:
            return settings.episodes, settings.queries
        episodes = settings.episodes * settings.usual_values / math.prod(pool.shape)
        queries = min(settings.queries, max(_FEWEST_QUERIES, round(settings.queries * episodes)))
        return self._processes * max(1, round(episodes / self._processes)), queries

    def _assemble(self, step: _Step, take: Callable[[Pool, np.ndarray], np.ndarray]) -> Episode:
        queries, periodic = step.quantile.shape[1], step.draws[0].pool.periodic
        episodes, noise = [], []
        for pool, indices, random in step.draws:
            fields = take(pool, indices)
            if self.settings.augment and pool.symmetries:
                fields = by_symmetry(fields, pool.symmetries, pool.mirror, random)
            if self.settings.vary_tasks:
                fields = as_another_task(fields, periodic, random)
            if step.is_transposed:
                fields = fields.swapaxes(2, 3)
            if step.is_band:
                fields = fields[..., : fields.shape[-2] * 3 // 4, :]
            episodes.append(fields)
            noise.append(random.standard_normal(fields[-queries:].shape, dtype=np.float32))
        stacked = torch.from_numpy(np.stack(episodes))
        return Episode(
            stacked[:, :-queries],
            stacked[:, -queries:],
            torch.from_numpy(np.stack(noise)),
            torch.from_numpy(step.quantile).float(),
            Wraps(periodic and not step.is_band, periodic),
            step.is_stationary,
        )
