"""Build a family from local files. A task is a file, a folder, a value, or a region of the grid."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Spec
from fieldgen.core.workers import start_workers
from fieldgen.datasets.sources.files.grouping import BY_PATH, group_fields
from fieldgen.datasets.sources.files.plan import FilesPlan
from fieldgen.datasets.sources.files.regional import plan_regions
from fieldgen.datasets.sources.files.specification import OwnDataSpecification
from fieldgen.datasets.sources.files.whole_grids import plan_grids
from fieldgen.datasets.store.symmetries import check_mirror
from fieldgen.datasets.writing import write_plan
from fieldgen.fields import describe_grid, is_geographic, on_earth
from fieldgen.io.formats.unnamed import Axes
from fieldgen.io.levels import Levels
from fieldgen.io.listing import read_arrays
from fieldgen.io.opening import select_fields
from fieldgen.io.paths import Paths, expand, fingerprints
from fieldgen.io.regridding import Regridding
from fieldgen.io.variables import Variables, arrays_of, choose_variables

_MIRRORS = {"vorticity": ("pseudoscalar",), "velocity": ("x", "y")}
_NORTHWARD = re.compile(r"^v(a|as|o|grd)?[\d_]*$|v_component|northward|^[uv]y$|_y$", re.IGNORECASE)


def build_files(
    paths: Paths | None,
    out: PathLike,
    *,
    variable: Variables = None,
    level: Levels = None,
    box: Sequence[float] | None = None,
    axes: Axes = None,
    task_by: str | Sequence[str] | None = None,
    tile: int | None = None,
    snapshots: int | None = None,
    crop: Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    periodic: bool | None = None,
    symmetries: Sequence[str] | None = None,
    quantity: str | None = None,
    mirror: Sequence[str] | None = None,
    test: str | Sequence[str] | None = None,
    spec: Spec = None,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Make tasks of files, and write them as a family. Repeating a stopped build resumes it.

    Parameters
    ----------
    paths, variable, level, box, axes
        As for `open_fields`. `paths` may be None if `spec` has them.
    out
        The Zarr store to write.
    task_by
        "file" (the default), "folder", an HDF5 "group", or the names of attributes or coordinates.
    tile
        Make a task of each square tile with this side, in grid points.
    snapshots
        Store trajectories of this many consecutive fields, each parted from the next by a gap.
    crop
        Keep the rows and columns (y0, y1, x0, x1), as Python's slices count them.
    size
        Resample, after any crop, to this side or to (rows, columns).
    periodic
        Whether the grid wraps round both ways. By default what the files say, or else what their edges show.
    symmetries
        Of shift_x, shift_y, flip_x, flip_y and transpose, those that leave every task's statistics unchanged.
    quantity
        "vorticity", which changes sign in a mirror and gets the scores of turbulence, or "velocity", whose
        two channels are u and v. A mirror in x negates u, and a mirror in y negates v.
    mirror
        What each channel is in a reflection: scalar, pseudoscalar, or the x or y component of a vector.
    test
        Names or patterns of the tasks to hold out for testing. By default a tenth are.
    spec
        A TOML file, or a mapping, with these settings or those in docs/files.md. Arguments outrank it.
    scheduler, workers
        The address of a dask scheduler whose workers share this file system, or else a number of threads.
    overwrite
        Replace `out` if it exists.
    progress
        Show progress bars.
    """
    reading = {"variable": variable, "level": level, "box": box, "axes": axes, "crop": crop, "size": size}
    declared = {"periodic": periodic, "symmetries": symmetries, "quantity": quantity, "mirror": mirror}
    tasks = {"task_by": task_by, "tile": tile, "snapshots": snapshots, "test": test}
    settings = OwnDataSpecification.resolve(spec, {"paths": paths or None, **tasks, **reading, **declared})
    files = expand(settings.paths)
    output, plan = Output(out, "family", overwrite, files), plan_files(settings)
    with start_workers(workers, scheduler):
        return write_plan(plan, output, progress)


