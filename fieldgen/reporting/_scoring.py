"""Sample each task of a family, and score the samples beside the baselines."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import PathLike
from fieldgen.core.pieces import results
from fieldgen.core.progress import progress_bar
from fieldgen.core.shelf import Shelf
from fieldgen.datasets import Family, Task, open_family
from fieldgen.evaluation import compare, melr
from fieldgen.evaluation.baselines import gaussian_copula
from fieldgen.evaluation.labels import MINUS
from fieldgen.reporting._controls import surrogate_of, texture_change
from fieldgen.reporting._page import Exhibit
from fieldgen.reporting._table import control_name, rows_of, summarise
from fieldgen.reporting.protocol import (
    ABOUT_TENFOLD,
    RESAMPLES,
    SEEN_SPLITS,
    Generator,
    Rivals,
    Trial,
    choose_tasks,
    load_generators,
    training_spectra,
    viscosity,
    viscosity_ratio,
    wrong_task,
)

if TYPE_CHECKING:
    from fieldgen.reporting.fid import Classifier

Samples = dict[str, xr.DataArray]
"""By the generator's name."""

_SURROGATE_SAMPLES = 64
_SCORES, _FID, _WRONG_CONTEXT, _SURROGATE_CONTEXT = range(4)  # the order of a task's rows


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
    options = {"context_size": context_size, "samples": samples, "contexts": contexts, "seed": seed}
    trial = Trial.parse({**options, "steps": steps, "sampler": sampler, "resamples": resamples})
    return Evaluation.of(run, rivals, family, splits, trial).table


