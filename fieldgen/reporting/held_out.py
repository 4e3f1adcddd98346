"""Test a generator on the user's own record: hold out blocks of time, sample from the rest, and judge."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.datasets import open_fields
from fieldgen.datasets.building.blocks import split_in_time
from fieldgen.fields import grid_kind
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._sets import judge
from fieldgen.sampling import Generator
from fieldgen.sampling.record.dates import Dates, Occasion
from fieldgen.sampling.record.sampler import most_shown
from fieldgen.sampling.record.survey import Survey, batches, spread_out

_FEWEST_FIELDS = 4
_SAMPLES = (32, 256)
_YEAR, _GAP_BETWEEN_YEARS, _FEWEST_YEARS, _FEWEST_YEARS_OF_MONTHS = 365.0, 30.0, 6, 2
_LONGEST_SHORT_BLOCK, _SHORT_BLOCKS = 15.0, 16


class Split(NamedTuple):
    """Two sets of a record's fields that lie apart in time. The reference has each field's `block`."""

    pool: xr.DataArray
    reference: xr.DataArray
    description: str


def split(fields: xr.DataArray) -> Split:
    """Whole years are held out of a long record, and of a short one blocks that fall in every season.

    A family's task has been split already.
    """
    if "is_reference" in fields.coords and 0 < (held := fields["is_reference"].values).sum() < len(fields):
        return Split(fields[~held], fields[held], "its family's pool and reference")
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


def _check_count(count: int, what: str) -> None:
    if count < _FEWEST_FIELDS:
        raise FieldgenError(
            f"A report needs {_FEWEST_FIELDS} {what} to hold out and as many to sample from, apart in time, "
            f"and this context leaves {count}. Give a longer record, or leave --report out."
        )


@dataclass(frozen=True)
class HeldOutTest:
    """The verdict on samples from part of a record, and the notes that a reader needs beside it."""

    judgement: Judgement
    notes: list[str]
    record: xr.DataArray
    """All the fields of the season that was asked for."""
    facts: dict[str, Any]

    @classmethod
    def run(cls, generator: Generator, fields: xr.DataArray, n: int, seed: int, **options: Any) -> Self:
        """The fields have one mask, and `options` are for `Generator.sample`."""
        occasion = Occasion.parse(options.get("season"), options.pop("period", None))
        occasion.check(Dates.of(fields))
        pool, reference, description = split(fields)
        most = most_shown(fields.shape)
        reference = reference.isel(sample=occasion.fields_in_season(reference))
        reference = reference.isel(sample=spread_out(len(reference), most)).compute()
        # With no more fields than the model is shown, the search for copies covers all that it saw.
        pool = pool.isel(sample=spread_out(len(pool), most)).compute()
        alike = pool.isel(sample=occasion.fields_in_season(pool))
        _check_count(min(len(alike), len(reference)), "fields of the season" if occasion.months else "fields")
        with warnings.catch_warnings(record=True) as caught:
            count = int(np.clip(n, *_SAMPLES))
            samples = generator.sample(pool, count, seed, progress=True, **options)
        periodic = bool(samples.attrs["periodic"])
        with progress_bar("Scoring", None):
            judgement = judge(
                samples,
                reference,
                alike,
                seed=seed,
                periodic=periodic,
                vorticity=periodic and options.get("quantity") == "vorticity",
                velocity=options.get("quantity") == "velocity" or None,
                area_weighted=grid_kind(fields) == "globe",
            )
        notes = [
            f"The test cut the record into {description}. It drew {count} samples from {len(pool)} fields, "
            f"and scored them against {len(reference)} others that it held out.",
            *(["The test covers all the record's years, not the period alone."] if occasion.years else []),
            *filter(None, [samples.attrs.get("processing")]),
            *dict.fromkeys(str(each.message) for each in caught),
            *extremes(
                alike, "the test's context", {"its samples": samples, "the held-out fields": reference}
            ),
        ]
        facts = generator.describe() | {name: value for name, value in options.items() if value}
        facts |= {"data credit": fields.attrs["attribution"]} if "attribution" in fields.attrs else {}
        return cls(judgement, notes, fields.isel(sample=occasion.fields_in_season(fields)), facts)

    def save(self, out: Path, samples: Path | None, inputs: Iterable[Path | None], overwrite: bool) -> None:
        """Write the report, with the extremes of a file of `samples` drawn from the whole record."""
        notes = list(self.notes)
        if samples:
            is_bare = samples.suffix.lower() == ".npy"
            drawn = open_fields(samples, axes=list(map(str, self.record.dims)) if is_bare else None)
            notes += extremes(
                self.record, "the record", {f"the {len(drawn)} fields in {samples.name}": drawn}
            )
        replace(self.judgement, notes=[*notes, *self.judgement.notes]).save(
            out, inputs=inputs, overwrite=overwrite
        )


def extremes(record: xr.DataArray, called: str, sets: dict[str, xr.DataArray]) -> Iterator[str]:
    """For each channel and side, a sentence on how often and how far each named set goes beyond a record."""
    survey = Survey(record)
    names = record["channel"].values if "channel" in record.dims else [str(record.name or "the field")]
    units = record["units"].values if "units" in record.coords else record.attrs.get("units", "")
    for side, sign, ends in (("greatest", 1, survey.high), ("least", -1, survey.low)):
        found = {name: _Beyond.measure(fields, sign, ends) for name, fields in sets.items()}
        for channel, (name, unit, _) in enumerate(np.broadcast(names, units, range(len(ends)))):
            end, unit = sign * np.nanmax(sign * ends[channel]), f" {unit}".rstrip()
            parts = [f"Of {name}, {each.describe(channel, unit)}." for name, each in found.items()]
            yield " ".join([f"The {side} value of {name} in {called} is {end:.6g}{unit}.", *parts])


class _Beyond(NamedTuple):
    """For each channel: the share of fields that pass the record, the most by which one does, and the share
    of values that pass the record of their own cell."""

    fields: np.ndarray
    excess: np.ndarray
    values: np.ndarray

    @classmethod
    def measure(cls, fields: xr.DataArray, sign: int, ends: np.ndarray) -> Self:
        peaks, local = [], np.zeros(len(ends))
        for _, values in batches(fields, "", progress=False):
            peaks.append(np.nanmax(sign * values, (2, 3)))
            local += (sign * values > sign * ends).sum((0, 2, 3))
        excess = np.concatenate(peaks) - np.nanmax(sign * ends, (1, 2))
        return cls((excess > 0).mean(0), excess.max(0), local / len(fields) / np.isfinite(ends).sum((1, 2)))

    def describe(self, channel: int, unit: str) -> str:
        share, excess, local = (part[channel] for part in self)
        most = float(f"{excess:.3g}")
        whole = f"{100 * share:.3g}% pass it, by at most {most:g}{unit}" if share else "none passes it"
        return f"{whole}, and {100 * local:.2g}% of the values pass their own cell's record"
