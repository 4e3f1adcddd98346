"""Build a family of regions from ERA5, or say what that would take."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from fieldgen.core.extras import require
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Spec
from fieldgen.core.workers import start_workers
from fieldgen.datasets.blocks import GAP_DAYS
from fieldgen.datasets.sources.era5._local import local_source
from fieldgen.datasets.sources.era5._source import Source
from fieldgen.datasets.sources.era5._specification import Era5Specification
from fieldgen.datasets.sources.era5._stores import store_source
from fieldgen.datasets.sources.files.regional import RegionalPlan, plan_regions
from fieldgen.datasets.writing import write_plan
from fieldgen.fields import has_dates
from fieldgen.io.credit import COPERNICUS, attribution
from fieldgen.io.era5_names import short_name
from fieldgen.io.paths import expand

_DOWNLOAD_THREADS = 8
# The sea, its ice, snow, and the soil below its top layer remember their state for weeks.
_SLOW = re.compile(r"^(sst|siconc|ci|sde?|swvl[2-4]|stl[2-4])$|^(sea_ice|snow_depth)|soil.*_[2-4]$")
_SLOW_GAP_DAYS = 30.0


def build_era5(
    out: PathLike,
    *,
    spec: Spec = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Cut ERA5 into regional tasks, and write them as a family. Repeating a stopped build resumes it.

    Parameters
    ----------
    out
        The Zarr store to write.
    spec
        A TOML file, or a mapping, with the flags of `fieldgen build era5` or the settings in docs/files.md.
    scheduler, workers
        The address of a dask scheduler whose workers share this file system, or else a number of threads.
    overwrite
        Replace `out` if it exists.
    progress
        Show progress bars.
    **settings
        Settings that outrank `spec`, such as `variable="t2m", start=2010, end=2019, tile=16`, or `paths`
        for local files. `test` names the regions to hold out.
    """
    specification = Era5Specification.resolve(spec, settings)
    output = Output(out, "family", overwrite, expand(specification.paths) if specification.paths else ())
    if workers is None and scheduler is None and specification.origin in ("weatherbench2", "arco"):
        workers = _DOWNLOAD_THREADS
    with start_workers(workers, scheduler):
        source = _open(specification, progress)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # They come again from the real plan.
            _plan(source.outline, specification, probe=False)  # Fail now, and not after the queue.
        fields = source.fetch()
        _report_preliminary(fields)
        fields = fields.assign_attrs(attribution({"attribution": COPERNICUS}, fields.attrs))
        plan = _plan(fields, specification, read_bytes=source.read_bytes)
        provenance = {"source": {"era5": specification.origin, **source.provenance}}
        return write_plan(replace(plan, specification={**plan.specification, **provenance}), output, progress)


def plan_era5(spec: Spec, settings: Mapping[str, Any]) -> tuple[Mapping[str, str], RegionalPlan]:
    """What a build would download, and what it would write. No job is sent, and no field downloaded."""
    specification = Era5Specification.resolve(spec, settings)
    source = _open(specification, progress=False)
    plan = _plan(source.outline, specification, probe=specification.origin == "files")
    return source.facts(plan.wanted), plan


def _plan(fields: xr.DataArray, specification: Era5Specification, **options: Any) -> RegionalPlan:
    """The gap follows from the variables, since to measure it would cost a download."""
    if specification.gap_days is None and has_dates(fields):
        names = [str(name) for name in fields.indexes.get("channel", [fields.name])]
        spacing = {"gap_days": GAP_DAYS}
        if any(_SLOW.search(short_name(name)) for name in names):
            spacing = {
                "gap_days": _SLOW_GAP_DAYS,
                "block_days": specification.block_days or 2 * _SLOW_GAP_DAYS,
            }
        specification = specification.model_copy(update=spacing)
    return plan_regions(fields, specification, **options)


def _open(specification: Era5Specification, progress: bool) -> Source:
    if specification.origin == "files":
        return local_source(expand(specification.paths), specification)
    if specification.origin == "cds":
        require("cdsapi")
        require("ecmwf.datastores")
        from fieldgen.datasets.sources.era5._cds import cds_source

        return cds_source(specification, progress)
    return store_source(specification)


def _report_preliminary(fields: xr.DataArray) -> None:
    if "preliminary" in fields.coords and (count := int(fields["preliminary"].sum())):
        warnings.warn(
            f"{count} fields are preliminary (ERA5T), and are marked in the coordinate `preliminary`.",
            stacklevel=3,
        )
