"""`fieldgen info`."""

from pathlib import Path


def info(
    path: Path, /, *, axes: str | None = None, plot: Path | None = None, overwrite: bool = False
) -> None:
    """Describe a family, a run, or any file that fieldgen reads. A family is also read whole and checked.

    Parameters
    ----------
    path
        A family, one of its tasks, a run, or a file or folder of fields.
    axes
        The stored axes in order, such as trajectory,time,x,y, where a file does not name them.
    plot
        Also save a picture of some fields, such as fields.png.
    overwrite
        Replace a picture that is already there.
    """
    import fieldgen
    from fieldgen._outputs import beside, check_free
    from fieldgen.datasets import open_family, summary
    from fieldgen.datasets.reading.formats.zarr import is_family
    from fieldgen.datasets.reading.opening import read_arrays
    from fieldgen.datasets.reading.paths import expand
    from fieldgen.datasets.store.validation import validate

    if plot:
        check_free(plot, overwrite, "file", expand(path))
    if (path / "run.json").exists():
        if plot:
            raise fieldgen.FieldgenError(f"{path} is a run, and holds no fields to draw. Leave --plot out.")
        summary.print_facts(fieldgen.load(path).describe())
        return
    if is_family(path) or (not path.exists() and beside(path, "partial").exists()):
        family = open_family(path)
        summary.print_family(family)
        print(f"\nValid: all {validate(family)} fields were read.")
        rows = {f"{task.name}\n{task.split}": task.fields for task in family.tasks}
    else:
        rows = summary.print_file(path, read_arrays(path, axes))
    if plot:
        from fieldgen.datasets.preview import save_preview

        save_preview(rows, plot, overwrite)
        print(f"Wrote {plot}")
