"""Test a fit on the user's own record: hold out blocks of time, sample from the rest, and judge."""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.datasets import open_fields
from fieldgen.datasets.blocks import split_in_time
from fieldgen.evaluation import compare
from fieldgen.evaluation.sets.sequences import usual_length, windows
from fieldgen.fields import OwnAxes, as_fields, has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.fields.subsets import spread_in_time, spread_out
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._records import broken_records
from fieldgen.reporting._sequences import forecast_rows, held_out_sequences
from fieldgen.reporting._sets import judge
from fieldgen.reporting._table import as_one_set, rows_of
from fieldgen.reporting.amounts import amounts
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.record.dates import Dates, Occasion, Period

_FEWEST_FIELDS = 4
_SCORED = (64, 512)  # of the held-out fields, where there are as many
_SAMPLES = (32, 256)
_SEQUENCES, _FIELDS_IN_SEQUENCES = (4, 8), 1024  # At least 4, and up to 8 or as many as have so many fields.
_YEAR, _GAP_BETWEEN_YEARS, _FEWEST_YEARS, _FEWEST_YEARS_OF_MONTHS = 365.0, 30.0, 6, 2
_LONGEST_SHORT_BLOCK, _SHORT_BLOCKS = 15.0, 16
_FROM_NOTHING = "the network fitted from nothing"
_TRIAL_STEPS, _CLEAR_GAIN = 40, 0.03
"""On validation kinds whose loss fell by so much, 200 steps lowered the texture error by a sixth or more."""


class Split(NamedTuple):
    """Two sets of a record's fields that lie apart in time. The reference has each field's `block`."""

    pool: xr.DataArray
    reference: xr.DataArray
    description: str


