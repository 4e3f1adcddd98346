"""`fieldgen reconstruct`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from fieldgen.cli._flags import Processes, Scheduler

if TYPE_CHECKING:
    import xarray as xr

Files = Annotated[list[str], Parameter(consume_multiple=True)]
SomeFiles = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def reconstruct(
    run: Path | None = None,
    /,
    *,
    observed: Files,
    context: SomeFiles = None,
    historical: SomeFiles = None,
    out: Path | None = None,
    count: Annotated[int, Parameter(name=["-n", "--count"])] = 16,
    noise: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    truth: SomeFiles = None,
    report: Path | None = None,
    variable: list[str] | None = None,
    level: float | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
    time_zone: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    context_size: int | None = None,
    mask_missing: bool = False,
    seed: int = 0,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    method: Literal["model", "kriging"] = "model",
    calibrate: Annotated[bool, Parameter(negative="--no-calibrate")] = True,
    steps: int | None = None,
    device: str | None = None,
    workers: Processes = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> None:
    """Downscale, fill gaps or assimilate stations: draw fields like a context's that agree with observations.

    Parameters
    ----------
    run
        A folder that `fieldgen train` wrote. By default the shipped model, which needs no training.
    observed
        Fields on the context's grid or a coarser one, in any of its channels, with NaN where unknown. Or a
        CSV of stations, with a position, a value, and optionally a time and an error.
    context
        Two or more example fields, which may have gaps: any files that `fieldgen info` reads, or FAMILY/TASK.
        Without it, observed fields with gaps are learned from themselves.
    historical
        The past run of the climate model that gave the observed fields. Its bias is taken out of them.
    out
        The file for the members, their mean and their spread: .nc or .zarr. With --report it may be left out.
    count
        How many members to draw for each case.
    noise
        The standard deviation of the observations' errors, in their units: one, or one for each channel. By
        default 0 for fields, and 2% of the context's spread for stations.
    truth
        The true field of each case, for the report.
    report
        A folder for scores and pictures. Without --truth, some observations are held back for the scores.
    variable
        The variable to read, where the context has several. Repeat it for several channels.
    level
        The level to read, where the files have several.
    box
        Cut the context to NORTH WEST SOUTH EAST.
    axes
        The stored axes in order, such as time,x,y, where the files do not name them.
    encoding
        That of a table of stations, such as cp1252.
    decimal
        The table's decimal mark, where a number such as 1.234 leaves it open.
    date_order
        The order of the table's day, month and year, where a date such as 01/02/2024 leaves it open.
    time_zone
        That of the table's times, such as UTC+1 or Europe/Berlin. By default what it says, or else UTC.
    missing
        A code for a missing value in the table, beyond the usual ones. Repeat it for several.
    context_size
        Use only this many of the context's fields, from all seasons.
    mask_missing
        Mask every cell that any field of the context lacks, instead of filling its gaps.
    seed
        The same seed gives the same members.
    periodic
        Whether the grid wraps round both ways. By default what the file says, or else what its edges show.
    method
        Kriging uses only the context's mean and covariance, and is far faster.
    calibrate
        Adjust the members' spread to their error on fields of the context that are set aside.
    steps
        Steps from noise to a member. By default 8.
    device
        cpu or cuda. By default the best one present.
    overwrite
        Replace existing outputs.
    """
    from fieldgen.cli._sets import part, thinned
    from fieldgen.core.checkpoints import checkpoints_for
    from fieldgen.core.errors import FieldgenError
    from fieldgen.core.outputs import Output, check_separate
    from fieldgen.core.workers import cluster
    from fieldgen.datasets import open_fields
    from fieldgen.io.paths import expand
    from fieldgen.io.stations import TableFormat, is_table
    from fieldgen.sampling import load
    from fieldgen.sampling.reconstruction import Reconstructor, check_own_context

    if is_observed := context in (None, observed):
        check_own_context(observed[0], historical)
        if context_size:
            raise FieldgenError("--context-size needs a --context that is not the observed fields.")
    context = context or observed
    if truth and not report:
        raise FieldgenError("--truth is used only by the report. Add --report DIR.")
    if len(observed) > 1 and any(map(is_table, observed)):
        raise FieldgenError("Stations come in one table, with nothing beside it. Join the files into one.")
    if out and out.suffix.lower() not in (".nc", ".zarr"):
        raise FieldgenError(f"Cannot tell the format of {out}. End its name in .nc or .zarr.")
    inputs = [run, *expand([*context, *observed, *(historical or ()), *(truth or ())])]
    to_file = Output(out, "file", overwrite, inputs) if out else None
    to_report = Output(report, "report", overwrite, inputs) if report else None
    if not (first := to_file or to_report):
        raise FieldgenError("There is nowhere to write. Give --out FILE, or --report DIR, or both.")
    check_separate(to_file, to_report)
    table_format = TableFormat(encoding, decimal, date_order, time_zone, missing or ())
    examples = thinned(part(open_fields(context, variable, level, box, axes=axes), "context"), context_size)
    names = variable or [str(name) for name in examples.indexes.get("channel", [examples.name])]
    given = observed[0] if is_table(observed[0]) else _open_some(observed, names, level, axes)
    true, past = (_open_some(paths, names, level, axes) if paths else None for paths in (truth, historical))
    fit = load(run, device=device).fit(
        examples,
        periodic=periodic,
        mask_missing=mask_missing,
        steps=steps,
        is_observed=is_observed,
        progress=True,
    )
    work = Reconstructor(fit).given(
        given,
        count,
        seed,
        noise,
        historical=past,
        method=method,
        calibrate=calibrate,
        table_format=table_format,
        progress=True,
    )
    # Both outputs appear at the end, so that an interrupted command can be repeated as it stands.
    with ExitStack() as stack:
        file, folder = (one and stack.enter_context(one.writing()) for one in (to_file, to_report))
        checkpoints = stack.enter_context(checkpoints_for(first))
        stack.enter_context(cluster(workers, scheduler))
        if folder:
            from fieldgen.reporting import judge_ensembles

            trial = work.trial(true, checkpoints)
            judgement = judge_ensembles(
                trial.ensembles, trial.truth, trial.pictures, notes=trial.notes, outline=trial.source
            )
            print(judgement)
            judgement.write_into(folder)
        if out and file:
            work.write(file, out.suffix, checkpoints)
    if out:
        print(f"Wrote {count} member{'s' * (count > 1)} for each of {work.cases:,} case(s) to {out}")
    if report:
        print(f"Open {report / 'report.html'}")


def _open_some(paths: list[str], names: list[str], level: float | None, axes: str | None) -> "xr.DataArray":
    """Those of the context's variables that some files hold, or else the files' only variable.

    They are not cut to the box, because a coarse cell's neighbours show how wide it is.
    """
    from fieldgen.core.errors import FieldgenError
    from fieldgen.fields import name_axes
    from fieldgen.io.formats.unnamed import check_named
    from fieldgen.io.listing import read_arrays
    from fieldgen.io.opening import select_fields
    from fieldgen.io.variables import parts_of

    arrays, held = read_arrays(paths, axes), {}
    for name in names:
        try:
            held[name] = parts_of(arrays, name)
        except FieldgenError:
            continue
    firsts = [name_axes(check_named(parts[0])) for parts in held.values() or [arrays]]
    levelled = any("level" in one.coords or "level" in one.dims for one in firsts)
    return select_fields(arrays, list(held), level if levelled else None, None)
