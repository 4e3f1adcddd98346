"""What is kept of a task to picture it."""

from collections.abc import Iterator
from dataclasses import dataclass

import xarray as xr

from fieldgen.datasets import Task
from fieldgen.evaluation import Comparison

_PICTURED_FIELDS = 8


@dataclass(frozen=True)
class Exhibit:
    """What is pictured of one channel of a task: a few fields of each kind, and the curves."""

    task: Task
    channel: str
    fields: dict[str, xr.DataArray]
    comparison: Comparison


def channel_names(fields: xr.DataArray) -> list[str]:
    """The name of each channel. A lone one has none."""
    return [str(label) for label in fields["channel"].values] if "channel" in fields.dims else [""]


def exhibits(task: Task, fields: dict[str, xr.DataArray], comparison: Comparison) -> Iterator[Exhibit]:
    """One for each channel, with fields taken at even intervals."""
    spaced = {
        kind: a[:: max(1, len(a) // _PICTURED_FIELDS)][:_PICTURED_FIELDS].copy() for kind, a in fields.items()
    }
    for at, channel in enumerate(channel_names(task.fields)):
        chosen = {kind: array.isel(channel=at, missing_dims="ignore") for kind, array in spaced.items()}
        labels = {"channel": task.fields["channel"].values[at]} if channel else {}
        yield Exhibit(task, channel, chosen, comparison.sel(**labels))
