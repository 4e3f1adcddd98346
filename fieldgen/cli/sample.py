"""`fieldgen sample`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fieldgen import FieldgenError
from fieldgen.cli._flags import Processes, Scheduler


def sample(
    run: Path | None = None,
    /,
    *,
    context: Annotated[list[str], Parameter(consume_multiple=True)],
    out: Path | None = None,
    count: Annotated[int, Parameter(name=["-n", "--count"])] = 256,
    season: str | None = None,
    period: str | None = None,
    length: int | None = None,
    start: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    report: Path | None = None,
    from_nothing: int = 0,
    variable: list[str] | None = None,
    level: float | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    context_size: int | None = None,
    mask_missing: bool = False,
    seed: int = 0,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    tune: int = 0,
    quantity: Literal["vorticity", "velocity"] | None = None,
    sampler: Literal["multistep", "euler-maruyama"] | None = None,
    steps: int | None = None,
    layers: int | None = None,
    loops: int | None = None,
    device: str | None = None,
    workers: Processes = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> None:
    """Generate new fields like those of a context, in its units and on its grid.

    Parameters
    ----------
    run
        A folder that `fieldgen train` wrote. By default the shipped model, which needs no training.
    context
        Two or more example fields: any files that `fieldgen info` reads, or FAMILY/TASK.
    out
        The file to write: .nc, .zarr or .npy. Needed unless you want only a --report.
    count
        How many fields or sequences to generate, up to 10,000,000.
    season
        Draw only these months of a dated context: initials in a row, such as JJA, or one month.
    period
        Draw the climate of these years, such as 1991-2020, by the context's trend.
    length
        Draw sequences of this many steps in time, at the context's own step. They begin with the --season.
    start
        Continue from the last fields of these files, as an ensemble forecast of --length steps.
    report
        First test the model on blocks of time that are held out, and write the verdict into this folder.
    from_nothing
        Add a rival to the report: the same network, fitted to the context alone for this many steps.
    variable
        The variable to read, where the context has several. Repeat it for several channels.
    level
        The level to read, where the context has several.
    box
        Cut the context to NORTH WEST SOUTH EAST.
    axes
        The context's stored axes in order, such as trajectory,time,x,y, where its file does not name them.
    context_size
        Use only this many of the context's fields, spread over its seasons and hours, or with --length
        its last ones. By default all.
    mask_missing
        Mask every cell that is ever missing, instead of filling the context's gaps.
    seed
        The same seed gives the same fields.
    periodic
        Whether the grid wraps round both ways. By default what the file says, or else what its edges show.
    tune
        First refine the model on the context, for up to this many steps. Nothing is stored.
    quantity
        Say that the fields are vorticity, or velocity (u, v), so that `fieldgen score` measures their fluxes.
    sampler
        By default the one that suits the model.
    steps
        Network evaluations a field. By default 8 for the shipped model, and otherwise the sampler's own.
    layers
        Cut a stack of score-denoising layers short after this many.
    loops
        Run each score-denoising layer this many times, in smaller steps.
    device
        cpu or cuda. By default the best one present.
    overwrite
        Replace an existing output or report.
    """
    from fieldgen import cluster, load
    from fieldgen.cli._sets import open_start, part, thinned
    from fieldgen.core.outputs import Output, check_separate
    from fieldgen.datasets import open_fields
    from fieldgen.io.paths import expand
    from fieldgen.io.writing import check_format

    if out is None and report is None:
        raise FieldgenError("There is nothing to write. Give --out FILE, --report FOLDER, or both.")
    if from_nothing and report is None:
        raise FieldgenError("--from-nothing adds a rival to a report. Give --report FOLDER too.")
    inputs = [run, *expand([*context, *(start or [])])]
    pages = Output(report, "report", overwrite, inputs) if report else None
    output = Output(out, "file", overwrite, inputs) if out else None
    check_separate(output, pages)
    if output:
        check_format(output.path)
    generator = load(run, device=device)
    whole = open_fields(context, variable=variable, level=level, box=box, axes=axes)
    past = open_start(start, variable, level, box, axes) if start else None
    options: dict[str, Any] = {"periodic": periodic, "mask_missing": mask_missing, "quantity": quantity}
    options |= {"tune": tune, "sampler": sampler, "steps": steps, "layers": layers, "loops": loops}
    fit = generator.fit(
        thinned(part(whole, "context"), context_size, length is not None), progress=True, **options
    )
    occasion: dict[str, Any] = {"season": season, "period": period, "length": length}
    with cluster(workers, scheduler):
        if pages:
            from fieldgen.reporting.held_out import HeldOutTest

            test = HeldOutTest.run(fit, whole, count, seed, **occasion, from_nothing=from_nothing)
        if output:
            fit.write(output, count, seed, **occasion, start=past)
            print(f"Wrote {count} {f'sequences of {length} ' if length else ''}fields to {out}")
    if pages:
        print(judgement := test.judgement(output.path if output else None))
        with pages.writing() as folder:
            judgement.write_into(folder)
        print(f"Open {pages.path / 'report.html'}")
