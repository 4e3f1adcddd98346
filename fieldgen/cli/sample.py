"""`fieldgen sample`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def sample(
    run: Path | None = None,
    /,
    *,
    context: Annotated[list[str], Parameter(consume_multiple=True)],
    out: Path,
    count: Annotated[int, Parameter(name=["-n", "--count"])] = 256,
    variable: list[str] | None = None,
    level: float | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    context_size: int | None = None,
    seed: int = 0,
    periodic: Annotated[bool | None, Parameter(negative="--no-periodic")] = None,
    tune: int = 0,
    quantity: Literal["vorticity", "velocity"] | None = None,
    sampler: Literal["multistep", "euler-maruyama"] | None = None,
    steps: int | None = None,
    layers: int | None = None,
    loops: int | None = None,
    device: str | None = None,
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
        The file to write: .nc, .zarr or .npy.
    count
        How many fields to generate, up to 10,000,000.
    variable
        The variable to read, where the context has several. Repeat it for several channels.
    level
        The level to read, where the context has several.
    box
        Cut the context to NORTH WEST SOUTH EAST.
    axes
        The context's stored axes in order, such as trajectory,time,x,y, where its file does not name them.
    context_size
        Use only this many of the context's fields, evenly spaced. By default all are used.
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
        Network evaluations a field. By default 16 for multistep, and 1000 for euler-maruyama.
    layers
        Cut a stack of score-denoising layers short after this many.
    loops
        Run each score-denoising layer this many times, in smaller steps.
    device
        cpu or cuda. By default the best one present.
    overwrite
        Replace an existing output.
    """
    from fieldgen import load
    from fieldgen._outputs import check_free
    from fieldgen.cli._sets import part, thinned
    from fieldgen.datasets import open_fields
    from fieldgen.datasets.reading.paths import expand

    check_free(out, overwrite, "file", [run, *expand(context)])
    generator = load(run, device=device)
    fields = open_fields(context, variable=variable, level=level, box=box, axes=axes)
    generator.save(
        thinned(part(fields, "context"), context_size),
        out,
        count,
        seed,
        periodic=periodic,
        tune=tune,
        quantity=quantity,
        sampler=sampler,
        steps=steps,
        layers=layers,
        loops=loops,
        overwrite=overwrite,
    )
    print(f"Wrote {count} fields to {out}")
