"""Task families, and the readers and builders that make them."""

from fieldgen.datasets.sources.era5 import build_era5
from fieldgen.datasets.sources.files import build_files
from fieldgen.datasets.sources.images import build_food101, build_quickdraw
from fieldgen.datasets.sources.mixture import build_mixture
from fieldgen.datasets.sources.simulated import SYSTEMS, System, build_navier_stokes, build_simulated
from fieldgen.datasets.store.family import Family, Task, open_family, open_task
from fieldgen.io.opening import open_fields

__all__ = [
    "SYSTEMS",
    "Family",
    "System",
    "Task",
    "build_era5",
    "build_files",
    "build_food101",
    "build_mixture",
    "build_navier_stokes",
    "build_quickdraw",
    "build_simulated",
    "open_family",
    "open_fields",
    "open_task",
]
