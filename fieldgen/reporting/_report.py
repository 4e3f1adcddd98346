"""Write an evaluation as scores.csv, report.html and overview.png."""

import base64
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from fieldgen import __version__
from fieldgen._outputs import PathLike, new_output
from fieldgen.datasets import Family
from fieldgen.evaluation.result import write_csv
from fieldgen.reporting._scoring import Evaluation
from fieldgen.reporting._table import SCORES, shown, split_scores
from fieldgen.reporting._verdict import checks, verdict
from fieldgen.reporting.protocol import Generator, Trial

_GENERATORS = {
    "generated": "Model",
    "floor": "True fields (floor)",
    "copy": "Copied context",
    "gaussian": "Gaussian",
    "wrong_context": "Model, wrong context",
}


def evaluate(
    run: PathLike | Generator,
    family: PathLike | Family,
    out: PathLike,
    *,
    splits: Sequence[str] | None = None,
    context_size: int = 32,
    samples: int = 256,
    contexts: int = 1,
    seed: int = 0,
    steps: int | None = None,
    sampler: str | None = None,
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
    splits
        The splits to score. By default, all but train and validation.
    context_size, samples, contexts
        Each task gets `contexts` random contexts of `context_size` fields, and `samples` fields from each.
    seed
        Fixes the contexts, the samples and the baselines.
    steps, sampler
        Passed to the run's `sample`.
    overwrite
        Replace an earlier report at `out`.
    """
    options = {"context_size": context_size, "samples": samples, "contexts": contexts, "seed": seed}
    trial = Trial.parse({**options, "steps": steps, "sampler": sampler})
    given = run, family.path if isinstance(family, Family) else family
    inputs = [path for path in given if isinstance(path, str | os.PathLike)]
    with new_output(out, overwrite, "report", inputs) as folder:
        evaluation = Evaluation.of(run, family, splits, trial)
        folder.mkdir()
        write_csv(evaluation.table, folder / "scores.csv")
        _write_report(evaluation, folder)
    return evaluation.table


def _write_report(evaluation: Evaluation, folder: Path) -> None:
    from fieldgen.reporting._figures import overview_picture, split_picture, title

    table, loader = evaluation.table, jinja2.PackageLoader("fieldgen.reporting", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = templates.get_template("report.html.jinja").render(
        family=evaluation.family.path.resolve().name,
        verdict=verdict(table),
        trial=evaluation.trial,
        checks={name: {c.claim: c for c in checks(scores)} for name, scores in split_scores(table).items()},
        notes=evaluation.notes,
        columns={score: label for score, label in SCORES.items() if score in set(table["score"])},
        splits=list(_groups(table, "split")),
        tasks=list(_groups(table, "task")),
        pictures=[
            (title(each), base64.b64encode(split_picture(each)).decode()) for each in evaluation.exhibits
        ],
        facts={**evaluation.generator.describe(), **_facts(evaluation)},
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    (folder / "overview.png").write_bytes(overview_picture(evaluation.exhibits))


def _groups(table: pd.DataFrame, scope: str) -> Iterator[tuple[str, dict[str, dict[str, str]]]]:
    """For each split or task, its name and the text of its cells by generator and score."""
    for key, rows in table[table["scope"] == scope].groupby(["split", "task", "channel"], sort=False):
        cells: dict[str, dict[str, str]] = {}
        for generator, score, value, spread in rows[["generator", "score", "value", "std"]].to_numpy():
            row = cells.setdefault(_GENERATORS[generator], {})
            row[score] = shown(score, value)
            if spread > 0:
                row[f"{score} spread"] = shown(score, spread, digits=2)
        yield " · ".join(filter(None, key)), cells


def _facts(evaluation: Evaluation) -> dict[str, Any]:
    counts = sorted({task.reference.sizes["sample"] for task in evaluation.tasks})
    fields, kind = evaluation.tasks[0].fields, "periodic" if evaluation.family.periodic else "not periodic"
    credit = fields.attrs.get("attribution")
    return {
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
