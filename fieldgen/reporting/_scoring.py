"""Sample each task of a family, and score the samples beside the baselines."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike
from fieldgen._progress import progress_bar
from fieldgen.datasets import Family, Task, open_family
from fieldgen.evaluation import compare, melr
from fieldgen.reporting._exhibits import Exhibit, channel_names, exhibits
from fieldgen.reporting._table import SCORES, summarise
from fieldgen.reporting.protocol import (
    ABOUT_TENFOLD,
    SEEN_SPLITS,
    Generator,
    Trial,
    choose_tasks,
    viscosity_ratio,
    wrong_task,
)

if TYPE_CHECKING:
    from fieldgen.reporting.fid import Classifier


def score_run(
    run: PathLike | Generator,
    family: PathLike | Family,
    *,
    splits: Sequence[str] | None = None,
    context_size: int = 32,
    samples: int = 256,
    contexts: int = 1,
    seed: int = 0,
    steps: int | None = None,
    sampler: str | None = None,
) -> pd.DataFrame:
    """The table that `evaluate` writes as scores.csv, with no report. The arguments are the same."""
    options = {"context_size": context_size, "samples": samples, "contexts": contexts, "seed": seed}
    trial = Trial.parse({**options, "steps": steps, "sampler": sampler})
    return Evaluation.of(run, family, splits, trial).table


@dataclass
class Evaluation:
    """A generator's scores on some tasks, and what is needed to picture them."""

    generator: Generator
    family: Family
    tasks: list[Task]
    trial: Trial
    classifier: "Classifier | None" = None
    exhibits: list[Exhibit] = field(default_factory=list)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    _notes: dict[str, dict[str, None]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, run: PathLike | Generator, family: PathLike | Family, splits: Sequence[str] | None, trial: Trial
    ) -> "Evaluation":
        """Sample and score."""
        family = family if isinstance(family, Family) else open_family(family)
        tasks = choose_tasks(family, splits)
        if isinstance(run, str | os.PathLike):
            from fieldgen.sampling import load

            run = load(run)
        evaluation = cls(run, family, tasks, trial)
        if family.attrs.get("kind") == "images":
            from fieldgen.reporting.fid import has_classes, load_classifier

            evaluation.classifier = load_classifier(family) if has_classes(family) else None
        evaluation.table = summarise(pd.concat(evaluation._score_tasks(), ignore_index=True))
        for note in evaluation.notes:
            warnings.warn(note, stacklevel=3)
        return evaluation

    @property
    def notes(self) -> list[str]:
        """Where the evaluation fell short of what was asked, and for which tasks."""
        splits = dict.fromkeys(task.split for task in self.tasks)
        return [SEEN_SPLITS[split] for split in splits if split in SEEN_SPLITS] + [
            note if len(names) == len(self.tasks) else f"{note.removesuffix('.')} ({', '.join(names)})."
            for note, names in self._notes.items()
        ]

    def _score_tasks(self) -> Iterator[pd.DataFrame]:
        wrong = {task.name: wrong_task(task, self.family, self.tasks) for task in self.tasks}
        uses = Counter(task.name for task in (*self.tasks, *wrong.values()) if task)
        with progress_bar("Sampling and scoring", self.trial.contexts * len(uses)) as advance:
            for repeat in range(self.trial.contexts):
                draw = _Draws(self.generator, self.trial, repeat, uses.copy(), advance)
                for task in self.tasks:
                    reference = task.load(task.reference)
                    generated = draw(task)
                    yield self._score(task, generated, reference, repeat)
                    if self.classifier:
                        yield self._score_fid(self.classifier, task, generated, reference, repeat)
                    if other := wrong[task.name]:
                        yield self._score_wrong_context(task, other, draw(other), reference)

    def _score(
        self, task: Task, generated: xr.DataArray, reference: xr.DataArray, repeat: int
    ) -> pd.DataFrame:
        context, floor = self.trial.context(task, repeat), self.trial.floor(task, repeat)
        vorticity = self.family.periodic and self.family.attrs.get("quantity") == "vorticity"
        comparison = compare(
            generated,
            reference,
            context,
            floor=floor,
            periodic=self.family.periodic,
            scores=[name for name in SCORES if name != "fid" and (vorticity or name != "flux_error")],
            vorticity=vorticity,
            resamples=0,
            seed=self.trial.seed_for("gaussian", task, repeat),
        )
        self._note(task, *self._shortfalls(task, len(context), len(floor)), *comparison.notes)
        siblings = self.family.split(task.split)
        if repeat == 0 and task is siblings[len(siblings) // 2]:
            fields = {"context": context, "generated": generated, "reference": reference}
            self.exhibits.extend(exhibits(task, fields, comparison))
        return _labelled(comparison.to_dataframe(), task)

    def _score_fid(
        self,
        classifier: "Classifier",
        task: Task,
        generated: xr.DataArray,
        reference: xr.DataArray,
        repeat: int,
    ) -> pd.DataFrame:
        """FID is of whole pictures, so it is the same for every channel."""
        from fieldgen.reporting.fid import baselines

        trial = self.trial
        drawn = baselines(
            trial.context(task, repeat), trial.samples, trial.seed_for("gaussian", task, repeat)
        )
        sets: dict[str, ArrayLike] = {"generated": generated, "floor": trial.floor(task, repeat), **drawn}
        if len(reference) < 2 or len(generated) < 2:
            self._note(task, "FID needs at least 2 samples and 2 references.")
            sets = {}
        rows = [(name, "fid", classifier.fid(pictures, reference)) for name, pictures in sets.items()]
        rows.append(("floor", "classifier_accuracy", classifier.accuracy))
        table = pd.DataFrame(rows, columns=["generator", "score", "value"])
        return _labelled(table.merge(pd.DataFrame({"channel": channel_names(reference)}), "cross"), task)

    def _score_wrong_context(
        self, task: Task, other: Task, generated: xr.DataArray, reference: xr.DataArray
    ) -> pd.DataFrame:
        ratio = viscosity_ratio(task, other)
        if ratio < ABOUT_TENFOLD[0]:
            self._note(task, f"No viscosity is ten times off, so the wrong context is {ratio:.2g} times off.")
        on_this_grid = xr.DataArray(generated.values, dims=reference.dims)
        scores = melr(on_this_grid, reference, periodic=self.family.periodic, fill=True)
        rows = pd.DataFrame(
            {"melr": np.ravel(scores), "viscosity_ratio": ratio, "channel": channel_names(reference)}
        )
        return _labelled(rows.melt("channel", var_name="score").assign(generator="wrong_context"), task)

    def _shortfalls(self, task: Task, context_size: int, floor_size: int) -> Iterator[str]:
        if context_size < self.trial.context_size:
            yield f"The context is the whole pool of {context_size} fields, not {self.trial.context_size}."
        if floor_size < self.trial.samples:
            yield f"The floor has only {floor_size} fields, not {self.trial.samples}, which raises it."

    def _note(self, task: Task, *notes: str) -> None:
        for note in notes:
            self._notes.setdefault(note, {})[task.name] = None


@dataclass
class _Draws:
    """Samples each task once, and keeps the samples until their last use."""

    generator: Generator
    trial: Trial
    repeat: int
    uses: Counter[str]
    advance: Callable[..., None]
    kept: dict[str, xr.DataArray] = field(default_factory=dict)

    def __call__(self, task: Task) -> xr.DataArray:
        if task.name not in self.kept:
            self.kept[task.name] = self._sample(task)
            self.advance(note=task.name)
        self.uses[task.name] -= 1
        return self.kept[task.name] if self.uses[task.name] else self.kept.pop(task.name)

    def _sample(self, task: Task) -> xr.DataArray:
        trial = self.trial
        context, seed = trial.context(task, self.repeat), trial.seed_for("samples", task, self.repeat)
        fields = self.generator.sample(
            context, n=trial.samples, seed=seed, sampler=trial.sampler, steps=trial.steps
        )
        expected = (trial.samples, *context.shape[1:])
        if np.shape(fields) != expected:
            raise FieldgenError(
                f"The samples for task {task.name} have shape {np.shape(fields)}, not {expected}."
            )
        if not isinstance(fields, xr.DataArray):
            fields = xr.DataArray(np.asarray(fields), dims=context.dims)
        if not np.isfinite(fields.values[:, np.isfinite(context.values).all(axis=0)]).all():
            raise FieldgenError(
                f"The samples for task {task.name} are not finite. Sample with more steps, or train again."
            )
        return fields


def _labelled(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    channel = rows["channel"].astype(str) if "channel" in rows else ""
    return rows.assign(split=task.split, task=task.name, channel=channel)
