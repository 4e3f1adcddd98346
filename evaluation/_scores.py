"""How the studies score a run: with the contexts, noise and references of `fieldgen evaluate`."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd
from _claims import has_seasons, is_turbulence
from _climate_scores import aided

import fieldgen
from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines import gaussian
from fieldgen.reporting import score_run
from fieldgen.reporting.protocol import SEEN_SPLITS, Trial, choose_tasks, training_spectra


class Watched:
    """A run's generator that keeps what it has sampled, and the time that this took."""

    def __init__(self, run: Path) -> None:
        self.generator, self.seconds, self.by_seed = fieldgen.load(run), 0.0, {}

    def __getattr__(self, name: str):
        return getattr(self.generator, name)

    def sample(self, context, n, seed, **options):
        started = time.perf_counter()
        self.by_seed[seed] = self.generator.sample(context, n, seed, **options)
        self.seconds += time.perf_counter() - started
        return self.by_seed[seed]

    def samples(self, trial: Trial, task, repeat: int = 0):
        """Those that were scored for a task."""
        return self.by_seed[trial.seed_for("samples", task, repeat)]

    @property
    def milliseconds(self) -> float:
        """For a field, with the reading of its context."""
        return 1e3 * self.seconds / sum(map(len, self.by_seed.values()))


def trial_of(
    context_size: int, samples: int, contexts: int = 1, seed: int = 0, steps: int | None = None
) -> Trial:
    return Trial(
        context_size=context_size, samples=samples, contexts=contexts, seed=seed, steps=steps, sampler=None
    )


def part_with(family, tasks: Sequence):
    """The family with no unseen tasks but these."""
    names = {task.name for task in tasks}
    return replace(family, tasks=tuple(t for t in family.tasks if t.split in SEEN_SPLITS or t.name in names))


def score_tasks(generator, family, tasks: Sequence, trial: Trial) -> pd.DataFrame:
    """The rows of scores.csv for some unseen tasks: one for each task, channel, generator and score."""
    table = score_run(generator, part_with(family, tasks), **trial.model_dump(exclude={"length"}))
    return table[table["scope"] == "task"]


def score_cases(sample: Callable, family, trial: Trial, scores: Collection[str]) -> pd.DataFrame:
    """Some scores for each context of each unseen task. With no controls or intervals, this costs less."""
    tasks, vorticity, tables = choose_tasks(family, None), is_turbulence(family), []
    prior = list(training_spectra(family, tasks[0].fields.shape[1:]).values()) or None
    for task, repeat in product(tasks, range(trial.contexts)):
        context, seed = trial.context(task, repeat), trial.seed_for("samples", task, repeat)
        drawn = {"generated": sample(context, trial.samples, seed, steps=trial.steps)}
        if has_seasons(family):
            values = aided(gaussian, context, trial.samples, seed)
            drawn["aided"] = drawn["generated"].copy(data=values)
        comparison = compare(
            drawn,
            task.load(task.reference),
            context,
            floor=trial.floor(task, repeat),
            scores=[name for name in scores if vorticity or name != "flux_error"],
            baselines=["copy", "gaussian"],
            prior=prior,
            periodic=task.periodic,
            vorticity=vorticity,
            resamples=0,
            seed=trial.seed_for("gaussian", task, repeat),
        )
        tables.append(comparison.to_dataframe().assign(split=task.split, task=task.name, context=repeat))
    return pd.concat(tables)


def kept_table(path: Path, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """The table at `path`, which is made first if it is not there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        make().to_csv(partial, index=False)
        partial.replace(path)
    return pd.read_csv(path)