@dataclass
class Evaluation:
    """Some generators' scores on some tasks, and what is needed to picture them."""

    generators: dict[str, Generator]
    family: Family
    tasks: list[Task]
    trial: Trial
    classifier: "Classifier | None" = None
    exhibits: list[Exhibit] = field(default_factory=list)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    _notes: dict[str, dict[str, None]] = field(default_factory=dict)
    _spectra: dict[tuple[int, ...], dict[str, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        run: PathLike | Generator,
        rivals: Rivals,
        family: PathLike | Family,
        splits: Sequence[str] | None,
        trial: Trial,
        shelf: Shelf | None = None,
    ) -> "Evaluation":
        """Sample and score."""
        family = family if isinstance(family, Family) else open_family(family)
        tasks = choose_tasks(family, splits)
        evaluation = cls(load_generators(run, rivals), family, tasks, trial)
        if family.attrs.get("kind") == "images":
            from fieldgen.reporting.fid import has_classes, load_classifier

            evaluation.classifier = load_classifier(family) if has_classes(family) else None
        evaluation.table = summarise(pd.concat(evaluation._score_tasks(shelf), ignore_index=True))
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

    def _score_tasks(self, shelf: Shelf | None) -> list[pd.DataFrame]:
        """A piece is one task's samples, scored for that task and for those whose wrong context it is."""
        sampled = dict.fromkeys([*(task.name for task in self.tasks), *self._wrong.values()])
        wanted = list(product(range(self.trial.contexts), sampled))
        tables, notes = {}, {}
        with progress_bar("Sampling and scoring", len(wanted)) as advance:
            pieces = results(self._piece, wanted, self._own_part(shelf) if len(wanted) > 1 else None)
            for (repeat, name), (_, piece) in zip(wanted, pieces, strict=True):
                for place, part, columns, remarks in piece["parts"]:
                    task = self.tasks[place]
                    tables[repeat, place, part] = pd.DataFrame(columns).assign(
                        split=task.split, task=task.name
                    )
                    notes[repeat, place, part] = remarks
                self.exhibits += map(Exhibit.from_plain, piece["exhibits"])
                advance(note=name)
        for key in sorted(notes):
            for note in notes[key]:
                self._notes.setdefault(note, {})[self.tasks[key[1]].name] = None
        return [tables[key] for key in sorted(tables)]

    def _own_part(self, shelf: Shelf | None) -> Shelf | None:
        """Only a generator that can say what it is may take up earlier work."""
        if not shelf or not all(hasattr(each, "__dask_tokenize__") for each in self.generators.values()):
            return None
        path, names = self.family.path, [task.name for task in self.tasks]
        written = [file.stat().st_mtime_ns for file in sorted(path.glob("*/fields/.manifest"))]
        trial, generators = self.trial.model_dump(), list(self.generators.items())
        return shelf.for_job(generators, trial, names, dict(self.family.attrs), str(path.resolve()), written)

    @cached_property
    def _wrong(self) -> dict[str, str]:
        others = {task.name: wrong_task(task, self.family, self.tasks) for task in self.tasks}
        return {name: other.name for name, other in others.items() if other}

    def _piece(self, which: tuple[int, str]) -> dict[str, list[Any]]:
        """Its parts are each a task's place, their order in that task, some rows and some notes."""
        repeat, source, trial = which[0], self.family[which[1]], self.trial
        context, seed = trial.context(source, repeat), trial.seed_for("samples", source, repeat)
        samples = {
            name: _sample(generator, name, trial, source, context, trial.samples, seed)
            for name, generator in self.generators.items()
        }
        parts = []

        def add(place: int, part: int, tables: Iterable[pd.DataFrame]) -> None:
            columns = pd.concat(tables).to_dict("list")
            parts.append([place, part, columns, list(own._notes)])
            own._notes.clear()

        own = replace(self, _notes={}, exhibits=[])  # It gathers this piece's notes and exhibits alone.
        for place, task in enumerate(self.tasks):
            if task.name == source.name:
                reference = task.load(task.reference)
                add(place, _SCORES, [own._score(task, samples, reference, repeat)])
                if self.classifier:
                    add(place, _FID, [own._score_fid(self.classifier, task, samples, reference, repeat)])
                if repeat == 0:
                    add(place, _SURROGATE_CONTEXT, own._score_surrogate_context(task, samples))
            elif self._wrong.get(task.name) == source.name:
                reference = task.load(task.reference)
                add(place, _WRONG_CONTEXT, own._score_wrong_context(task, source, samples, reference))
        return {"parts": parts, "exhibits": [exhibit.as_plain() for exhibit in own.exhibits]}

    def _score(self, task: Task, samples: Samples, reference: xr.DataArray, repeat: int) -> pd.DataFrame:
        context, floor = self.trial.context(task, repeat), self.trial.floor(task, repeat)
        attrs = self.family.attrs
        comparison = compare(
            samples,
            reference,
            context,
            floor=floor,
            prior=self._prior(task),
            periodic=self.family.periodic,
            vorticity=self.family.periodic and attrs.get("quantity") == "vorticity",
            rain=False if attrs.get("kind") == "images" else None,
            resamples=self.trial.resamples,
            seed=self.trial.seed_for("gaussian", task, repeat),
        )
        self._note(task, *self._shortfalls(task, len(context), len(floor)), *comparison.notes)
        siblings = self.family.split(task.split)
        if repeat == 0 and task is siblings[len(siblings) // 2]:
            name = f"ν = {viscosity(task):.3g}" if viscosity(task) else task.name
            self.exhibits.append(Exhibit(f"{task.split} · {name}", comparison))
        return rows_of(comparison)

    def _prior(self, task: Task) -> list[np.ndarray] | None:
        """The spectra that a model could have learned from, for the baselines."""
        shape = task.fields.shape[1:]
        if shape not in self._spectra:
            self._spectra[shape] = training_spectra(self.family, shape)
        return [spectrum for name, spectrum in self._spectra[shape].items() if name != task.name] or None

    def _score_fid(
        self, classifier: "Classifier", task: Task, samples: Samples, reference: xr.DataArray, repeat: int
    ) -> pd.DataFrame:
        """FID is of whole pictures, so it is the same for every channel."""
        from fieldgen.reporting.fid import baselines

        trial = self.trial
        fitted = trial.context(task, repeat), trial.samples, trial.seed_for("gaussian", task, repeat)
        drawn = baselines(*fitted) | {"copula": gaussian_copula(*fitted, periodic=False)}
        sets: dict[str, ArrayLike] = {**samples, "floor": trial.floor(task, repeat), **drawn}
        if len(reference) < 2 or trial.samples < 2:
            self._note(task, "FID needs at least 2 samples and 2 references.")
            sets = {}
        fids = {name: classifier.fid(pictures, reference) for name, pictures in sets.items()}
        fids |= {
            f"{name}{MINUS}generated": fids[name] - fids["generated"] for name in list(samples)[1:] if fids
        }
        rows = [(name, "fid", value) for name, value in fids.items()]
        rows.append(("floor", "classifier_accuracy", classifier.accuracy))
        table = pd.DataFrame(rows, columns=["generator", "score", "value"])
        return table.merge(pd.DataFrame({"channel": _channel_names(reference)}), "cross")

    def _score_wrong_context(
        self, task: Task, other: Task, samples: Samples, reference: xr.DataArray
    ) -> Iterator[pd.DataFrame]:
        ratio = viscosity_ratio(task, other)
        if ratio < ABOUT_TENFOLD[0]:
            self._note(task, f"No viscosity is ten times off, so the wrong context is {ratio:.2g} times off.")
        for name, fields in samples.items():
            on_this_grid = xr.DataArray(fields.values, dims=reference.dims)
            scores = melr(on_this_grid, reference, periodic=self.family.periodic, fill=True)
            rows = pd.DataFrame(
                {"melr": np.ravel(scores), "viscosity_ratio": ratio, "channel": _channel_names(reference)}
            )
            yield rows.melt("channel", var_name="score").assign(generator=control_name("wrong_context", name))

    def _score_surrogate_context(self, task: Task, samples: Samples) -> Iterator[pd.DataFrame]:
        trial, periodic = self.trial, self.family.periodic
        seed = trial.seed_for("surrogate", task, 0)
        context = xr.DataArray(surrogate_of(trial.context(task, 0), periodic, seed))
        for name, generator in self.generators.items():
            drawn = _sample(
                generator, name, trial, task, context, min(trial.samples, _SURROGATE_SAMPLES), seed
            )
            yield texture_change(drawn, samples[name], name, periodic, trial.resamples, seed)

    def _shortfalls(self, task: Task, context_size: int, floor_size: int) -> Iterator[str]:
        if context_size < self.trial.context_size:
            yield f"The context is the whole pool of {context_size} fields, not {self.trial.context_size}."
        if floor_size < self.trial.samples:
            yield f"The floor has only {floor_size} fields, not {self.trial.samples}, which raises it."

    def _note(self, task: Task, *notes: str) -> None:
        for note in notes:
            self._notes.setdefault(note, {})[task.name] = None


def _sample(
    generator: Generator, name: str, trial: Trial, task: Task, context: xr.DataArray, count: int, seed: int
) -> xr.DataArray:
    fields = generator.sample(context, n=count, seed=seed, sampler=trial.sampler, steps=trial.steps)
    which = f"The samples {'' if name == 'generated' else f'of {name} '}for task {task.name}"
    if np.shape(fields) != (expected := (count, *context.shape[1:])):
        raise FieldgenError(f"{which} have shape {np.shape(fields)}, not {expected}.")
    if not isinstance(fields, xr.DataArray):
        coords = {dim: context[dim] for dim in context.dims[1:] if dim in context.coords}
        fields = xr.DataArray(np.asarray(fields), coords, context.dims)
    if not np.isfinite(fields.values[:, np.isfinite(context.values).all(axis=0)]).all():
        raise FieldgenError(f"{which} are not finite. Sample with more steps, or train again.")
    return fields


def _channel_names(fields: xr.DataArray) -> list[str]:
    return [str(label) for label in fields["channel"].values] if "channel" in fields.dims else [""]
