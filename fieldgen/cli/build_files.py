"""`fieldgen build files`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from fieldgen.cli._building import DEFAULTS, HERE, Options, Workers, build_and_show, settings_among


def files(
    *paths: str,
    variable: list[str] | None = None,
    level: list[float] | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    task_by: list[str] | None = None,
    tile: int | None = None,
    snapshots: int | None = None,
    crop: tuple[int, int, int, int] | None = None,
    size: str | None = None,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    symmetries: str | None = None,
    quantity: Literal["vorticity", "velocity"] | None = None,
    mirror: str | None = None,
    test: list[str] | None = None,
    options: Options = DEFAULTS,
    where: Workers = HERE,
) -> None:
    """Make tasks of your own data: one for each file, folder, parameter value or tile.

    Parameters
    ----------
    paths
        Files, folders or globs.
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
    snapshots
        Store trajectories of this many consecutive fields, each parted from the next by a gap.
    crop
        Keep the rows and columns Y0 Y1 X0 X1, as Python's slices count them.
    size
        Resample, after any crop, to a side such as 64, or to rows and columns such as 64x128.
    periodic
        Whether the grid wraps round both ways. By default what the files say, or else what their edges show.
    symmetries
        Of shift_x,shift_y,flip_x,flip_y,transpose, those that leave every task's statistics unchanged.
    quantity
        Say that the fields are vorticity, or velocity (u, v), so that mirrors give them the right signs.
    mirror
        What each channel is in a reflection: scalar, pseudoscalar, x or y. For u, v and T, give x,y,scalar.
    test
        A task to hold out for testing, such as r0c1 or 'r0*'. Repeat it for more. By default a tenth are.
    """
    settings = settings_among(locals()) | {"paths": paths or None}
    from fieldgen.datasets import build_files, summary
    from fieldgen.datasets.sources.files.build import plan_files
    from fieldgen.datasets.sources.files.specification import OwnDataSpecification

    if options.dry_run:
        summary.print_plan(plan_files(OwnDataSpecification.resolve(options.spec, settings)))
    else:
        build_and_show(build_files, "files", options, **settings, **vars(where))
