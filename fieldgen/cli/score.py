"""`fieldgen score`: compare two sets of fields in any files, with no run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from fieldgen.core.errors import FieldgenError

if TYPE_CHECKING:
    import xarray as xr


def score(
    generated: str,
    reference: str,
    /,
    *,
    rival: list[str] | None = None,
    context: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    context_size: int | None = None,
    floor: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    variable: list[str] | None = None,
    level: float | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    generated_axes: str | None = None,
    scores: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    baselines: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    vorticity: bool = False,
    velocity: Annotated[bool | None, Parameter(negative="--no-velocity")] = None,
    rain: Annotated[bool | None, Parameter(negative="--no-rain")] = None,
    transform: Literal["fft", "dct", "window", "zonal"] | None = None,
    shells: tuple[int, int] | None = None,
    anomalies: bool = False,
    area_weighted: Annotated[bool | None, Parameter(negative="--no-area-weighted")] = None,
    block: str | None = None,
    forecast: bool = False,
    resamples: int = 100,
    seed: int = 0,
    json: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Score generated fields against true ones, with a floor, baselines and intervals.

    Parameters
    ----------
    generated
        The fields to judge: a .npy, NetCDF, GRIB or Zarr file, a folder or a quoted glob.
    reference
        True fields on the same grid. FAMILY/TASK gives that task's held-out fields.
    rival
        Another generator's fields, to score beside the first with paired differences. Repeat it for several.
    context
        The fields that the generator was shown. They add the copy rates, novelty and the baselines.
    context_size
        Use only this many of them: the same ones as `fieldgen sample` does.
    floor
        Other true fields, ideally as many as were generated. By default the reference is split.
    variable
        The variable to read, where files have several. Repeat it for several channels.
    level
        The level to read, where files have several.
    box
        Cut files with latitude and longitude to NORTH WEST SOUTH EAST.
    axes
        The true fields' stored axes in order, such as trajectory,time,x,y, where files do not name them.
    generated_axes
        The same for the generated fields and the rivals'. Rarely needed for fieldgen's own.
    scores
        The scores to compute, such as melr jsd. By default, all that apply.
    baselines
        Which of copy, gaussian, copula, iaaft and lim to draw from the context. By default, all.
    periodic
        Whether the grid wraps round. By default its coordinates or attributes tell, or else its edges.
    vorticity
        The fields are periodic vorticity: add the flux errors.
    velocity
        The two channels are u and v: add the divergence and flux errors. By default their names decide.
    rain
        Add the scores for rain. By default the variable's name and its zeros decide.
    transform
        By default fft on a periodic grid, zonal on a global one, and dct on a region.
    shells
        The FIRST and LAST shell of MELR. By default, from 1 to the last below Nyquist.
    anomalies
        Remove the reference's mean map from every set.
    area_weighted
        Weight pixels by their area. By default they are, on a grid of latitude and longitude.
    block
        Resample this many consecutive times together, or a duration such as 5D.
    forecast
        The generated sequences forecast the reference's times: give their CRPS and spread by lead time.
    resamples
        Bootstrap replicates. 0 skips the intervals.
    seed
        Seeds the baselines and the bootstrap.
    json
        Print JSON instead of a table.
    out
        Also save the result: .csv, .json, .tex or .nc.
    plot
        Also draw the fields, spectra, Q–Q plot and exceedance: .pdf, .png or .svg.
    report
        Also give a verdict, and write it with the scores and pictures into this folder.
    overwrite
        Replace an existing output.
    """
    from fieldgen.cli._sets import open_sets, thinned
    from fieldgen.core.outputs import Output, check_separate
    from fieldgen.evaluation import compare, compare_forecasts
    from fieldgen.evaluation.comparison import FIGURE_SUFFIXES, SUFFIXES, check_suffix
    from fieldgen.evaluation.comparison.tables import write_csv
    from fieldgen.evaluation.labels import names_for
    from fieldgen.io.paths import expand
    from fieldgen.reporting import Judgement, judge

    os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")  # Or exact W2 would spend seconds importing it.
    if context_size is not None and not context:
        raise FieldgenError("--context-size chooses among the fields of --context. Give that too.")
    if forecast and (plot or report or floor or scores or (out and out.suffix != ".csv")):
        raise FieldgenError(
            "--forecast gives one table, which --out saves as .csv. "
            "Leave out --plot, --report, --floor and --scores."
        )
    check_separate(out, plot, report)
    given = [generated, reference, *(rival or ()), *(context or ()), *(floor or ())]
    files = expand(given) if out or plot or report else []
    for path, suffixes in ((out, SUFFIXES), (plot, FIGURE_SUFFIXES)):
        if path is not None:
            check_suffix(path, suffixes)
            Output(path, "file", overwrite, files)
    if report is not None:
        Output(report, "report", overwrite, files)
    runs = [generated, *(rival or ())]
    judged = dict(zip(names_for(runs) if rival else ["generated"], runs, strict=True))
    truths = {"reference": reference, "context": context, "floor": floor}
    stored_axes = dict.fromkeys(judged, generated_axes) | dict.fromkeys(truths, axes)
    sets = open_sets({**judged, **truths}, variable, level, box, stored_axes)
    if context:
        sets["context"] = thinned(sets["context"], context_size)
    if forecast:
        table = compare_forecasts(
            {name: sets[name] for name in judged},
            sets["reference"],
            sets.get("context"),
            periodic=periodic,
            area_weighted=area_weighted,
            seed=seed,
        ).drop(columns=["low", "high"])  # One forecast has no interval.
        if out is not None:
            with Output(out, "file", overwrite, files).writing() as partial:
                write_csv(table, partial)
        rows = ["score", *table.columns[:-3]]
        by_lead = table.pivot_table("value", rows, "generator", sort=False).to_string(
            float_format="{:.3g}".format
        )
        print(table.to_json(orient="records", indent=2) if json else by_lead)
        return
    sets = _by_lead_time(sets, next(iter(judged)))
    result = (compare if report is None else judge)(
        {name: sets[name] for name in judged},
        sets["reference"],
        sets.get("context"),
        floor=sets.get("floor"),
        scores=scores and [name.strip() for names in scores for name in names.split(",")],
        baselines=baselines and [name.strip() for names in baselines for name in names.split(",")],
        periodic=periodic,
        vorticity=vorticity,
        velocity=velocity,
        rain=rain,
        transform=transform,
        shells=shells,
        anomalies=anomalies,
        area_weighted=area_weighted,
        block=int(block) if block and block.isdecimal() else block,
        resamples=resamples,
        seed=seed,
    )
    comparison = result.comparison if isinstance(result, Judgement) else result
    print(comparison.to_json() if json else comparison)
    if isinstance(result, Judgement) and report is not None:
        title = ", ".join(Path(path).name for path in runs)
        result.save(report, title=title, inputs=files, overwrite=overwrite)
        if not json:
            print(f"\n{result}")
    if out is not None:
        comparison.save(out, overwrite=overwrite)
    if plot is not None:
        comparison.plot(plot, overwrite=overwrite)
    if not json and (
        written := [str(path) for path in (out, plot, report and report / "report.html") if path]
    ):
        print(f"Wrote {', '.join(written)}")


