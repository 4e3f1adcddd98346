"""Sample each task of a family, and score the samples beside the baselines and the controls."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.checkpoints import Checkpoints
from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.core.workers import map_in_order
from fieldgen.datasets import Family, Task
from fieldgen.evaluation import Comparison, compare, melr
from fieldgen.evaluation.baselines import gaussian_copula
from fieldgen.evaluation.labels import MINUS
from fieldgen.fields import as_fields, has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.reporting._controls import surrogate_of, texture_change
from fieldgen.reporting._sequences import forecast_rows
from fieldgen.reporting._table import control_name, rows_of
from fieldgen.reporting.protocol import (
    ABOUT_TENFOLD,
    Generator,
    Trial,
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


@dataclass
class TaskScorer:
    """Scores some generators on some tasks.

    The work comes in pieces, which other processes can do and a checkpoint can hold. A piece is the samples
    from one context of one task, scored for that task and for those whose wrong context it is.
    """

    generators: dict[str, Generator]
    family: Family
    tasks: list[Task]
    trial: Trial
    classifier: "Classifier | None" = None
    _spectra: dict[tuple[int, ...], dict[str, np.ndarray]] = field(default_factory=dict)

    def score(self, checkpoints: Checkpoints | None) -> tuple[pd.DataFrame, dict[str, Comparison], list[str]]:
        """The rows of every task and context, a titled comparison for each split, and the notes."""
        sampled = dict.fromkeys([*(task.name for task in self.tasks), *self._wrong.values()])
        wanted = list(product(range(self.trial.contexts), sampled))
        own = self._for_this_job(checkpoints) if len(wanted) > 1 else None
        parts = []
        with progress_bar("Sampling and scoring", len(wanted)) as advance:
            for (_, name), piece in zip(wanted, map_in_order(self._piece, wanted, own), strict=True):
                parts += piece
                advance(note=name)
        tables, comparisons, noted = [], {}, dict[str, dict[str, None]]()
        for part in sorted(parts, key=lambda part: part["order"]):
            task = self.tasks[part["order"][1]]
            tables.append(pd.DataFrame(part["rows"]).assign(split=task.split, task=task.name))
            for note in part["notes"]:
                noted.setdefault(note, {})[task.name] = None
            if part["pictured"]:
                name = f"ν = {viscosity(task):.3g}" if viscosity(task) else task.name
                comparisons[f"{task.split} · {name}"] = _from_plain(part["pictured"])
        notes = [
            note if len(names) == len(self.tasks) else f"{note.removesuffix('.')} ({', '.join(names)})."
            for note, names in noted.items()
        ]
        return pd.concat(tables, ignore_index=True), comparisons, notes

    def _for_this_job(self, checkpoints: Checkpoints | None) -> Checkpoints | None:
        """Only a generator that can say what it is may take up earlier work."""
        if not checkpoints or not all(
            hasattr(each, "__dask_tokenize__") for each in self.generators.values()
        ):
            return None
        path, names = self.family.path, [task.name for task in self.tasks]
        written = [file.stat().st_mtime_ns for file in sorted(path.glob("*/fields/.manifest"))]
        trial, generators = self.trial.model_dump(), list(self.generators.items())
        return checkpoints.for_job(
            generators, trial, names, dict(self.family.attrs), str(path.resolve()), written
        )

    @cached_property
    def _wrong(self) -> dict[str, str]:
        others = {task.name: wrong_task(task, self.family, self.tasks) for task in self.tasks}
        return {name: other.name for name, other in others.items() if other}

    def _piece(self, which: tuple[int, str]) -> list[dict[str, Any]]:
        """A part for each task that the samples are scored for. Its `order` is that of the table."""
        repeat, source, trial = which[0], self.family[which[1]], self.trial
        context, seed = trial.context(source, repeat), trial.seed_for("samples", source, repeat)
        draw = _sample_sequences if trial.length else _sample
        samples = {
            name: draw(generator, name, trial, source, context, trial.samples, seed)
            for name, generator in self.generators.items()
        }
        parts = []
        for place, task in enumerate(self.tasks):
            if task.name == source.name:
                parts.append({"order": [repeat, place, 0], **self._own_part(task, samples, context, repeat)})
            elif self._wrong.get(task.name) == source.name:
                parts.append({"order": [repeat, place, 1], **self._wrong_part(task, source, samples)})
        return parts

    def _own_part(self, task: Task, samples: Samples, context: xr.DataArray, repeat: int) -> dict[str, Any]:
        reference, floor, attrs = task.load(task.reference), self.trial.floor(task, repeat), self.family.attrs
        comparison = compare(
            samples,
            reference,
            context,
            floor=floor,
            prior=self._prior(task),
            periodic=task.periodic,
            vorticity=task.periodic and attrs.get("quantity") == "vorticity",
            rain=False if attrs.get("kind") == "images" else None,
            resamples=self.trial.resamples,
            seed=self.trial.seed_for("gaussian", task, repeat),
        )
        tables = [rows_of(comparison, len(self.tasks) * self.trial.contexts)]
        notes = [*self._shortfalls(len(context), len(floor), len(reference)), *comparison.notes]
        if self.classifier:
            tables.append(self._score_fid(self.classifier, task, samples, reference, repeat))
        if self.trial.length:
            options: dict[str, Any] = {"sampler": self.trial.sampler, "steps": self.trial.steps}
            forecasters = {
                name: partial(each.sample, context, **options) for name, each in self.generators.items()
            }
            seed = self.trial.seed_for("forecasts", task, repeat)
            tables.append(forecast_rows(forecasters, reference, context, task.periodic, seed))
        if repeat == 0:
            tables += self._score_surrogate_context(task, samples)
        siblings = [each for each in self.tasks if each.split == task.split]
        is_pictured = repeat == 0 and task is siblings[len(siblings) // 2]
        return _part(tables, notes, comparison if is_pictured else None)

    def _wrong_part(self, task: Task, other: Task, samples: Samples) -> dict[str, Any]:
        reference, ratio, tables = task.load(task.reference), viscosity_ratio(task, other), []
        for name, fields in samples.items():
            on_this_grid = xr.DataArray(fields.values, dims=reference.dims)
            scores = melr(on_this_grid, reference, periodic=task.periodic, fill=True)
            columns = {
                "melr": np.ravel(scores),
                "viscosity_ratio": ratio,
                "channel": _channel_names(reference),
            }
            rows = pd.DataFrame(columns).melt("channel", var_name="score")
            tables.append(rows.assign(generator=control_name("wrong_context", name)))
        note = f"No viscosity is ten times off, so the wrong context is {ratio:.2g} times off."
        return _part(tables, [note] * (ratio < ABOUT_TENFOLD[0]))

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
            sets = {}
        fids = {name: classifier.fid(pictures, reference) for name, pictures in sets.items()}
        fids |= {
            f"{name}{MINUS}generated": fids[name] - fids["generated"] for name in list(samples)[1:] if fids
        }
        rows = [(name, "fid", value) for name, value in fids.items()]
        rows.append(("floor", "classifier_accuracy", classifier.accuracy))
        table = pd.DataFrame(rows, columns=["generator", "score", "value"])
        return table.merge(pd.DataFrame({"channel": _channel_names(reference)}), "cross")

    def _score_surrogate_context(self, task: Task, samples: Samples) -> Iterator[pd.DataFrame]:
        trial, periodic = self.trial, task.periodic
        seed = trial.seed_for("surrogate", task, 0)
        context = xr.DataArray(surrogate_of(trial.context(task, 0), periodic, seed))
        for name, generator in self.generators.items():
            drawn = _sample(
                generator, name, trial, task, context, min(trial.samples, _SURROGATE_SAMPLES), seed
            )
            yield texture_change(drawn, samples[name], name, periodic, trial.resamples, seed)

    def _shortfalls(self, context_size: int, floor_size: int, references: int) -> Iterator[str]:
        if context_size < self.trial.context_size:
            yield f"The context is the whole pool of {context_size} fields, not {self.trial.context_size}."
        if floor_size < self.trial.samples:
            yield f"The floor has only {floor_size} fields, not {self.trial.samples}, which raises it."
        if self.classifier and min(references, self.trial.samples) < 2:
            yield "FID needs at least 2 samples and 2 references."


def _part(
    tables: Iterable[pd.DataFrame], notes: list[str], pictured: Comparison | None = None
) -> dict[str, Any]:
    """In the plain types that a checkpoint can hold."""
    parts = {name: part for name, part in vars(pictured).items() if name != "notes"} if pictured else {}
    plain = {name: part.to_dict("array") for name, part in parts.items()}
    return {"rows": pd.concat(tables).to_dict("list"), "notes": notes, "pictured": plain}


def _from_plain(parts: dict[str, Any]) -> Comparison:
    return Comparison(notes=(), **{name: xr.Dataset.from_dict(part) for name, part in parts.items()})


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


def _sample_sequences(
    generator: Generator, name: str, trial: Trial, task: Task, context: xr.DataArray, count: int, seed: int
) -> xr.DataArray:
    """Sequences, folded along `sample`.

    Dated ones go on from each of the context's runs in turn, so that they cover its seasons. Their first
    steps, which resemble the context, are left out.
    """
    length, parts = trial.length or 1, []
    starts = [context[run] for run in Cadence.of(context).runs] if has_dates(context) else [None]
    skipped = length // 2 * has_dates(context)
    for at, start in enumerate(starts):
        if n := len(range(at, count // length, len(starts))):
            drawn: Any = generator.sample(
                context,
                n=n,
                seed=seed + at,
                length=skipped + length,
                start=start,
                sampler=trial.sampler,
                steps=trial.steps,
            )
            parts.append(
                as_fields(drawn.isel(time=slice(skipped, None))).drop_vars("trajectory", errors="ignore")
            )
    fields = xr.concat(parts, "sample", coords="minimal", compat="override")
    if not np.isfinite(fields.values[:, np.isfinite(context.values).all(axis=0)]).all():
        raise FieldgenError(
            f"The {name} sequences for task {task.name} are not finite. Sample with more steps."
        )
    return fields.assign_coords(trajectory=("sample", np.arange(count) // length))


def _channel_names(fields: xr.DataArray) -> list[str]:
    return [str(label) for label in fields["channel"].values] if "channel" in fields.dims else [""]
