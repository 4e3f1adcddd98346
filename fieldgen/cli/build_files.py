"""`fieldgen build files`."""

from pathlib import Path

from fieldgen import FieldgenError


def files(
    *paths: str,
    out: Path | None = None,
    variable: list[str] | None = None,
    level: list[float] | None = None,
    tile: int | None = None,
    test: list[str] | None = None,
    spec: Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> None:
    """Cut NumPy, NetCDF, GRIB or Zarr data into regions, with one task for each.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    paths
        Files, folders or globs.
    out
        The Zarr store to write.
    variable
        Needed if there is more than one. Repeat it for several channels.
    level
        Needed if there is more than one; hPa for pressure levels. Repeat it for several channels.
    tile
        The side of the square tiles, in grid points.
    test
        A region to hold out for testing, such as r0c1 or 'r0*'. Repeat it for more. By default a tenth are.
    spec
        A TOML file with named regions, splits, seasons or blocks. Flags outrank it.
    scheduler
        The address of a dask scheduler, whose workers share this file system.
    workers
        Threads on this machine, when there is no scheduler. By default one a core.
    dry_run
        Print the tasks and the store's size, and write nothing.
    overwrite
        Replace a family that is already there.
    """
    from fieldgen.datasets import build_files, open_family
    from fieldgen.datasets._files import plan_files
    from fieldgen.datasets._summary import print_family, print_plan

    if dry_run:
        print_plan(plan_files(paths, variable=variable, level=level, tile=tile, test=test, spec=spec)[1])
        return
    if out is None:
        raise FieldgenError("Name the store to write with --out, or pass --dry-run.")
    build_files(
        paths,
        out,
        variable=variable,
        level=level,
        tile=tile,
        test=test,
        spec=spec,
        scheduler=scheduler,
        workers=workers,
        overwrite=overwrite,
    )
    print_family(open_family(out))
