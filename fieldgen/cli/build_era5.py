"""`fieldgen build era5`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fieldgen import FieldgenError
from fieldgen.cli._flags import Overwrite, Scheduler, Spec


def era5(
    *paths: str,
    out: Path | None = None,
    source: Literal["weatherbench2", "arco", "cds", "files"] | None = None,
    variable: list[str] | None = None,
    level: list[float] | None = None,
    start: str | None = None,
    end: str | None = None,
    step_hours: int | None = None,
    season: list[str] | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    region: list[str] | None = None,
    tile: int | None = None,
    test: list[str] | None = None,
    resolution: float | None = None,
    url: str | None = None,
    land: bool = False,
    monthly: bool = False,
    cache: Path | None = None,
    spec: Spec = None,
    scheduler: Scheduler = None,
    workers: int | None = None,
    dry_run: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """Download ERA5, or read it from files, and cut it into regions, with one task for each.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    paths
        Files, folders or globs to read, in place of a download.
    out
        The Zarr store to write.
    source
        By default weatherbench2, which like arco needs no account. cds is the Climate Data Store.
    variable
        Such as t2m or 2m_temperature. Repeat it for several channels.
    level
        A pressure level in hPa. Repeat it for several channels.
    start
        The first year, month or day: 2010, 2010-06 or 2010-06-21.
    end
        The last year, month or day, included.
    step_hours
        Hours between fields. By default 6 for a download, and every field of local files.
    season
        Initials of months, such as DJF. Each region gives one task a season. Repeat it for more.
    box
        The area to tile, as NORTH WEST SOUTH EAST. By default the whole grid.
    region
        A named box, as NAME=NORTH,WEST,SOUTH,EAST. Repeat it for more.
    tile
        The side of the square tiles, in grid points.
    test
        A region to hold out for testing, such as r0c1 or 'r0*'. Repeat it for more. By default a tenth are.
    resolution
        weatherbench2 only: 5.625 (the default), 1.5 or 0.25 degrees.
    url
        weatherbench2 and arco only: the http(s) address of a mirror of the store.
    land
        cds only: ERA5-Land, at 0.1 degrees.
    monthly
        cds only: monthly means.
    cache
        cds only: where downloads are kept. By default ~/.cache/fieldgen/era5.
    workers
        Threads to work on here. By default 8 for a Zarr store, and else one a core.
    dry_run
        Print the requests, the download's volume, the store's size and the tasks, and fetch no field.
    """
    from fieldgen.datasets import build_era5, open_family
    from fieldgen.datasets.sources.era5.build import plan_era5
    from fieldgen.datasets.summary import print_facts, print_family, print_plan

    settings: dict[str, Any] = {
        "paths": paths or None,
        "source": source,
        "variable": variable,
        "level": level,
        "start": start,
        "end": end,
        "step_hours": step_hours,
        "seasons": season,
        "box": box,
        "regions": _named_boxes(region) if region else None,
        "tile": tile,
        "test": test,
        "resolution": resolution,
        "url": url,
        "land": land or None,
        "monthly": monthly or None,
        "cache": cache,
    }
    if dry_run:
        facts, plan = plan_era5(spec, settings)
        print_facts(facts)
        print()
        print_plan(plan)
        return
    if out is None:
        raise FieldgenError("Name the store to write with --out, or pass --dry-run.")
    build_era5(out, spec=spec, scheduler=scheduler, workers=workers, overwrite=overwrite, **settings)
    print_family(open_family(out))


def _named_boxes(regions: list[str]) -> dict[str, str]:
    boxes = {}
    for region in regions:
        name, equals, edges = region.partition("=")
        if not equals or name in boxes:
            raise FieldgenError(
                f"Cannot use --region {region}. Write NAME=NORTH,WEST,SOUTH,EAST, and use each name once."
            )
        boxes[name] = edges
    return boxes
