"""`fieldgen info`."""

from pathlib import Path
from typing import Any


def info(
    path: Path,
    /,
    *more: Path,
    variable: list[str] | None = None,
    axes: str | None = None,
    plot: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Describe families, runs, or any files that fieldgen reads. A family is also read whole and checked.

    Parameters
    ----------
    path
        A family, one of its tasks, a run, shipped for the model that comes with fieldgen, or a file or
        folder of fields.
    more
        Others. Files with the same variables on the same grid are described together, as they would be read.
    variable
        Describe only this variable, or those that match a pattern such as 'T*'. It can be repeated.
    axes
        The stored axes in order, such as trajectory,time,x,y, where a file does not name them.
    plot
        Also save a picture of some fields, such as fields.png.
    overwrite
        Replace a picture that is already there.
    """
    import fieldgen
    from fieldgen.core.outputs import Output, beside
    from fieldgen.datasets import open_family, summary
    from fieldgen.datasets.store.validation import validate
    from fieldgen.io.paths import expand
    from fieldgen.io.stored_tasks import is_family

    paths = list(dict.fromkeys([path, *more]))
    runs = [each for each in paths if (each / "run.json").exists() or _is_shipped(each)]
    families = [
        each for each in paths if is_family(each) or (not each.exists() and beside(each, "partial").exists())
    ]
    if plot and runs == paths:
        raise fieldgen.FieldgenError(f"{path} is a run, and holds no fields to draw. Leave --plot out.")
    picture = plot and Output(plot, "file", overwrite, expand(each for each in paths if each not in runs))
    rows: dict[str, Any] = {}
    for place, each in enumerate(runs + families):
        print(end="\n" if place else "")
        if each in runs:
            summary.print_facts(fieldgen.load(each).describe())
            continue
        summary.print_family(family := open_family(each))
        print(f"\nValid: all {validate(family)} fields were read.")
        if plot:
            rows |= {f"{task.name}\n{task.split}": task.fields for task in family.tasks}
    if files := [each for each in paths if each not in runs + families]:
        print(end="\n" if runs or families else "")
        rows |= summary.print_files(files, variable or (), axes, to_draw=bool(plot))
    if picture:
        from fieldgen.evaluation.plots.rows import save_preview

        save_preview(rows, picture)
        print(f"Wrote {plot}")


def _is_shipped(path: Path) -> bool:
    return str(path) == "shipped" and not path.exists()