def plan_files(settings: OwnDataSpecification) -> FilesPlan:
    """What a build would write."""
    files = expand(settings.paths)
    arrays = read_arrays(files, settings.axes)
    names = choose_variables(arrays, settings.variable)
    arrays = arrays_of(arrays, names)
    read = partial(select_fields, variable=names, level=settings.level, box=settings.box)
    pictures, judgements = _common_attribute(arrays, "value_range") is not None, set()

    def select(members: Sequence[xr.DataArray]) -> xr.DataArray:
        """Whether fields wrap round is settled before they are resampled."""
        alike = members
        if settings.size or settings.crop:  # Files may then differ in size.
            first_shapes = {array.name: array.shape for array in reversed(members)}
            alike = [array for array in members if array.shape == first_shapes[array.name]]
        fields = read(alike)
        grid = describe_grid(fields, False if settings.crop or settings.box else settings.periodic)
        if (wraps := grid.periodic) and grid.is_judged and not settings.by_region:
            judgements.add(grid.judgement("input"))
        if settings.size or settings.crop:
            fields = read(members, regrid=Regridding(settings.crop, settings.size, wraps, pictures))
        return fields.assign_attrs(periodic=int(wraps and not settings.is_cut))

    plan: FilesPlan
    if settings.by_region:
        plan = plan_regions(select(arrays), settings)
    elif not settings.task_by and any(map(is_geographic, arrays)):
        raise FieldgenError("Say how to make tasks: give --tile, --task-by, or `regions` in a --spec file.")
    else:
        keys = settings.task_by or ("file",)
        plan = plan_grids(group_fields(arrays, keys, select), settings, ordered=keys not in BY_PATH)
    for judgement in judgements:
        warnings.warn(judgement, stacklevel=3)
    _check_declarations(settings, plan.fields, plan.periodic)
    return replace(
        plan,
        specification={**plan.specification, "source": fingerprints(files)},
        symmetries=settings.symmetries,
        attrs={**plan.attrs, **_family_attrs(settings, arrays, plan.fields)},
    )


def _common_attribute(arrays: Sequence[xr.DataArray], name: str) -> Any:
    """An attribute that all the arrays have alike, or None."""
    first, *others = (np.asarray(array.attrs.get(name)).tolist() for array in arrays)
    return first if all(other == first for other in others) else None


def _check_declarations(settings: OwnDataSpecification, fields: xr.DataArray, periodic: bool) -> None:
    if periodic and on_earth(fields):
        warnings.warn(
            "The grid is a region of the Earth, and is declared periodic. Only an idealised run wraps round.",
            stacklevel=4,
        )
    if not periodic and {"shift_x", "shift_y"} & set(settings.symmetries):
        raise FieldgenError("A shift needs a grid that wraps round. Add --periodic, or leave the shifts out.")
    if settings.mirror:
        check_mirror(settings.mirror, fields.sizes.get("channel", 1), "transpose" in settings.symmetries)
    if settings.quantity:
        _check_quantity(settings.quantity, settings.mirror, fields)


def _check_quantity(quantity: str, mirror: tuple[str, ...], fields: xr.DataArray) -> None:
    right, channels = _MIRRORS[quantity], fields.sizes.get("channel", 1)
    if channels != len(right):
        raise FieldgenError(
            f"A {quantity} has {len(right)} channel(s), and the fields have {channels}. Choose them with "
            "--variable, or leave --quantity out and describe each channel with --mirror."
        )
    if mirror and mirror != right:
        raise FieldgenError(
            f"A {quantity} mirrors as {','.join(right)}, and --mirror is {','.join(mirror)}. Leave one out."
        )
    labels = [str(label) for label in fields.indexes.get("channel", ())]
    if labels and _NORTHWARD.search(labels[0]) and not _NORTHWARD.search(labels[1]):
        raise FieldgenError(
            f"A velocity is (u, v), not ({', '.join(labels)}). Give --variable {labels[1]} first."
        )


def _family_attrs(
    settings: OwnDataSpecification, arrays: Sequence[xr.DataArray], fields: xr.DataArray
) -> dict[str, Any]:
    are_pictures = all(array.encoding["format"] == "picture" for array in arrays)
    stated = _common_attribute(arrays, "quantity")
    fits = fields.sizes.get("channel", 1) == (2 if stated == "velocity" else 1)
    quantity = settings.quantity or (stated if fits else None)
    attrs = {"quantity": quantity, "value_range": _common_attribute(arrays, "value_range")}
    attrs["mirror"] = settings.mirror or _MIRRORS.get(str(quantity))
    if not settings.by_region:
        attrs["snapshots"] = settings.snapshots
        attrs["kind"] = "images" if are_pictures and attrs["value_range"] else "files"
        attrs["credit"] = fields.attrs.get("attribution")
    return {name: value for name, value in attrs.items() if value}
