"""Task families, and the readers and builders that make them."""

from fieldgen.datasets._files import build_files
from fieldgen.datasets._reading import open_fields
from fieldgen.datasets.era5 import build_era5
from fieldgen.datasets.family import Family, Task, open_family
from fieldgen.datasets.images import build_food101, build_quickdraw
from fieldgen.datasets.navier_stokes import build_navier_stokes

__all__ = [
    "Family",
    "Task",
    "build_era5",
    "build_files",
    "build_food101",
    "build_navier_stokes",
    "build_quickdraw",
    "open_family",
    "open_fields",
]
