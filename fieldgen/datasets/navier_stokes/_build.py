"""Simulate a family task by task. Dask spreads each task's blocks of fields over the cores."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from fieldgen._errors import FieldgenError
from fieldgen._outputs import PathLike
from fieldgen._progress import progress_bar
from fieldgen.datasets._writer import SYMMETRIES, FamilyWriter, write_family
from fieldgen.datasets.navier_stokes._specification import PlannedTask, Specification, specify
from fieldgen.solvers import NavierStokes2D, random_vorticity, resample

_POINTS_PER_BLOCK = 2**18


def build_navier_stokes(
    out: PathLike,
    *,
    preset: str = "quick",
    spec: PathLike | Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate decaying turbulence and write it as a family. Repeating an interrupted build resumes it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        "quick" (32×32) or "paper" (128×128).
    spec
        A TOML file or a mapping, whose settings replace the preset's.
    seed
        Replaces the seed of the preset and of `spec`.
    workers
        Threads to simulate on; by default, one a core. The fields do not depend on it.
    overwrite
        Replace a family that is already at `out`.
    progress
        Show a progress bar.
    """
    if workers is not None and workers < 1:
        raise FieldgenError(f"workers is {workers}. It must be at least 1.")
    specification = specify(preset, spec, seed=seed)
    tasks = specification.tasks()
    _warn_if_coarse(specification, tasks)
    with (
        write_family(
            out,
            tasks=[task.name for task in tasks],
            specification=specification.model_dump(),
            periodic=True,
            symmetries=SYMMETRIES,
            attrs={"kind": "navier_stokes", "quantity": "vorticity", "seed": specification.seed},
            overwrite=overwrite,
        ) as writer,
        progress_bar("Simulating", sum(task.count * _cost(task) for task in tasks), progress) as advance,
        dask.config.set(scheduler="threads", num_workers=workers or CPU_COUNT),
    ):
        for task in tasks:
            if writer.has(task.name):
                advance(task.count * _cost(task))
            else:
                _write_task(writer, specification, task, advance)
    return Path(out)


def simulate(specification: Specification, task: PlannedTask, indices: np.ndarray) -> np.ndarray:
    """Some of a task's stored fields. Each depends only on the settings, the viscosity and its index."""
    initial = np.stack([_initial_field(specification, task, int(index)) for index in indices])
    solver = NavierStokes2D(task.viscosity, cfl=specification.cfl)
    final = solver.solve(resample(initial.astype(np.float32), task.grid), specification.time)
    return resample(final, specification.resolution)


def _initial_field(specification: Specification, task: PlannedTask, index: int) -> np.ndarray:
    """Drawn on a grid of its own, so that a finer solver or a finer store shows the same flow."""
    return random_vorticity(
        64 * int(np.ceil(specification.peak_wavenumber / 3)),
        seed=np.random.SeedSequence(specification.seed, spawn_key=(*task.stream, index)),
        top_speed=specification.top_speed,
        peak_wavenumber=specification.peak_wavenumber,
    )


def _write_task(
    writer: FamilyWriter, specification: Specification, task: PlannedTask, advance: Callable[..., None]
) -> None:
    def simulate_block(indices: np.ndarray) -> np.ndarray:
        fields = simulate(specification, task, indices)
        advance(len(indices) * _cost(task), f"viscosity {task.viscosity:g} on {task.grid}²")
        return fields

    side = specification.resolution
    indices = da.arange(task.count, chunks=max(1, _POINTS_PER_BLOCK // task.grid**2))
    values = indices.map_blocks(
        simulate_block,
        name=f"simulate-{task.name}",
        new_axis=(1, 2),
        chunks=(*indices.chunks, side, side),
        meta=np.empty((0, 0, 0), np.float32),
    )
    parameters = {
        "viscosity": task.viscosity,
        "time": specification.time,
        "grid": task.grid,
        "seed": specification.seed,
        "stream": list(task.stream),
    }
    writer.write(task.name, task.split, _labelled(values, task), parameters)


def _labelled(values: da.Array, task: PlannedTask) -> xr.DataArray:
    side = values.shape[-1]
    positions = np.arange(side) * (2 * np.pi / side)
    return xr.DataArray(
        values,
        name="vorticity",
        dims=("sample", "y", "x"),
        coords={
            "y": ("y", positions, {"axis": "Y", "units": "m"}),
            "x": ("x", positions, {"axis": "X", "units": "m"}),
            "is_reference": ("sample", np.arange(task.count) >= task.pool),
        },
        attrs={"long_name": "vorticity", "units": "s-1"},
    )


def _cost(task: PlannedTask) -> int:
    """The work for one field, in the progress bar's units: points times steps."""
    return task.grid**3


def _warn_if_coarse(specification: Specification, tasks: list[PlannedTask]) -> None:
    task = min(tasks, key=lambda task: task.viscosity)
    needed = specification.points_needed(task.viscosity)
    if task.grid < needed:
        warnings.warn(
            f"A grid of side {task.grid} under-resolves the viscosity {task.viscosity:g}, which needs "
            f"{needed:.0f}. Raise grid, or leave it out.",
            stacklevel=3,
        )
