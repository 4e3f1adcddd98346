"""Judge runs on the unseen tasks of a family."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fieldgen import __version__
from fieldgen.core.checkpoints import Checkpoints, checkpoints_for
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.datasets import Family, open_family
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._scoring import TaskScorer
from fieldgen.reporting._table import summarise
from fieldgen.reporting._trained import without_trained
from fieldgen.reporting.protocol import (
    RESAMPLES,
    SEEN_SPLITS,
    Generator,
    Rivals,
    Trial,
    choose_tasks,
    load_generators,
    name_rivals,
)


def evaluate(
    run: PathLike | Generator,
    family: PathLike | Family,
    out: PathLike,
    *,
    rivals: Rivals = (),
    splits: Sequence[str] | None = None,
    context_size: int = 32,
    samples: int = 256,
    contexts: int = 1,
    seed: int = 0,
    steps: int | None = None,
    sampler: str | None = None,
    resamples: int = RESAMPLES,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Sample a family's unseen tasks, score the samples, write the report, and return its table.

    Parameters
    ----------
    run
        A run folder, or any object with the `sample` and `describe` methods of a loaded run.
    family
        A family, or its path.
    out
        The folder for scores.csv, report.html and overview.png.
    rivals
        More runs, as a list or by name. Each gets the same contexts and seeds, its own verdict, and its
        paired difference from `run` in every score.
    splits
        The splits to score. By default, all but train and validation. A task that a run was trained on
        is left out of every split but train.
    context_size, samples, contexts
        Each task gets `contexts` random contexts of `context_size` fields, and `samples` fields from each.
        In a family of trajectories both are rounded up to whole sequences, and time is scored too.
    seed
        Fixes the contexts, the samples and the baselines.
    steps, sampler
        Passed to each run's `sample`.
    resamples
        Bootstrap replicates behind each interval, and so behind the verdict.
    overwrite
        Replace an earlier report at `out`.
    """
    trial = Trial.among(locals())
    given = run, *name_rivals(rivals).values(), family.path if isinstance(family, Family) else family
    inputs = [path for path in given if isinstance(path, str | os.PathLike)]
    output = Output(out, "report", overwrite, inputs)
    with output.writing() as folder, checkpoints_for(output) as checkpoints:
        judgement = _judge_family(run, rivals, family, splits, trial, checkpoints)
        judgement.write_into(folder)
    return judgement.table


def score_run(
    run: PathLike | Generator,
    family: PathLike | Family,
    *,
    rivals: Rivals = (),
    splits: Sequence[str] | None = None,
    context_size: int = 32,
    samples: int = 256,
    contexts: int = 1,
    seed: int = 0,
    steps: int | None = None,
    sampler: str | None = None,
    resamples: int = RESAMPLES,
) -> pd.DataFrame:
    """The table that `evaluate` writes as scores.csv, with no report. The arguments are the same."""
    return _judge_family(run, rivals, family, splits, Trial.among(locals())).table


def _judge_family(
    run: PathLike | Generator,
    rivals: Rivals,
    family: PathLike | Family,
    splits: Sequence[str] | None,
    trial: Trial,
    checkpoints: Checkpoints | None = None,
) -> Judgement:
    family = family if isinstance(family, Family) else open_family(family)
    tasks, generators = choose_tasks(family, splits), load_generators(run, rivals)
    if length := family.attrs.get("snapshots"):
        samples = length * max(2, math.ceil(trial.samples / length))
        trial = trial.model_copy(update={"length": length, "samples": samples})
    runs = [getattr(each, "run", None) for each in generators.values()]
    tasks, notes = without_trained(tasks, family, [each for each in runs if isinstance(each, Mapping)])
    classifier = None
    if family.attrs.get("kind") == "images":
        from fieldgen.reporting.fid import has_classes, load_classifier

        classifier = load_classifier(family) if has_classes(family) else None
    scorer = TaskScorer(generators, family, tasks, trial, classifier)
    rows, comparisons, shortfalls = scorer.score(checkpoints)
    notes += [note for split, note in SEEN_SPLITS.items() if any(task.split == split for task in tasks)]
    notes += shortfalls
    for note in notes:
        warnings.warn(note, stacklevel=3)
    if len(generators) > 1 and isinstance(run, str | os.PathLike):
        notes.append(
            f"“The model” is {os.fspath(run)}. In scores.csv and the pictures it is called generated."
        )
    outline = (
        f"{trial.samples} samples from each context of up to {trial.context_size} fields · "
        f"{trial.contexts} context{'s' * (trial.contexts > 1)} a task"
    )
    return Judgement(summarise(rows), family.path.resolve().name, outline, notes, _facts(scorer), comparisons)


def _facts(scorer: TaskScorer) -> dict[str, Any]:
    counts = sorted({task.reference.sizes["sample"] for task in scorer.tasks})
    fields, kind = scorer.tasks[0].fields, "periodic" if scorer.family.periodic else "not periodic"
    credit = fields.attrs.get("attribution")
    return {
        **{
            fact if name == "generated" else f"{name}: {fact}": value
            for name, generator in scorer.generators.items()
            for fact, value in getattr(generator, "describe", dict)().items()
        },
        "tasks scored": len(scorer.tasks),
        "grid scored": f"{fields.sizes['y']}×{fields.sizes['x']}, {kind}",
        "references per task": f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0],
        **{
            "sampling steps" if name == "steps" else name: value
            for name, value in scorer.trial.model_dump(exclude_none=True).items()
        },
        "fieldgen version": __version__,
        **({"data credit": credit} if credit else {}),
    }
