"""Evaluate runs on a family, and write the report."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fieldgen import __version__
from fieldgen.core.outputs import PathLike, new_output
from fieldgen.core.shelf import shelf_for
from fieldgen.datasets import Family
from fieldgen.reporting._page import write_report
from fieldgen.reporting._scoring import Evaluation
from fieldgen.reporting.protocol import RESAMPLES, Generator, Rivals, Trial, name_rivals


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
        The splits to score. By default, all but train and validation.
    context_size, samples, contexts
        Each task gets `contexts` random contexts of `context_size` fields, and `samples` fields from each.
    seed
        Fixes the contexts, the samples and the baselines.
    steps, sampler
        Passed to each run's `sample`.
    resamples
        Bootstrap replicates behind each interval, and so behind the verdict.
    overwrite
        Replace an earlier report at `out`.
    """
    options = {"context_size": context_size, "samples": samples, "contexts": contexts, "seed": seed}
    trial = Trial.parse({**options, "steps": steps, "sampler": sampler, "resamples": resamples})
    given = run, *name_rivals(rivals).values(), family.path if isinstance(family, Family) else family
    inputs = [path for path in given if isinstance(path, str | os.PathLike)]
    with new_output(out, overwrite, "report", inputs) as folder, shelf_for(out) as shelf:
        evaluation = Evaluation.of(run, rivals, family, splits, trial, shelf)
        write_report(
            folder,
            evaluation.table,
            evaluation.exhibits,
            title=evaluation.family.path.resolve().name,
            outline=f"{samples} samples from each context of up to {context_size} fields · "
            f"{contexts} context{'s' * (contexts > 1)} a task",
            notes=[*_whose(run, evaluation), *evaluation.notes],
            facts=_facts(evaluation),
        )
    return evaluation.table


def _whose(run: PathLike | Generator, evaluation: Evaluation) -> list[str]:
    """Rivals go by their names, so beside them the first run needs one too."""
    if len(evaluation.generators) > 1 and isinstance(run, str | os.PathLike):
        return [f"“The model” is {os.fspath(run)}. In scores.csv and the pictures it is called generated."]
    return []


def _facts(evaluation: Evaluation) -> dict[str, Any]:
    counts = sorted({task.reference.sizes["sample"] for task in evaluation.tasks})
    fields, kind = evaluation.tasks[0].fields, "periodic" if evaluation.family.periodic else "not periodic"
    credit = fields.attrs.get("attribution")
    return {
        **{
            fact if name == "generated" else f"{name}: {fact}": value
            for name, generator in evaluation.generators.items()
            for fact, value in generator.describe().items()
        },
        "tasks scored": len(evaluation.tasks),
        "grid scored": f"{fields.sizes['y']}×{fields.sizes['x']}, {kind}",
        "references per task": f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0],
        **{
            "sampling steps" if name == "steps" else name: value
            for name, value in evaluation.trial.model_dump(exclude_none=True).items()
        },
        "fieldgen version": __version__,
        **({"data credit": credit} if credit else {}),
    }
