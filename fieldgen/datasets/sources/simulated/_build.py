"""Simulate a family. A task is a dask array of blocks of trajectories, streamed into the store."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from fieldgen._outputs import PathLike
from fieldgen._progress import progress_bar
from fieldgen._settings import Spec
from fieldgen.datasets.sources.simulated._flows import FLOWS
from fieldgen.datasets.sources.simulated._warnings import warn_of_grids, warn_of_regimes
from fieldgen.datasets.sources.simulated._workers import Workers, start_workers
from fieldgen.datasets.sources.simulated.pilot import Pilot, run_pilot
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.specification import Specification, specify
from fieldgen.datasets.store.writer import FamilyWriter, write_family

# On a CPU, the points of all of a block's snapshots. On a GPU, the points that are stepped together.
_POINTS_PER_BLOCK = 2**18
_POINTS_PER_GPU_BATCH = 2**23


def build_navier_stokes(
    out: PathLike,
    *,
    preset: str | None = None,
    spec: Spec = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate turbulence and write it as a family. Repeating an interrupted build resumes it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        "quick", "paper", "kolmogorov" or "fno". By default the one that `spec` names, or else "quick".
    spec
        A TOML file or a mapping, whose settings replace the preset's.
    seed
        Replaces the seed of the preset and of `spec`.
    workers
        Threads to simulate on; by default, one a core or one a GPU. The fields do not depend on it.
    scheduler
        The address of a dask.distributed scheduler, whose workers simulate instead.
    device
        "cpu" or "cuda". By default, CUDA if every worker has it.
    overwrite
        Replace a family that is already at `out`.
    progress
        Show a progress bar.
    """
    specification = specify(preset, spec, {"seed": seed})
    tasks = specification.tasks()
    with (
        write_family(
            out,
            tasks=[task.name for task in tasks],
            specification=specification.model_dump(),
            periodic=True,
            symmetries=FLOWS[specification.flow].symmetries,
            attrs={"kind": "navier_stokes", "quantity": "vorticity", "seed": specification.seed},
            overwrite=overwrite,
        ) as writer,
        start_workers(scheduler, workers, device) as started,
    ):
        left = [
            Simulation(specification, task, started.on_gpu) for task in tasks if not writer.has(task.name)
        ]
        if left:
            _write_all(_prepare(specification, left, started, progress), writer, started, progress)
    return Path(out)


@dataclass(frozen=True)
class _Job:
    """A task whose pilot has run."""

    simulation: Simulation
    pilot: Pilot

    @cached_property
    def blocks(self) -> list[tuple[int, list[int]]]:
        """The index of each block's first trajectory, and the lengths of all of them."""
        task = self.simulation.task
        points = (
            _POINTS_PER_GPU_BATCH if self.simulation.on_gpu else _POINTS_PER_BLOCK // self.pilot.snapshots
        )
        size, lengths = max(1, points // task.grid**2), self.pilot.lengths(task)
        return [(first, lengths[first : first + size]) for first in range(0, len(lengths), size)]

    @cached_property
    def cost(self) -> float:
        """The work, in the progress bar's units: points times steps."""
        return self.simulation.task.grid**3 * self.pilot.duration(self.simulation.task)

    def write(self, writer: FamilyWriter, workers: Workers, advance: Callable[..., None]) -> None:
        settings, task, pilot = self.simulation.specification, self.simulation.task, self.pilot

        def simulate_block(block_id: tuple[int, ...]) -> np.ndarray:
            block = self.blocks[block_id[0]]
            fields = workers.run(self.simulation.snapshots, *block, pilot.time, pilot.decorrelation_time)
            advance(self.cost * len(fields) / task.count, f"viscosity {task.viscosity:g} on {task.grid}²")
            return fields

        sizes, side = tuple(sum(lengths) for _, lengths in self.blocks), (settings.resolution,)
        values = da.map_blocks(
            simulate_block,
            name=f"simulate-{task.name}",
            chunks=(sizes, side, side),
            meta=np.empty((0, 0, 0), np.float32),
        )
        parameters = {"viscosity": task.viscosity, "grid": task.grid, **pilot.parameters()}
        provenance = {"seed": settings.seed, "stream": list(task.stream)}
        writer.write(task.name, task.split, self._labelled(values), parameters | provenance)

    def _labelled(self, values: da.Array) -> xr.DataArray:
        task, side = self.simulation.task, values.shape[-1]
        positions = np.arange(side) * (FLOWS[self.simulation.specification.flow].length / side)
        lengths = self.pilot.lengths(task)
        return xr.DataArray(
            values,
            name="vorticity",
            dims=("sample", "y", "x"),
            coords={
                "y": ("y", positions, {"axis": "Y", "units": "m"}),
                "x": ("x", positions, {"axis": "X", "units": "m"}),
                "is_reference": ("sample", np.arange(task.count) >= task.pool),
                "block": ("sample", np.repeat(np.arange(len(lengths)), lengths)),
            },
            attrs={"long_name": "vorticity", "units": "s-1"},
        )


def _prepare(
    specification: Specification, simulations: Sequence[Simulation], workers: Workers, progress: bool
) -> list[_Job]:
    jobs = []
    with progress_bar("Running pilots", len(simulations), progress) as advance:
        for job in workers.threads.map(lambda each: _Job(each, workers.run(run_pilot, each)), simulations):
            jobs.append(job)
            advance()
    pilots = {job.simulation.task: job.pilot for job in jobs}
    warn_of_grids(specification, pilots)
    warn_of_regimes(pilots)
    return jobs


def _write_all(jobs: Sequence[_Job], writer: FamilyWriter, workers: Workers, progress: bool) -> None:
    """Write tasks in order, as many at once as it takes to keep the workers busy."""
    at_once = math.ceil(workers.slots / min(len(job.blocks) for job in jobs))
    with (
        progress_bar("Simulating", sum(job.cost for job in jobs), progress) as advance,
        ThreadPoolExecutor(at_once) as drivers,
    ):
        try:
            list(drivers.map(lambda job: job.write(writer, workers, advance), jobs))
        finally:
            workers.stop()
