"""`fieldgen build files`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fieldgen import FieldgenError
from fieldgen.cli._flags import DryRun, Overwrite, Scheduler, Spec, Workers


def files(
    *paths: str,
    out: Path | None = None,
    variable: list[str] | None = None,
    level: list[float] | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    task_by: list[str] | None = None,
    tile: int | None = None,
    crop: tuple[int, int, int, int] | None = None,
    size: str | None = None,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    symmetries: str | None = None,
    quantity: Literal["vorticity", "velocity"] | None = None,
    mirror: str | None = None,
    test: list[str] | None = None,
    spec: Spec = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Make tasks of your own data: one for each file, folder, parameter value or tile.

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
    box
        Cut the files to NORTH WEST SOUTH EAST.
    axes
        The stored axes in order, such as trajectory,time,x,y, where a file does not name them.
    task_by
        file (the default), folder, group, or an attribute or coordinate such as viscosity. May be repeated.
    tile
        Make a task of each square tile with this side, in grid points.
    crop
        Keep the rows and columns Y0 Y1 X0 X1, as Python's slices count them.
    size
        Resample, after any crop, to a side such as 64, or to rows and columns such as 64x128.
    periodic
        Whether the grid wraps round both ways. By default what the files say, and else not.
    symmetries
        Of shift_x,shift_y,flip_x,flip_y,transpose, those that leave every task's statistics unchanged.
    quantity
        Say that the fields are vorticity, or velocity (u, v), so that mirrors give them the right signs.
    mirror
        What each channel is in a reflection: scalar, pseudoscalar, x or y. For u, v and T, give x,y,scalar.
    test
        A task to hold out for testing, such as r0c1 or 'r0*'. Repeat it for more. By default a tenth are.
    """
    from fieldgen.datasets import build_files, open_family, summary
    from fieldgen.datasets.sources.files import plan_files

    settings: dict[str, Any] = {
        "variable": variable,
        "level": level,
        "box": box,
        "axes": axes,
        "task_by": task_by,
        "tile": tile,
        "crop": crop,
        "size": size,
        "periodic": periodic,
        "symmetries": symmetries,
        "quantity": quantity,
        "mirror": mirror,
        "test": test,
        "spec": spec,
    }
    if dry_run:
        summary.print_plan(plan_files(paths, **settings).family)
        return
    if out is None:
        raise FieldgenError("Name the store to write with --out, or pass --dry-run.")
    build_files(paths, out, scheduler=scheduler, workers=workers, overwrite=overwrite, **settings)
    summary.print_family(open_family(out))