def split(fields: xr.DataArray) -> Split:
    """Whole years are held out of a long record, and of a short one blocks that fall in every season."""
    block = gap = None
    if (dates := Dates.of(fields)) is not None:
        times = fields["time"].values
        days = float(np.timedelta64(times.max() - times.min()) / np.timedelta64(1, "D"))
        block = min(days / _SHORT_BLOCKS, _LONGEST_SHORT_BLOCK)
        gap = block / 3
        if days >= _YEAR * (_FEWEST_YEARS_OF_MONTHS if dates.monthly else _FEWEST_YEARS):
            block, gap = _YEAR, _GAP_BETWEEN_YEARS
    if not block:
        fields, block, gap = fields.drop_vars("time", errors="ignore"), None, None
    _check_count(len(fields) // 2, "fields")
    try:
        blocks = split_in_time(fields, block, gap, None)
    except FieldgenError:
        raise FieldgenError(
            f"The context's {len(fields)} fields fall into too few stretches of time to hold some out. Give "
            "a longer record, or leave --report out."
        ) from None
    reference = fields.assign_coords(block=("sample", blocks.block)).isel(sample=blocks.is_reference)
    return Split(fields.isel(sample=blocks.kept & ~blocks.is_reference), reference, blocks.description)


def _parted(fit: FittedContext, whole: xr.DataArray, occasion: Occasion, length: int | None) -> Split:
    """The pool to fit, and as many held-out fields or sequences as are worth scoring, in memory."""
    pool, most = fit.fields, int(np.clip(fit.most, *_SCORED))
    if "is_reference" in whole.coords and 0 < (held := whole["is_reference"].values).sum() < len(whole):
        reference, description = whole[held], "its family's pool and reference"
        if length:
            runs = Cadence.of(reference).runs
            places = windows(runs, usual_length(runs))
    elif length:
        places, kept = held_out_sequences(pool, length, occasion)
        pool, reference, description = pool[kept], pool, f"stretches of {places.shape[1]} steps"
    else:
        pool, reference, description = split(pool)
    if length:
        places = places[spread_out(len(places), max(_SEQUENCES[1], _FIELDS_IN_SEQUENCES // places.shape[1]))]
        numbers = ("sample", np.repeat(np.arange(len(places)), places.shape[1]))
        reference = reference[places.ravel()].assign_coords(trajectory=numbers)
        return Split(pool, _in_blocks(reference.compute()), description)
    reference = reference[occasion.fields_in_season(reference)]
    fewest = min(occasion.fields_in_season(pool).sum(), len(reference))
    _check_count(fewest, "fields of the season" if occasion.months else "fields")
    return Split(pool, reference[spread_in_time(reference, most)].compute(), description)


def _in_blocks(sequences: xr.DataArray) -> xr.DataArray:
    """Sequences, with a `block` for each. Weather forgets, so long dated ones have several."""
    blocks = sequences["trajectory"].values
    if has_dates(sequences):
        times = sequences["time"].values.reshape(blocks.max() + 1, -1)
        days = np.asarray(times - times[:, :1], "m8[D]").astype(int)
        blocks = blocks * (days.max() + 1) + (days // _LONGEST_SHORT_BLOCK).astype(int).ravel()
    return sequences.assign_coords(block=("sample", blocks))


def _in_months_of(reference: xr.DataArray, pool: xr.DataArray) -> xr.DataArray:
    """The pool's fields in the reference's months, unless that leaves too few."""
    if not has_dates(pool):
        return pool
    is_alike = np.isin(pool["time.month"], reference["time.month"])
    return pool[is_alike] if 2 * is_alike.sum() >= len(reference) else pool


def _check_count(count: int, what: str) -> None:
    if count < _FEWEST_FIELDS:
        raise FieldgenError(
            f"A report needs {_FEWEST_FIELDS} {what} to hold out and as many to sample from, apart in time, "
            f"and this context leaves {count}. Give a longer record, or leave --report out."
        )


@dataclass(frozen=True)
class HeldOutTest:
    """The verdict on samples from part of a record. `record` has all its fields of the season asked for."""

    found: Judgement
    fit: FittedContext
    record: xr.DataArray
    occasion: Occasion
    length: int | None = None
    """That of the sequences which were asked for."""
    forecasts: pd.DataFrame | None = None

    @classmethod
    def run(
        cls,
        fit: FittedContext,
        whole: xr.DataArray,
        n: int,
        seed: int,
        *,
        season: str | None = None,
        period: Period | None = None,
        length: int | None = None,
        from_nothing: int = 0,
    ) -> Self:
        """Test the fit with every choice that it made, but with its numbers from the pool alone.

        `whole` is what the context was taken from. A family's task has references, which test the fit itself.
        With a `length`, whole sequences are held out and drawn, and some forecasts too.
        A rival is fitted to the pool `from_nothing` for so many steps, which is what training must beat.
        """
        occasion = Occasion.parse(season, period)
        occasion.check(Dates.of(fit.fields))
        pool, reference, description = _parted(fit, whole, occasion, length)
        tested, count = fit if pool is fit.fields else fit.refitted(pool), int(np.clip(n, *_SAMPLES))
        years = (int(pool["time.year"].min()), int(pool["time.year"].max())) if occasion.years else None
        grid, quantity, forecasts = fit.description.grid, fit.options.quantity, None
        steps = length and usual_length(Cadence.of(reference).runs)
        rivals = {}
        if from_nothing:
            rivals[_FROM_NOTHING] = tested.with_options(tune=from_nothing, from_nothing=True)

        def draw(one: FittedContext) -> xr.DataArray:
            drawn = as_fields(one.sample(count, seed, season=season, period=years, length=steps))
            return _in_blocks(drawn) if steps else drawn

        with warnings.catch_warnings(record=True) as caught:
            if steps:
                count = int(np.clip(n, _SEQUENCES[0], max(_SEQUENCES[1], _FIELDS_IN_SEQUENCES // steps)))
                shown = _in_months_of(reference, pool).compute()  # The baseline needs consecutive fields.
                forecasts = forecast_rows({"generated": tested.sample}, reference, shown, grid.periodic, seed)
            else:
                shown = pool[tested.shown(season)]  # So the search for copies covers all that the model saw.
                shown = shown[occasion.fields_in_season(shown)].compute()
            samples = draw(tested)
        with warnings.catch_warnings(action="ignore"):
            theirs = {name: draw(one) for name, one in rivals.items()}
        drawn = f"{count} sequences of {steps} steps" if steps else f"{count} samples"
        with progress_bar("Scoring", None):
            found = judge(
                {"generated": samples, **theirs},
                reference,
                shown,
                seed=seed,
                periodic=grid.periodic,
                vorticity=grid.periodic and quantity == "vorticity",
                velocity=quantity == "velocity" or None,
                area_weighted=grid.is_globe,
            )
        notes = [
            f"The test cut the record into {description}. It drew {drawn} from {len(pool)} fields, "
            f"and scored them against {len(reference)} others that it held out.",
            *(["The test covers all the record's years, not the period alone."] if occasion.years else []),
            *filter(None, [samples.attrs.get("processing")]),
            *dict.fromkeys(str(each.message) for each in caught),
            *found.notes,
            *broken_records(
                shown, "the test's context", {"its samples": samples, "the held-out fields": reference}
            ),
        ]
        settings = {
            **asdict(fit.options),
            "season": season,
            "data credit": fit.fields.attrs.get("attribution"),
        }
        facts = {"model": fit.run["model"], **{name: value for name, value in settings.items() if value}}
        record = fit.fields[occasion.fields_in_season(fit.fields)]
        found = replace(found, notes=notes, facts={**facts, **found.facts}, advice=_on_tuning(found, tested))
        return cls(found, fit, record, occasion, length, forecasts)

    def judgement(self, ensemble: Path | None = None) -> Judgement:
        """The verdict, which also covers the extremes of any `ensemble` that the whole fit has written."""
        rows = pd.concat([rows_of(self.found.comparison), self.forecasts], ignore_index=True)
        if ensemble is None:
            return replace(self.found, table=as_one_set(rows))
        drawn = _read(ensemble, self.record, self.fit.description.file_axes, bool(self.length))
        grid = self.fit.description.grid
        options = {"periodic": grid.periodic, "area_weighted": grid.is_globe}
        comparison = compare(drawn, self.record, scores=["tail_error"], resamples=0, **options)  # type: ignore[arg-type]
        extremes = amounts(comparison, about_own_mean=bool(self.occasion.years)).dropna(subset="overshoot")
        passed = (rows["overshoot"] <= 0) & rows["channel"].isin(extremes["channel"])
        name = f"the {len(drawn)} fields in {ensemble.name}"
        notes = [
            f"The extremes are those of {name}, beside the whole record, unless the test's own go too far.",
            *self.found.notes,
            *broken_records(self.record, "the record", {name: drawn}),
        ]
        return replace(self.found, table=as_one_set(pd.concat([rows[~passed], extremes])), notes=notes)


def _on_tuning(found: Judgement, fit: FittedContext) -> str:
    """Where the samples lack the true structure, a short trial shows whether tuning would help."""
    checks = (check for each in found.checks.values() for check in each)
    lacks = any(one.claim == "Matches the structure" and one.answer in ("No", "Partly") for one in checks)
    if not lacks or fit.options.tune or not fit.model.serves_any_layout:
        return ""
    if (gain := fit.tuning_gain(_TRIAL_STEPS)) < _CLEAR_GAIN:
        return ""
    return (
        f"Tuning would help: {_TRIAL_STEPS} steps lowered the model's error on fields that they did not use "
        f"by {gain:.0%}. Try --tune 300."
    )


def _read(path: Path, like: xr.DataArray, axes: OwnAxes, are_sequences: bool) -> xr.DataArray:
    """Written samples, lazily, with the labels of the record."""
    if path.suffix.lower() == ".npy":
        stored = np.load(path, mmap_mode="r")
        stored = stored.reshape(-1, *stored.shape[2:]) if are_sequences else stored
        lazy = dask.array.from_array(stored, ("auto", *stored.shape[1:]), name=False)
        values = lazy.map_blocks(axes.orient, chunks=(lazy.chunks[0], *like.shape[1:]), dtype=stored.dtype)
    else:
        values = open_fields(path).chunk({"sample": "auto"}).data.reshape(-1, *like.shape[1:])
    coords = {name: each.variable for name, each in like.coords.items() if "sample" not in each.dims}
    return xr.DataArray(values, coords, like.dims, like.name, like.attrs)
