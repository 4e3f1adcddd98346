"""What is sampled and what it is scored against: the settings, the tasks and their controls."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from fieldgen._errors import FieldgenError
from fieldgen._settings import Settings
from fieldgen.datasets import Family, Task

SEEN_SPLITS = {
    "train": "The model learned from the train tasks, so their scores flatter it. Quote a test split's.",
    "validation": "Validation tasks are for choosing between models. Quote the scores of a test split.",
}
ABOUT_TENFOLD = (9.5, 12.5)


class Generator(Protocol):
    """What `fieldgen.load` returns, or anything else that can stand in for it."""

    def sample(
        self, context: xr.DataArray, n: int, seed: int, *, sampler: Any, steps: int | None
    ) -> ArrayLike:
        """`n` fields like the context, in its units and on its grid."""

    def describe(self) -> Mapping[str, Any]:
        """Facts to show in a report."""


class Trial(Settings):
    """How each task is sampled."""

    context_size: int = Field(ge=2)
    samples: int = Field(ge=1, le=100_000)
    contexts: int = Field(ge=1)
    seed: int = Field(ge=0)
    steps: int | None = Field(ge=1)
    sampler: str | None

    def context(self, task: Task, repeat: int) -> xr.DataArray:
        """One of a task's contexts: the whole pool, if that is smaller than was asked for."""
        return task.context(min(self.context_size, task.pool.sizes["sample"]), self.seed + repeat)

    def floor(self, task: Task, repeat: int) -> xr.DataArray:
        """True fields from the pool, as many as there are samples if the pool has them."""
        return task.context(
            min(self.samples, task.pool.sizes["sample"]), self.seed_for("floor", task, repeat)
        )

    def seed_for(self, purpose: str, task: Task, repeat: int) -> int:
        """A seed that does not depend on which other tasks are scored."""
        entropy = [self.seed, repeat, zlib.crc32(f"{purpose} {task.name}".encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)


def choose_tasks(family: Family, splits: str | Sequence[str] | None) -> list[Task]:
    """The tasks of the named splits, or of every split that training did not see."""
    if splits is None:
        splits = [split for split in family.splits if split not in SEEN_SPLITS]
    names = dict.fromkeys([splits] if isinstance(splits, str) else splits)
    tasks = [task for name in names for task in family.split(name)]
    if not tasks:
        raise FieldgenError(
            f"There is no unseen task to score in {family.path}. Build it with a test split, or name one of "
            f"its splits with --splits: {', '.join(family.splits)}."
        )
    for task in tasks:
        pool, reference = task.pool.sizes["sample"], task.reference.sizes["sample"]
        if pool < 2 or reference < 1:
            raise FieldgenError(
                f"Task {task.name} has {pool} fields for contexts and {reference} references, and scoring "
                "needs at least 2 and 1. Build the family with more, or choose other splits."
            )
    return tasks


def viscosity(task: Task) -> float:
    """A task's viscosity, or 0 if it gives no number for one."""
    value = task.parameters.get("viscosity")
    return float(value) if isinstance(value, int | float) else 0.0


def viscosity_ratio(task: Task, other: Task) -> float:
    """The larger of two tasks' viscosities over the smaller, or 1 unless both have one."""
    low, high = sorted(map(viscosity, (task, other)))
    return high / low if low > 0 else 1.0


def wrong_task(task: Task, family: Family, scored: Sequence[Task]) -> Task | None:
    """The task whose viscosity is nearest to ten times off, but no less if the family has such a one.

    Among those that are about ten times off, one that is sampled anyway comes first.
    """
    least, most = ABOUT_TENFOLD
    sampled = {each.name for each in scored}

    def rank(other: Task) -> tuple[bool, bool, float]:
        ratio = viscosity_ratio(task, other)
        free = other.name in sampled and least <= ratio <= most
        return ratio < least, not free, abs(math.log(ratio / 10))

    alike = (other for other in family.tasks if other.fields.shape[1:] == task.fields.shape[1:])
    others = [other for other in alike if viscosity_ratio(task, other) > 1 and other.pool.sizes["sample"] > 1]
    return min(others, key=rank, default=None)
