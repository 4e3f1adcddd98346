"""Plan a family of regions from lazy fields, wherever they come from.

Planning reads one chunk, to find masked regions, and writing reads each of the others once.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.datasets.blocks import Blocks, in_season
from fieldgen.datasets.sources.files._regions import Region, assign_splits, find_regions
from fieldgen.datasets.sources.files._staging import Stage, first_chunks
from fieldgen.datasets.sources.files.plan import FilesPlan, PlannedTask
from fieldgen.datasets.sources.files.specification import RegionalSpecification
from fieldgen.datasets.store.masks import has_data, warn_of_moving_mask
from fieldgen.datasets.store.task import Task
from fieldgen.datasets.writing import Tasks, Unwritten
from fieldgen.io.credit import attribution
from fieldgen.io.grid import Box

# Of the progress bar.
_READING_SHARE = 0.75


@dataclass(frozen=True, kw_only=True)
class RegionalPlan(FilesPlan):
    """A task for each region and season."""

    wanted: np.ndarray
    """Which samples some task takes."""


@dataclass(frozen=True)
class _Cutter:
    """Reads each chunk of the source once, keeps every region's part of it, and makes tasks of those."""

    tasks: Sequence[PlannedTask]
    fields: xr.DataArray
    blocks: Blocks
    regions: Sequence[Region]
    periods: Mapping[str, np.ndarray]
    """The samples of each season, or of the season "", which is the whole period."""
    wanted: np.ndarray
    probed: Mapping[int, np.ndarray]
    """The chunks that were read to find masked regions."""
    read_bytes: int

    def make(self, unwritten: Unwritten) -> Tasks:
        stage = Stage(unwritten.scratch, self.fields, self.wanted, self.regions)
        per_chunk = _READING_SHARE * len(unwritten.names) / len(stage.chunks)
        stage.fill(self.probed, self.read_bytes, lambda done: unwritten.advance(done * per_chunk, "reading"))
        places = {region.name: index for index, region in enumerate(self.regions)}
        planned, dropped, left_out = {task.name: task for task in self.tasks}, [], []
        for name in unwritten.names:
            if task := self._read(stage, places, planned[name]):
                dropped.append(task.parameters["empty_fields"])
                yield task
            else:
                left_out.append(name)
            unwritten.advance(1 - _READING_SHARE, name)
        if count := np.count_nonzero(dropped):
            message = f"Fields with no data were dropped: up to {max(dropped)} in each of {count} tasks."
            warnings.warn(message, stacklevel=4)
        if left_out:
            message = f"Left out, with no data for a pool or a reference: {abridged(left_out)}."
            warnings.warn(message, stacklevel=4)

    def _read(self, stage: Stage, places: Mapping[str, int], task: PlannedTask) -> Task | None:
        place, period = places[task.parameters["region"]], self.periods[task.parameters.get("season", "")]
        region, valid = self.regions[place], stage.valid_cells(place)
        chosen = period[self.wanted] & (valid > 0)
        samples = np.flatnonzero(self.wanted)[chosen]
        if not _has_pool_and_reference(self.blocks.is_reference[samples]):
            return None
        if np.ptp(valid[chosen]):
            warn_of_moving_mask()
        # Only the labels are wanted here, and indexing the source's own graph would cost time and memory.
        labels = self.fields.copy(deep=False, data=dask.array.empty(self.fields.shape, chunks=-1))
        fields = region.grid(labels).isel(sample=samples).copy(data=stage.values(place, chosen))
        found = {
            "valid_fraction": float(valid[chosen].mean() / np.prod(region.shape)),
            "empty_fields": int(period.sum() - len(samples)),
        }
        return Task(task.name, task.split, task.parameters | found, fields)


