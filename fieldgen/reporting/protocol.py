"""What is sampled and what it is scored against: the settings, the tasks and their controls."""

import math
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from fieldgen.core.errors import FieldgenError
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Settings
from fieldgen.datasets import Family, Task
from fieldgen.evaluation import energy_spectrum
from fieldgen.evaluation.labels import is_free, names_for
from fieldgen.evaluation.sets.sequences import usual_length, windows
from fieldgen.fields.cadence import Cadence

SEEN_SPLITS = {
    "train": "The model learned from the train tasks, so their scores flatter it. Quote a test split's.",
    "validation": "Validation tasks are for choosing between models. Quote the scores of a test split.",
}
ABOUT_TENFOLD = (9.5, 12.5)
RESAMPLES = 30

_PRIOR_TASKS = 64
_PRIOR_FIELDS = 64


class Generator(Protocol):
    """What `fieldgen.load` returns, or anything else that can stand in for it."""

    def sample(
        self, context: xr.DataArray, n: int, seed: int, *, sampler: Any, steps: int | None, **in_time: Any
    ) -> ArrayLike:
        """`n` fields like the context, in its units and on its grid.

        Only for a family of trajectories is it given a `length`, and for forecasts a `start`.
        """

    def describe(self) -> Mapping[str, Any]:
        """Facts to show in a report."""


Rivals = Sequence[PathLike | Generator] | Mapping[str, PathLike | Generator]


def name_rivals(rivals: Rivals) -> dict[str, PathLike | Generator]:
    """The rivals by name. A run is called after its folder, with as much of its path as tells it apart."""
    if isinstance(rivals, Mapping):
        if taken := [name for name in rivals if not is_free(name)]:
            raise FieldgenError(f"A rival cannot be called {taken[0]!r}, which the table needs. Rename it.")
        return dict(rivals)
    runs = list(rivals) if isinstance(rivals, Sequence) and not isinstance(rivals, str) else [rivals]
    paths = [os.fspath(run) if isinstance(run, str | os.PathLike) else "" for run in runs]
    return dict(zip(names_for(["", *paths])[1:], runs, strict=True))


def load_generators(run: PathLike | Generator, rivals: Rivals) -> dict[str, Generator]:
    """The run, as "generated", and then its rivals."""

    def loaded(each: PathLike | Generator) -> Generator:
        if not isinstance(each, str | os.PathLike):
            return each
        from fieldgen.sampling import load

        return load(each)

    return {name: loaded(each) for name, each in {"generated": run, **name_rivals(rivals)}.items()}


class Trial(Settings):
    """How each task is sampled."""

    context_size: int = Field(ge=2)
    samples: int = Field(ge=1, le=100_000)
    contexts: int = Field(ge=1)
    seed: int = Field(ge=0)
    steps: int | None = Field(ge=1)
    sampler: str | None
    resamples: int = Field(RESAMPLES, ge=2)
    length: int | None = None
    """In a family of trajectories, the steps of each sequence that is drawn."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Trial":
        """From those of a call's arguments that are settings of a trial."""
        return cls.parse({name: arguments[name] for name in cls.model_fields.keys() & arguments.keys()})

    def context(self, task: Task, repeat: int) -> xr.DataArray:
        """One of a task's contexts: the whole pool, if that is smaller than was asked for."""
        return self._from_pool(task, self.context_size, self.seed + repeat, math.ceil)

    def floor(self, task: Task, repeat: int) -> xr.DataArray:
        """True fields from the pool, as many as there are samples if the pool has them."""
        return self._from_pool(task, self.samples, self.seed_for("floor", task, repeat), math.floor)

    def _from_pool(self, task: Task, size: int, seed: int, rounded: Callable[[float], int]) -> xr.DataArray:
        """Random fields, or whole random sequences."""
        if not self.length:
            return task.context(min(size, task.pool.sizes["sample"]), seed)
        runs = Cadence.of(task.pool).runs
        places = windows(runs, min(self.length, usual_length(runs)))
        chosen = np.random.default_rng(seed).permutation(len(places))[
            : max(1, rounded(size / places.shape[1]))
        ]
        return task.load(task.pool[places[np.sort(chosen)].ravel()])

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


def training_spectra(family: Family, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The spectra of a periodic family's train tasks whose fields have this shape, by task."""
    tasks = family.split("train") if family.periodic and "train" in family.splits else []
    tasks = [task for task in tasks if task.fields.shape[1:] == shape and task.pool.sizes["sample"] > 1]
    spectra = {}
    for task in tasks[:: math.ceil(len(tasks) / _PRIOR_TASKS) or 1]:
        fields = task.context(min(_PRIOR_FIELDS, task.pool.sizes["sample"]))
        if fields.notnull().all():
            spectra[task.name] = energy_spectrum(fields, periodic=True).values
    return spectra


def viscosity(task: Task) -> float:
    """A task's viscosity, or 0 if it gives no number for one."""
    value = task.parameters.get("viscosity")
    return float(value) if isinstance(value, int | float) else 0.0


def viscosity_ratio(task: Task, other: Task) -> float:
    """The larger of two tasks' viscosities over the smaller, or 1 unless both have one."""
    low, high = sorted(map(viscosity, (task, other)))
    return high / low if low > 0 else 1.0


def wrong_task(task: Task, family: Family, scored: Sequence[Task]) -> Task | None:
    """The task whose context should mislead a model: that whose viscosity is nearest to ten times off.

    One that is off by more is preferred to one that is off by less. To save sampling, a task that is being
    scored is preferred if it is about ten times off.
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
