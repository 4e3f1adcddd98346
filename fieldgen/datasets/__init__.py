"""Task families, and the readers and builders that make them."""

from typing import TYPE_CHECKING

from fieldgen.core.lazy import on_first_use
from fieldgen.datasets.store.family import Family, Task, open_family, open_task
from fieldgen.io.opening import open_fields

if TYPE_CHECKING:
    from fieldgen.datasets.episodes.dataset import Episode, Episodes
    from fieldgen.datasets.sources.era5 import build_era5
    from fieldgen.datasets.sources.files import build_files
    from fieldgen.datasets.sources.images import build_food101, build_quickdraw
    from fieldgen.datasets.sources.mixture import build_mixture
    from fieldgen.datasets.sources.simulated import SYSTEMS, System, build_navier_stokes, build_simulated

__all__ = [
    "SYSTEMS",
    "Episode",
    "Episodes",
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
__getattr__ = on_first_use(
    __name__,
    {
        ".episodes.dataset": ["Episode", "Episodes"],
        ".sources.era5": ["build_era5"],
        ".sources.files": ["build_files"],
        ".sources.images": ["build_food101", "build_quickdraw"],
        ".sources.mixture": ["build_mixture"],
        ".sources.simulated": ["SYSTEMS", "System", "build_navier_stokes", "build_simulated"],
    },
)
