"""A set of single-channel fields that is read in batches, so that it need not fit in memory."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from fieldgen.core.arrays import Array, is_tensor, like, namespace, on_host
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.sets.grid import Grid

T = TypeVar("T")
Step = Callable[[Array], Array]

_BATCH_PIXELS = 2**16  # in float64, a batch and its temporaries stay in the cache
_TASK_PIXELS = 2**22  # enough work for one dask task to outweigh its scheduling
_FAN_IN = 8
_MOST_GROUPS = 128


class PixelSummary(NamedTuple):
    """Maps, each (y, x), of what a set holds at each pixel. Missing values count for nothing."""

    present: np.ndarray
    nonzero: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, batch: Array) -> Self:
        xp = namespace(batch)
        missing = xp.isnan(batch)
        values = low = high = batch
        if missing.any():
            values, low, high = (xp.where(missing, blank, batch) for blank in (0.0, xp.inf, -xp.inf))
        counts = len(batch) - missing.sum(0, dtype=xp.int32), (values != 0).sum(0, dtype=xp.int32)
        sums = values.sum(0), xp.einsum("i...,i...->...", values, values)
        present, *others = map(on_host, (*counts, *sums, xp.min(low, axis=0), xp.max(high, axis=0)))
        return cls(present, *others[:3], *(np.where(present, each, np.nan) for each in others[3:]))

    @property
    def mean(self) -> np.ndarray:
        """The mean map, with NaN where there are no values."""
        return self.total / np.where(self.present, self.present, np.nan)

    def merge(self, other: "PixelSummary") -> "PixelSummary":
        rules = (np.add, np.add, np.add, np.add, np.fmin, np.fmax)
        return PixelSummary(*(rule(a, b) for rule, a, b in zip(rules, self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class FieldSet:
    """Fields with axes (sample, *grid): in memory, lazily read or dask-backed. `role` names them.

    Fields with one of the `labels` are correlated, and `steps` change the fields as they are read.
    For the scores between channels, a set is read as (sample, channel, y, x).
    A `tensor` is read in place of `data`, as one batch.
    A bootstrap replicate of the set `origin` holds each of its groups `draw` times, and reads nothing again.
    """

    data: xr.Variable
    grid: Grid
    role: str
    labels: np.ndarray | None = None
    tensor: Array = None
    steps: tuple[Step, ...] = ()
    origin: "FieldSet | None" = None
    draw: np.ndarray | None = None
    _kept: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return self.data.shape[0]

    def __getitem__(self, samples: slice | np.ndarray) -> Self:
        labels = None if self.labels is None else self.labels[samples]
        tensor = None if self.tensor is None else self.tensor[samples]
        return replace(self, data=self.data[samples], labels=labels, tensor=tensor)

    def then(self, step: Step) -> Self:
        """The same fields after one more step."""
        return replace(self, steps=(*self.steps, step))

    @property
    def whole(self) -> "FieldSet":
        """The set as it was given, before any resampling."""
        return self if self.origin is None else self.origin

    def keep(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for a set and all its replicates."""
        return self.whole.remember(key, compute)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something small once for this very set or replicate."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    @cached_property
    def blocks(self) -> np.ndarray:
        """The number of each field's block, from 0. Without labels every field is a block."""
        return np.arange(len(self)) if self.labels is None else np.unique_inverse(self.labels)[1]

    @cached_property
    def groups(self) -> np.ndarray:
        """The units of resampling: blocks, joined with their neighbours where there are very many."""
        blocks_in_a_group = math.ceil((self.blocks.max() + 1) / _MOST_GROUPS)
        return self.blocks // blocks_in_a_group

    def replicates(self, count: int, seed: int, stream: int) -> list[Self]:
        """Bootstrap replicates, from one of a seed's independent streams."""
        random, size = np.random.default_rng(seed).spawn(stream + 1)[stream], self.groups.max() + 1
        draws = (np.bincount(random.integers(size, size=size), None, size) for _ in range(count))
        return [replace(self, origin=self, draw=draw) for draw in draws]

    @cached_property
    def repeats(self) -> np.ndarray:
        """How often each field counts."""
        return np.ones(len(self), int) if self.draw is None else self.draw[self.whole.groups]

    def mean(self, statistic: Callable[..., np.ndarray], *options: Hashable) -> Array:
        """The mean over fields of `statistic(batch, grid, *options)`, which has its sample axis first."""
        grid, key = self.grid, (statistic, *options)

        def compute() -> Array:
            return self.total(key, lambda batch: statistic(batch, grid, *options).sum(0)) / int(
                self.repeats.sum()
            )

        return self.remember(("mean", key), compute)

    def total(self, key: Hashable, function: Step) -> Array:
        """The sum of `function` over the batches, kept under `key`. Memory does not grow with the set."""
        add = partial(reduce, np.add)
        if self.draw is None:
            return self.keep(key, lambda: self.reduce(function, add))

        def by_group() -> np.ndarray:
            groups = self.whole.groups
            members = (np.flatnonzero(groups == at) for at in range(groups.max() + 1))
            if self.data.size <= _TASK_PIXELS:  # selecting from xarray would cost more than the sums
                values = self.load()
                return np.stack([add(map(function, _batches(values[each]))) for each in members])
            return np.stack(self._compute([self.whole[each]._plan(function, add) for each in members]))

        sums = self.keep((key, "by group"), by_group)
        return (self.draw @ sums.reshape(len(sums), -1)).reshape(sums.shape[1:])

    def reduce(self, function: Callable[[np.ndarray], T], combine: Callable[[Iterable[T]], T]) -> T:
        """Apply `function` to float64 batches, and `combine` the results in order, perhaps in stages."""
        return self._compute([self._plan(function, combine)])[0]

    def _plan(self, function: Callable[[np.ndarray], T], combine: Callable[[Iterable[T]], T]) -> Any:
        """The result of `reduce`, delayed if the fields are dask-backed."""
        if self.tensor is not None:
            return combine([function(_read(self.tensor, self.role, self.steps))])
        work = partial(_reduce_batches, function, combine, self.role, self.steps)
        if self.data.chunks is None:
            return work(self.data)
        from dask import delayed

        count = max(1, _TASK_PIXELS // self.data[0].size)
        blocks = self.data.data.rechunk((count, *[-1] * (self.data.ndim - 1))).to_delayed().ravel()
        parts = [delayed(work)(block) for block in blocks]
        while len(parts) > 1:
            parts = [delayed(combine)(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        return parts[0]

    def _compute(self, plans: list[Any]) -> Any:
        if self.data.chunks is None:
            return plans
        from dask import compute

        return compute(*plans)

    def load(self, dtype: DTypeLike = np.float64) -> np.ndarray:
        """All the fields, in memory. The array may be the caller's own, so it must not be changed."""
        return _read(self.data, self.role, self.steps).astype(dtype, copy=False)

    @cached_property
    def summary(self) -> PixelSummary:
        """Counts, sums and extremes at each pixel."""
        if self.origin is not None:
            return self.origin.summary
        summary = self.reduce(PixelSummary.of, partial(reduce, PixelSummary.merge))
        if not summary.present.any():
            raise FieldgenError(f"The {self.role} fields hold only NaN. Check the variable and its mask.")
        return summary

    @property
    def precision(self) -> float:
        """The relative rounding error of the values as they were stored."""
        return float(np.finfo(self.data.dtype).eps) if self.data.dtype.kind == "f" else 0.0

    @property
    def variance_map(self) -> np.ndarray:
        """The variance at each pixel, taken about the mean map so that a large offset costs no precision."""
        mean, present = self.summary.mean, self.summary.present
        squares = self.whole.total("deviations", lambda batch: known(batch - like(mean, batch), 2).sum(0))
        return on_host(squares) / np.where(present, present, np.nan)

    def require_finite(self, statistic: Array, needs: str) -> Array:
        """Return a statistic, unless missing values have spoilt it."""
        if not np.isnan(on_host(statistic)).any():
            return statistic
        axes = self.grid.axes
        spoilt = np.flatnonzero(self.reduce(lambda batch: np.isnan(on_host(batch)).any(axes), concatenate))
        if not spoilt.size:
            raise FieldgenError(f"The {self.role} fields are so large that they overflow. Scale them down.")
        raise FieldgenError(
            f"{spoilt.size} of the {len(self)} {self.role} fields hold NaN (first: sample {spoilt[0]}), "
            f"and {needs}"
        )


def concatenate(parts: Iterable[Array]) -> Array:
    """Join the results of batches along the sample axis."""
    batches = list(parts)
    return namespace(batches[0]).concat(batches)


def known(values: Array, power: int = 1) -> Array:
    """A power of the values, with 0 for NaN."""
    xp = namespace(values)
    return xp.where(xp.isnan(values), 0.0, values) ** power


def _read(data: Any, role: str, steps: tuple[Step, ...]) -> Array:
    block = reduce(lambda values, step: step(values), steps, data if is_tensor(data) else np.asarray(data))
    if namespace(block).isinf(block).any():
        raise FieldgenError(f"The {role} fields hold infinite values. Drop them, or set them to NaN.")
    return block


def _reduce_batches(
    function: Callable[[np.ndarray], T],
    combine: Callable[[Iterable[T]], T],
    role: str,
    steps: tuple[Step, ...],
    data: Any,
) -> T:
    count = max(1, _TASK_PIXELS // math.prod(data.shape[1:]))
    blocks = (_read(data[start : start + count], role, steps) for start in range(0, data.shape[0], count))
    return combine(function(batch) for block in blocks for batch in _batches(block))


def _batches(block: np.ndarray) -> Iterable[np.ndarray]:
    count = max(1, _BATCH_PIXELS // block[0].size)
    return (np.asarray(block[at : at + count], dtype=np.float64) for at in range(0, len(block), count))