def _by_lead_time(sets: dict[str, "xr.DataArray"], first: str) -> dict[str, "xr.DataArray"]:
    """Reading folds a forecast's lead times into its samples. Unfold them, or their errors would cancel."""
    import numpy as np
    import xarray as xr

    from fieldgen.fields import role_of

    def leads(fields: xr.DataArray) -> xr.DataArray | None:
        along = (item for item in fields.coords.values() if item.dims == ("sample",))
        return next(
            (item for item in along if role_of(fields, item.name) == "lead" and len(np.unique(item)) > 1),
            None,
        )

    def unfolded(fields: xr.DataArray, lead: xr.DataArray) -> xr.DataArray:
        labels = np.unique(lead)
        places = [np.flatnonzero(lead.values == label) for label in labels]
        if len({len(each) for each in places}) > 1:
            raise FieldgenError(
                f"The forecasts have more fields at some {lead.name} than at others. Give whole ones."
            )
        part = fields.drop_vars(str(lead.name)).isel(sample=xr.Variable(("lead_time", "sample"), places))
        starts = {name: item[0].variable for name, item in part.coords.items() if "lead_time" in item.dims}
        return part.assign_coords({**starts, "lead_time": labels})

    if leads(sets[first]) is None:
        return sets
    return {
        role: each if (lead := leads(each)) is None else unfolded(each, lead) for role, each in sets.items()
    }
