"""`fieldgen build era5`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fieldgen import FieldgenError
from fieldgen.cli._building import DEFAULTS, HERE, Options, Workers, build_and_show, settings_among


def era5(
    *paths: str,
    source: Literal["weatherbench2", "arco", "cds", "files"] | None = None,
    variable: list[str] | None = None,
    level: list[float] | None = None,
    start: str | None = None,
    end: str | None = None,
    step_hours: int | None = None,
    seasons: Annotated[list[str] | None, Parameter(name="--season")] = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    regions: Annotated[list[str] | None, Parameter(name="--region")] = None,
    tile: int | None = None,
    snapshots: int | None = None,
    test: list[str] | None = None,
    resolution: float | None = None,
    url: str | None = None,
    land: bool | None = None,
    monthly: bool | None = None,
    cache: Path | None = None,
    options: Options = DEFAULTS,
    where: Workers = HERE,
) -> None:
    """Download ERA5, or read it from files, and cut it into regions, with one task for each.

    A Zarr store is downloaded on 8 threads by default. A dry run also gives the download's volume.

    Parameters
    ----------
    paths
        Files, folders or globs to read, in place of a download.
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
    seasons
        Initials of months, such as DJF. Each region gives one task a season. Repeat it for more.
    box
        The area to tile, as NORTH WEST SOUTH EAST. By default the whole grid.
    regions
        A named box, as NAME=NORTH,WEST,SOUTH,EAST. Repeat it for more.
    tile
        The side of the square tiles, in grid points.
    snapshots
        Store trajectories of this many consecutive fields, each parted from the next by a gap.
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
    """
    settings = settings_among(locals())
    settings |= {"paths": paths or None, "regions": _named_boxes(regions) if regions else None}
    from fieldgen.datasets import build_era5, summary
    from fieldgen.datasets.sources.era5.build import plan_era5

    if options.dry_run:
        facts, plan = plan_era5(options.spec, settings)
        summary.print_facts(facts)
        print()
        summary.print_plan(plan)
    else:
        build_and_show(build_era5, "era5", options, **settings, **vars(where))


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
