"""Plan a family of regions from lazy fields, wherever they come from.

Planning reads one chunk, to find masked regions, and writing reads each of the others once.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.core.text import abridged
from fieldgen.datasets.building._regions import Region, assign_splits, find_regions
from fieldgen.datasets.building._staging import Stage, first_chunks
from fieldgen.datasets.building.blocks import Blocks, in_season, split_in_time
from fieldgen.datasets.building.plan import Plan, PlannedTask, Reader
from fieldgen.datasets.building.specification import RegionalSpecification
from fieldgen.datasets.store.masks import has_data, warn_of_moving_mask
from fieldgen.io.credit import attribution
from fieldgen.io.grid import Box


@dataclass(frozen=True)
class RegionalPlan(Plan):
    """A task for each region and season."""

    blocks: Blocks
    regions: Sequence[Region]
    periods: Mapping[str, np.ndarray]
    """The samples of each season, or of the season "", which is the whole period."""
    probed: Mapping[int, np.ndarray]
    """The chunks that were read to find masked regions."""
    read_bytes: int

    @cached_property
    def wanted(self) -> np.ndarray:
        """Which samples some task takes."""
        return np.logical_or.reduce(list(self.periods.values()))

    def reader(self, scratch: Path, progress: bool) -> Reader:
        """Read each chunk of the source once, and keep every region's part of it."""
        stage = Stage(scratch, self.fields, self.wanted, self.regions)
        with progress_bar("Reading", len(stage.chunks), progress) as advance:
            stage.fill(self.probed, self.read_bytes, advance)
        return partial(self._read, stage, {region.name: index for index, region in enumerate(self.regions)})

    def _read(
        self, stage: Stage, places: Mapping[str, int], task: PlannedTask
    ) -> tuple[xr.DataArray, dict[str, Any]] | None:
        place, period = places[task.parameters["region"]], self.periods[task.parameters.get("season", "")]
        region, valid = self.regions[place], stage.valid_cells(place)
        chosen = period[self.wanted] & (valid > 0)
        samples = np.flatnonzero(self.wanted)[chosen]
        is_reference, block = self.blocks.is_reference[samples], self.blocks.block[samples]
        if not _has_pool_and_reference(is_reference):
            return None
        if np.ptp(valid[chosen]):
            warn_of_moving_mask()
        # Only the labels are wanted here, and indexing the source's own graph would cost time and memory.
        labels = self.fields.copy(deep=False, data=dask.array.empty(self.fields.shape, chunks=-1))
        fields = region.grid(labels).isel(sample=samples).copy(data=stage.values(place, chosen))
        return fields.assign_coords(is_reference=("sample", is_reference), block=("sample", block)), {
            **task.parameters,
            "valid_fraction": float(valid[chosen].mean() / np.prod(region.shape)),
            "empty_fields": int(period.sum() - len(samples)),
        }


def plan_regions(
    fields: xr.DataArray, specification: RegionalSpecification, *, probe: bool = True, read_bytes: int = 0
) -> RegionalPlan:
    """Choose the tasks, their splits and their blocks. `fields` are as `open_fields` returns them.

    Without `probe` no value is read, and no region counts as masked. `read_bytes` is the memory that it
    takes to read one chunk, if that is more than the chunk.
    """
    fields = fields.chunk(dict.fromkeys(fields.dims[1:], -1))
    candidates = find_regions(fields, specification)
    blocks = split_in_time(
        fields, specification.block_days, specification.gap_days, specification.pool_blocks
    )
    periods = _periods(fields, blocks, specification)
    probed = first_chunks(fields, np.logical_or.reduce(list(periods.values()))) if probe else {}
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
    attrs = {"kind": "regions", "separation": blocks.description, "masked_regions": masked}
    attrs |= {"credit": credit["attribution"]} if credit else {}
    fields = fields.assign_attrs(credit)
    return RegionalPlan(tasks, fields, False, settings, attrs, blocks, regions, periods, probed, read_bytes)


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
