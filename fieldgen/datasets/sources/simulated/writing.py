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

from fieldgen.core.outputs import PathLike
from fieldgen.core.progress import progress_bar
from fieldgen.datasets.sources.simulated._warnings import warn_of_grids, warn_of_regimes
from fieldgen.datasets.sources.simulated._workers import Workers, start_workers
from fieldgen.datasets.sources.simulated.pilot import Pilot, run_pilot
from fieldgen.datasets.sources.simulated.plan import Plan, Sampling
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.store.writer import FamilyWriter, write_family

# On a CPU, the points of all of a block's snapshots. On a GPU, the points that are stepped together.
_POINTS_PER_BLOCK = 2**18
_POINTS_PER_GPU_BATCH = 2**23


def write_plan(
    plan: Plan,
    out: PathLike,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    overwrite: bool,
    progress: bool = True,
) -> Path:
    """Simulate the tasks of a plan that `out` still lacks."""
    systems = [task.system for task in plan.tasks]
    is_vorticity = list(systems[0].equation().channels) == ["vorticity"]
    quantity = {"quantity": "vorticity"} if is_vorticity else {}
    with (
        write_family(
            out,
            tasks=[task.name for task in plan.tasks],
            specification=plan.specification,
            periodic=True,
            symmetries=[
                name for name in systems[0].symmetries() if all(name in each.symmetries() for each in systems)
            ],
            attrs={"kind": plan.kind, **quantity, "seed": plan.sampling.seed},
            overwrite=overwrite,
        ) as writer,
        start_workers(scheduler, workers, device) as started,
    ):
        left = [
            Simulation(plan.sampling, task, started.on_gpu)
            for task in plan.tasks
            if not writer.has(task.name)
        ]
        if left:
            _write_all(_prepare(plan.sampling, left, started, progress), writer, started, progress)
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
        settings, task, pilot = self.simulation.sampling, self.simulation.task, self.pilot

        def simulate_block(block_id: tuple[int, ...]) -> np.ndarray:
            block = self.blocks[block_id[0]]
            fields = workers.run(self.simulation.snapshots, *block, pilot.time, pilot.decorrelation_time)
            advance(self.cost * len(fields) / task.count, f"{task.label} on {task.grid}²")
            return fields

        sizes = tuple(sum(lengths) for _, lengths in self.blocks)
        channels = self.simulation.solver.channels
        shape = ([len(channels)] if len(channels) > 1 else []) + [settings.resolution] * 2
        values = da.map_blocks(
            simulate_block,
            name=f"simulate-{task.name}",
            chunks=(sizes, *((size,) for size in shape)),
            meta=np.empty((0,) * (1 + len(shape)), np.float32),
        )
        parameters = {**task.values, "grid": task.grid, **pilot.parameters()}
        provenance = {"seed": settings.seed, "stream": list(task.stream)}
        fields = self._labelled(values)
        writer.write(task.name, task.split, fields, parameters | provenance, mirror=list(channels.values()))

    def _labelled(self, values: da.Array) -> xr.DataArray:
        task, side, names = self.simulation.task, values.shape[-1], list(self.simulation.solver.channels)
        length_y, length_x = np.broadcast_to(self.simulation.solver.length, 2)
        lengths = self.pilot.lengths(task)
        coords = {
            "y": ("y", np.arange(side) * (length_y / side), {"axis": "Y", "units": "m"}),
            "x": ("x", np.arange(side) * (length_x / side), {"axis": "X", "units": "m"}),
            "is_reference": ("sample", np.arange(task.count) >= task.pool),
            "block": ("sample", np.repeat(np.arange(len(lengths)), lengths)),
        }
        if len(names) > 1:
            return xr.DataArray(values, coords | {"channel": names}, ("sample", "channel", "y", "x"), "state")
        attrs = {"long_name": names[0]} | ({"units": "s-1"} if names == ["vorticity"] else {})
        return xr.DataArray(values, coords, ("sample", "y", "x"), names[0], attrs)


def _prepare(
    sampling: Sampling, simulations: Sequence[Simulation], workers: Workers, progress: bool
) -> list[_Job]:
    jobs = []
    with progress_bar("Running pilots", len(simulations), progress) as advance:
        for job in workers.threads.map(lambda each: _Job(each, workers.run(run_pilot, each)), simulations):
            jobs.append(job)
            advance()
    pilots = {job.simulation.task: job.pilot for job in jobs}
    warn_of_grids(sampling, pilots)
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
