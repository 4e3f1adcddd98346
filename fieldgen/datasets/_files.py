"""Build a family of regions from local files."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike, check_free
from fieldgen._settings import read_toml
from fieldgen.datasets._cluster import compute_on
from fieldgen.datasets._formats import Paths, expand
from fieldgen.datasets._reading import Levels, Variables, open_fields
from fieldgen.datasets._regional import Plan, build_regions, plan_regions
from fieldgen.datasets._regions import Edges, Names, RegionalSpecification, listed


class FilesSpecification(RegionalSpecification):
    """A regional specification, and the arguments of `open_fields`."""

    paths: Names = ()
    variable: Names = ()
    level: Annotated[tuple[float, ...], BeforeValidator(listed)] = ()
    box: Edges | None = None


Specification = PathLike | Mapping[str, Any] | None


def build_files(
    paths: Paths | None,
    out: PathLike,
    *,
    variable: Variables = None,
    level: Levels = None,
    tile: int | None = None,
    test: str | Sequence[str] | None = None,
    spec: Specification = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Cut files into regional tasks, and write them as a family. Repeating a stopped build resumes it.

    Parameters
    ----------
    paths, variable, level
        As for `open_fields`. `paths` may be None if `spec` has them.
    out
        The Zarr store to write.
    tile
        The side of the square tiles, in grid points.
    test
        Names or patterns of the regions to hold out for testing. By default a tenth are.
    spec
        A TOML file, or a mapping, with any setting in docs/regions.md. The arguments above outrank it.
    scheduler, workers
        The address of a dask scheduler whose workers share this file system, or else a number of threads.
    overwrite
        Replace `out` if it exists.
    progress
        Show progress bars.
    """
    check_free(Path(out), overwrite)
    files, plan = plan_files(paths, variable=variable, level=level, tile=tile, test=test, spec=spec)
    check_apart(files, out)
    with compute_on(scheduler, workers):
        build_regions(plan, out, source=fingerprints(files), overwrite=overwrite, progress=progress)
    return Path(out)


def check_apart(files: Sequence[Path], out: PathLike) -> None:
    """Refuse an output that would replace an input, or lie inside one."""
    for file in files:
        if file.resolve().is_relative_to(Path(out).resolve()):
            raise FieldgenError(f"{out} would replace the input {file}. Choose another path.")
        if Path(out).resolve().is_relative_to(file.resolve()):
            raise FieldgenError(f"{out} lies inside the input {file}. Choose another path.")


def fingerprints(files: Sequence[Path]) -> dict[str, Any]:
    """JSON data that changes when the files do."""
    return {"files": [_fingerprint(file) for file in files]}


def plan_files(
    paths: Paths | None, *, test: str | Sequence[str] | None = None, spec: Specification = None, **given: Any
) -> tuple[list[Path], Plan]:
    """The files that a build reads, and what it would write. `given` settings outrank those of `spec`."""
    written = FilesSpecification.parse(spec if isinstance(spec, Mapping) else read_toml(spec) if spec else {})
    changes = {name: value for name, value in given.items() if value is not None}
    if test:
        changes["splits"] = {**written.splits, "test": test}
    specification = FilesSpecification.parse({**written.model_dump(exclude={"paths"}), **changes})
    files = expand(paths or [relative_to_spec(spec, path) for path in written.paths])
    fields = open_fields(files, specification.variable, specification.level, specification.box)
    return files, plan_regions(fields, specification)


def relative_to_spec(spec: Specification, path: str) -> Path:
    """A path in a specification file starts from that file's folder."""
    folder = Path() if spec is None or isinstance(spec, Mapping) else Path(spec).parent
    given = Path(path).expanduser()
    return folder / given if (folder / given).exists() else glob.escape(str(folder)) / given


def _fingerprint(path: Path) -> dict[str, Any]:
    statuses = [file.stat() for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    return {
        "name": path.name,
        "bytes": sum(status.st_size for status in statuses),
        "modified": max(status.st_mtime_ns for status in statuses),
    }
