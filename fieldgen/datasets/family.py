"""A released import path of `fieldgen.datasets.store.family`."""

from pathlib import Path

import xarray as xr

from fieldgen.datasets.store.family import FORMAT, FORMAT_VERSION, Family, open_family, open_task
from fieldgen.datasets.store.task import MANIFEST, READ_FAULTS, Task

__all__ = [
    "FORMAT",
    "FORMAT_VERSION",
    "MANIFEST",
    "READ_FAULTS",
    "Family",
    "Task",
    "open_family",
    "read_task",
]


def read_task(dataset: xr.Dataset, folder: Path) -> Task:
    """The task at `folder`, which `dataset` was opened from."""
    return open_task(folder)