def plan_regions(
    fields: xr.DataArray, specification: RegionalSpecification, *, probe: bool = True, read_bytes: int = 0
) -> RegionalPlan:
    """Choose the tasks, their splits and their blocks. `fields` are as `open_fields` returns them.

    Without `probe` no value is read, and no region counts as masked. `read_bytes` is the memory that it
    takes to read one chunk, if that is more than the chunk.
    """
    fields = fields.chunk(dict.fromkeys(fields.dims[1:], -1))
    candidates = find_regions(fields, specification)
    blocks = specification.blocks(fields)
    periods = _periods(fields, blocks, specification)
    wanted = np.logical_or.reduce(list(periods.values()))
    probed = first_chunks(fields, wanted) if probe else {}
    valid = _valid_cells(probed[max(probed)]) if probe else np.ones(fields.shape[-2:])
    fractions = {region.name: float(region.values(valid).mean()) for region in candidates}
    regions = [region for region in candidates if fractions[region.name] >= specification.min_valid]
    masked = [name for name, fraction in fractions.items() if fraction < specification.min_valid]
    _report_masked(masked, fractions, specification)
    splits = assign_splits(regions, specification.splits)
    held_out = {season: blocks.is_reference[samples] for season, samples in periods.items()}
    tasks = [
        PlannedTask(
            f"{region.name}_{season}" if season else region.name,
            splits[region.name],
            {
                "region": region.name,
                **({"season": season} if season else {}),
                **({} if region.longitude is None else Box.around(region.grid(fields))._asdict()),
                **({"valid_fraction": fractions[region.name]} if probe else {}),
            },
            (fields.sizes.get("channel", 1), *region.shape),
            held_out[season],
        )
        for region in regions
        for season in periods
    ]
    chunks = fields.data.chunks[0]
    settings = {**specification.model_dump(mode="json"), "chunks": [len(chunks), max(chunks)]}
    credit = attribution(fields.attrs, {"attribution": specification.credit})
    attrs: dict[str, Any] = {"kind": "regions", "separation": blocks.description, "masked_regions": masked}
    attrs |= {"credit": credit["attribution"]} if credit else {}
    attrs |= {"snapshots": specification.snapshots} if specification.snapshots else {}
    fields = blocks.label(fields).assign_attrs(credit)
    make = _Cutter(tasks, fields, blocks, regions, periods, wanted, probed, read_bytes).make
    names = [task.name for task in tasks]
    return RegionalPlan(names, make, settings, attrs=attrs, tasks=tasks, fields=fields, wanted=wanted)


def _has_pool_and_reference(is_reference: np.ndarray) -> bool:
    return bool(is_reference.any() and np.count_nonzero(~is_reference) >= 2)


def _periods(
    fields: xr.DataArray, blocks: Blocks, specification: RegionalSpecification
) -> dict[str, np.ndarray]:
    periods = {season: blocks.kept & in_season(fields, season) for season in specification.seasons}
    for season, samples in periods.items():
        if not _has_pool_and_reference(blocks.is_reference[samples]):
            raise FieldgenError(
                f"The season {season} has too few fields ({samples.sum()}) for both a pool and a reference. "
                "Leave it out, or add a longer period."
            )
    return periods or {"": blocks.kept}


def _valid_cells(chunk: np.ndarray) -> np.ndarray:
    """For each cell, the share of the fields with any data that have data there."""
    valid = has_data(chunk)
    return valid[valid.any((1, 2))].mean(0)


def _report_masked(
    masked: list[str], fractions: Mapping[str, float], specification: RegionalSpecification
) -> None:
    if not masked:
        return
    shown = abridged(f"{name} ({fractions[name]:.0%})" for name in masked)
    message = f"Under {specification.min_valid:.0%} of the cells have data in {shown}."
    named = {name for names in specification.splits.values() for name in names}
    if len(masked) == len(fractions) or named & set(masked):
        raise FieldgenError(f"{message} Choose other regions, or lower min_valid in a --spec file.")
    warnings.warn(f"{message} These regions are left out.", stacklevel=3)
