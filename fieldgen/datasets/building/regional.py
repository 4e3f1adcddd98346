"""Build a family of regions from lazy fields, wherever they come from.

plan = plan_regions(fields, specification)      # reads one chunk, to find masked regions
build_regions(plan, path, source=...)           # reads each of the others once
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike
from fieldgen._progress import progress_bar
from fieldgen.datasets.building._regions import Region, RegionalSpecification, assign_splits, find_regions
from fieldgen.datasets.building._staging import Stage, first_chunks
from fieldgen.datasets.building.blocks import Blocks, in_season, split_in_time
from fieldgen.datasets.reading.credit import attribution
from fieldgen.datasets.reading.grid import Box
from fieldgen.datasets.store.family import Family, open_family
from fieldgen.datasets.store.masks import has_data, warn_of_moving_mask
from fieldgen.datasets.store.writer import FamilyWriter, write_family


@dataclass(frozen=True)
class PlannedTask:
    """A region, by its place in the plan, and the samples that it takes."""

    name: str
    split: str
    region: int
    samples: np.ndarray
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """What a build will write.

    `masked` lists the regions left out for having too few valid cells, and `probed` holds the chunks
    that were read to find them.
    """

    fields: xr.DataArray
    specification: RegionalSpecification
    blocks: Blocks
    regions: list[Region]
    tasks: list[PlannedTask]
    masked: list[str]
    probed: Mapping[int, np.ndarray]

    @property
    def wanted(self) -> np.ndarray:
        """Which samples some task takes."""
        return np.logical_or.reduce([task.samples for task in self.tasks if task.region == 0])

    @property
    def nbytes(self) -> int:
        """The size of the store before compression."""
        cells = sum(task.samples.sum() * np.prod(self.regions[task.region].shape) for task in self.tasks)
        return 4 * self.fields.sizes.get("channel", 1) * int(cells)


def plan_regions(fields: xr.DataArray, specification: RegionalSpecification, *, probe: bool = True) -> Plan:
    """Choose the tasks, their splits and their blocks. `fields` are as `open_fields` returns them.

    Without `probe` no value is read, and no region counts as masked.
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
    tasks = [
        PlannedTask(
            f"{region.name}_{season}" if season else region.name,
            splits[region.name],
            index,
            samples,
            {
                "region": region.name,
                **({"season": season} if season else {}),
                **({} if region.longitude is None else Box.around(region.grid(fields))._asdict()),
                **({"valid_fraction": fractions[region.name]} if probe else {}),
            },
        )
        for index, region in enumerate(regions)
        for season, samples in periods.items()
    ]
    return Plan(fields, specification, blocks, regions, tasks, masked, probed)


def _is_usable(is_reference: np.ndarray) -> bool:
    return bool(is_reference.any() and np.count_nonzero(~is_reference) >= 2)


def _periods(
    fields: xr.DataArray, blocks: Blocks, specification: RegionalSpecification
) -> dict[str, np.ndarray]:
    """The samples of each season, or of the season "", which is the whole period."""
    periods = {season: blocks.kept & in_season(fields, season) for season in specification.seasons}
    for season, samples in periods.items():
        if not _is_usable(blocks.is_reference[samples]):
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
    shown = ", ".join(f"{name} ({fractions[name]:.0%})" for name in masked[:12])
    more = f" and {len(masked) - 12} more" if len(masked) > 12 else ""
    message = f"Under {specification.min_valid:.0%} of the cells have data in {shown}{more}."
    named = {name for names in specification.splits.values() for name in names}
    if len(masked) == len(fractions) or named & set(masked):
        raise FieldgenError(f"{message} Choose other regions, or lower min_valid in a --spec file.")
    warnings.warn(f"{message} These regions are left out.", stacklevel=3)


def build_regions(
    plan: Plan,
    path: PathLike,
    *,
    source: Mapping[str, Any],
    read_bytes: int = 0,
    symmetries: Sequence[str] = (),
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> None:
    """Write a plan, or resume it. `source` is JSON data that changes whenever the fields' values do.

    `read_bytes` is the memory that it takes to read one chunk, if that is more than the chunk.
    """
    specification = plan.specification
    credit = attribution(plan.fields.attrs, {"attribution": specification.credit})
    with write_family(
        path,
        tasks=[task.name for task in plan.tasks],
        specification={
            **specification.model_dump(mode="json"),
            "source": source,
            "chunks": [len(plan.fields.data.chunks[0]), max(plan.fields.data.chunks[0])],
        },
        periodic=False,
        symmetries=symmetries,
        attrs={
            **(attrs or {}),
            "kind": "regions",
            "separation": plan.blocks.description,
            "masked_regions": plan.masked,
            **({"credit": credit["attribution"]} if credit else {}),
        },
        overwrite=overwrite,
    ) as writer:
        stage = Stage(writer.scratch, plan.fields.assign_attrs(credit), plan.wanted, plan.regions)
        if not all(writer.has(task.name) for task in plan.tasks):
            with progress_bar("Reading", len(stage.chunks), progress) as advance:
                stage.fill(plan.probed, read_bytes, advance)
        with progress_bar("Writing", len(plan.tasks), progress) as advance:
            for task in plan.tasks:
                if not writer.has(task.name):
                    _write_task(writer, stage, plan.blocks, task)
                advance()
        if not any(writer.has(task.name) for task in plan.tasks):
            raise FieldgenError("No region has data for both a pool and a reference. Check the files.")
    _report_empty(open_family(path), plan)


def _write_task(writer: FamilyWriter, stage: Stage, blocks: Blocks, task: PlannedTask) -> None:
    region = stage.regions[task.region]
    valid = stage.valid_cells(task.region)
    chosen = task.samples[stage.wanted] & (valid > 0)
    samples = np.flatnonzero(stage.wanted)[chosen]
    if not _is_usable(blocks.is_reference[samples]):
        return
    # Only the labels are wanted here, and indexing the source's own graph would cost time and memory.
    labels = stage.fields.copy(deep=False, data=dask.array.empty(stage.fields.shape, chunks=-1))
    fields = region.grid(labels).isel(sample=samples).copy(data=stage.values(task.region, chosen))
    fields = fields.assign_coords(
        is_reference=("sample", blocks.is_reference[samples]), block=("sample", blocks.block[samples])
    )
    parameters = {
        **task.parameters,
        "valid_fraction": float(valid[chosen].mean() / np.prod(region.shape)),
        "empty_fields": int(task.samples.sum() - len(samples)),
    }
    if np.ptp(valid[chosen]):
        warn_of_moving_mask()
    writer.write(task.name, task.split, fields, parameters)


def _report_empty(family: Family, plan: Plan) -> None:
    counts = [task.parameters["empty_fields"] for task in family.tasks if task.parameters["empty_fields"]]
    if counts:
        warnings.warn(
            f"Fields with no data were dropped: up to {max(counts)} in each of {len(counts)} tasks.",
            stacklevel=3,
        )
    lost = [task.name for task in plan.tasks if task.name not in family]
    if lost:
        warnings.warn(f"Left out, with no data for a pool or a reference: {', '.join(lost)}.", stacklevel=3)
