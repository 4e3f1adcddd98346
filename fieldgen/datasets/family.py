"""A released import path of `fieldgen.datasets.store.family`."""

from fieldgen.datasets.store.family import (
    FORMAT,
    FORMAT_VERSION,
    MANIFEST,
    READ_FAULTS,
    Family,
    Task,
    open_family,
    read_task,
)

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
