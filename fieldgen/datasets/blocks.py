"""Separate the pool from the reference in time.

The period is a repeating cycle: a reference block, a gap, some pool blocks, and a gap. So both sets
span the whole period, and every pool field is at least a gap away from every reference field.
Where the blocks are to be trajectories, a gap follows each of them, in the pool too.
"""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets import _decorrelation
from fieldgen.fields import has_dates

_BLOCK_DAYS, GAP_DAYS = 4.0, 2.0
_FEWEST_STEPS_IN_BLOCK = 4
_MOST_POOL_BLOCKS = 4
_UNDATED_BLOCKS = 32
_ENOUGH_REFERENCES, _ENOUGH_REFERENCE_BLOCKS = 256, 8
_MEAN_MONTH_DAYS = 365.25 / 12
_INITIALS = "JFMAMJJASOND"


@dataclass(frozen=True)
class Blocks:
    """For each sample: its block, whether that is a reference block, and whether it is outside the gaps."""

    block: np.ndarray
    is_reference: np.ndarray
    kept: np.ndarray
    description: str
    are_trajectories: bool = False

    def label(self, fields: xr.DataArray) -> xr.DataArray:
        """The fields with `is_reference` and `block`. Trajectories also get `time` and `trajectory`."""
        labels = {"is_reference": self.is_reference, "block": self.block}
        if self.are_trajectories:
            wanted = {"trajectory": self.block, "time": np.arange(len(fields))}
            labels |= {name: values for name, values in wanted.items() if name not in fields.coords}
        return fields.assign_coords({name: ("sample", values) for name, values in labels.items()})


def months_of(season: str) -> list[int]:
    """The months that a run of initials names: DJF is 12, 1, 2."""
    start = (2 * _INITIALS).find(season.upper())
    if start < 0 or not 2 <= len(season) <= 12:
        raise FieldgenError(f"{season!r} is no season. Give the initials of months in a row, such as DJF.")
    return [(start + offset) % 12 + 1 for offset in range(len(season))]


def in_season(fields: xr.DataArray, season: str) -> np.ndarray:
    """Which samples fall in a season."""
    if not has_dates(fields):
        raise FieldgenError("Seasons need dates, and these fields have none. Leave the seasons out.")
    return np.isin(fields["time"].dt.month, months_of(season))


def split_in_time(
    fields: xr.DataArray,
    block_days: float | None,
    gap_days: float | None,
    pool_blocks: int | None,
    snapshots: int | None = None,
) -> Blocks:
    """Blocks of days; or, for fields without dates, whole trajectories or runs of consecutive fields.

    Unless `gap_days` is given, a few fields are read, and the gap is widened to outlast their memory.
    With `snapshots`, a block is a trajectory of that many steps, unless the fields come in trajectories.
    """
    if has_dates(fields):
        position, step = _steps(fields["time"].values)
        length = _count(block_days, step) if block_days else _count(_BLOCK_DAYS, step, _FEWEST_STEPS_IN_BLOCK)
        gap = _count(GAP_DAYS if gap_days is None else gap_days, step)
        if gap_days is None and (slow := _decorrelation.slow_gap(fields, position, gap, step)):
            gap, length = slow, length if block_days else max(length, 2 * slow)
        length = snapshots or length
        description = f"blocks of {length * step:.3g} days, with gaps of {gap * step:.3g} days"
        remedy = "Add a longer period, or lower block_days and gap_days in a --spec file."
    elif block_days is not None or gap_days is not None:
        raise FieldgenError("block_days and gap_days need dates, and these fields have none. Leave them out.")
    else:
        position, length, gap, description = _undated(fields, snapshots)
        remedy = "Add more fields, or another trajectory."
        if len(fields) == 1 and fields.sizes.get("channel", 1) > 1:
            remedy = f"If its {fields.sizes['channel']} channels are fields, pass --axes time,y,x."
    cycle = _parted if snapshots else _cycle
    remedy = "Add more fields, or lower --snapshots." if snapshots else remedy
    for count in [pool_blocks] if pool_blocks else range(_MOST_POOL_BLOCKS, 0, -1):
        blocks = cycle(position, length, gap, count, description)
        references = blocks.block[blocks.is_reference]
        if len(references) >= _ENOUGH_REFERENCES and len(set(references)) >= _ENOUGH_REFERENCE_BLOCKS:
            break
    if np.count_nonzero(blocks.kept & ~blocks.is_reference) < 2:
        raise FieldgenError(
            f"Too few fields ({len(position)}) to give both a pool and a reference in {description}. {remedy}"
        )
    return blocks


def _steps(time: np.ndarray) -> tuple[np.ndarray, float]:
    """Each time as a whole number of the usual step, and that step in days."""
    days = (time - time.min()).astype("timedelta64[s]") / np.timedelta64(1, "D")
    if np.isnan(days).any():
        raise FieldgenError("Some fields have no date. Mend the file's time coordinate.")
    intervals = np.diff(np.unique(days))
    step = float(np.median(intervals)) if len(intervals) else 1.0
    step = _MEAN_MONTH_DAYS if 28 <= step <= 31 else step
    return np.floor(days / step + 0.5).astype(int), step


def _count(days: float, step: float, fewest: int = 0) -> int:
    return max(fewest, math.ceil(days / step * (1 - 1e-9)))


def _undated(fields: xr.DataArray, snapshots: int | None) -> tuple[np.ndarray, int, int, str]:
    count = fields.sizes["sample"]
    for name in ("block", "trajectory", "member", "file"):
        if name in fields.coords and len(np.unique(fields[name])) > 1:
            position = np.unique(fields[name], return_inverse=True)[1]
            if name != "file" or not _decorrelation.runs_on(fields, np.flatnonzero(np.diff(position))):
                return position, 1, 0, f"one block for each {name}"
    length = max(1, count // _UNDATED_BLOCKS)
    gap = max(length // 4, _decorrelation.gap_in_run(fields), int("time" in fields.coords))
    # Gaps take a third of the fields at most, unless that would leave no room for two blocks.
    length = snapshots or max(length, min(2 * gap, (count - gap) // 2))
    return np.arange(count), length, gap, f"blocks of {length} fields, with gaps of {gap}"


def _cycle(position: np.ndarray, length: int, gap: int, pool_blocks: int, description: str) -> Blocks:
    cycle, phase = np.divmod(position, (1 + pool_blocks) * length + 2 * gap)
    is_reference = phase < length
    pool_block = (phase - length - gap) // length
    is_pool = (pool_block >= 0) & (pool_block < pool_blocks)
    block = cycle * (1 + pool_blocks) + np.where(is_pool, 1 + pool_block, 0)
    return Blocks(block, is_reference, is_reference | is_pool, description)


def _parted(position: np.ndarray, length: int, gap: int, pool_blocks: int, description: str) -> Blocks:
    block, phase = np.divmod(position, length + gap)
    kept = phase < length
    return Blocks(block, kept & (block % (1 + pool_blocks) == 0), kept, description, are_trajectories=True)
