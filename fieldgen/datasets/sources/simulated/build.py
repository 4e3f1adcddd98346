"""Simulate a family: run each task's pilot, and then its trajectories, in blocks that go to the workers."""

from functools import partial
from itertools import chain, islice
from operator import call
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Spec
from fieldgen.core.workers import map_in_order, start_workers
from fieldgen.datasets.sources.simulated._symmetry import check_claims
from fieldgen.datasets.sources.simulated._warnings import warn_of_grids, warn_of_regimes
from fieldgen.datasets.sources.simulated.gpus import gpus_to_use
from fieldgen.datasets.sources.simulated.pilot import Pilot, resolved_pilot
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import Sweep, plan_sweep
from fieldgen.datasets.sources.simulated.systems import System
from fieldgen.datasets.store.task import Task
from fieldgen.datasets.writing import Plan, Tasks, Unwritten, write_plan

# On a CPU, the points of all of a block's snapshots. On a GPU, the points that are stepped together.
_POINTS_PER_BLOCK = 2**18
_POINTS_PER_GPU_BATCH = 2**23
_NONDIMENSIONAL = {"units": "1"}


def build_simulated(
    equation: str | type[System],
    out: PathLike,
    *,
    preset: str | None = None,
    spec: Spec = None,
    seed: int | None = None,
    interval: float | None = None,
    snapshots: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate an equation at several parameters, as a family. Repeating an interrupted build resumes it.

    Parameters
    ----------
    equation
        A name in `SYSTEMS`, such as "navier_stokes" or "sqg", or your own subclass of `System`.
    out
        The Zarr store to write.
    preset
        One of the system's `presets`. By default the one that `spec` names, or else "quick".
    spec
        A TOML file or a mapping, whose settings replace the preset's.
    seed
        Replaces the seed of the preset and of `spec`.
    interval, snapshots
        Store trajectories of `snapshots` fields (by default 16), with this time between them.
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
    sweep = plan_sweep(equation, preset, spec, {"seed": seed, "interval": interval, "snapshots": snapshots})
    return write_sweep(sweep, Output(out, "family", overwrite), workers, scheduler, device, progress)


def build_navier_stokes(out: PathLike, **options: Any) -> Path:
    """`build_simulated` for turbulence, whose presets are "quick", "paper", "kolmogorov" and "fno"."""
    return build_simulated("navier_stokes", out, **options)


def write_sweep(
    sweep: Sweep,
    output: Output,
    workers: int | None,
    scheduler: str | None,
    device: str | None,
    progress: bool = True,
) -> Path:
    """Simulate the tasks that the output still lacks."""
    if workers is None and scheduler is None:
        workers = gpus_to_use(device) or None
    first, *others = (task.system for task in sweep.tasks)
    symmetries = [name for name in first.symmetries() if all(name in each.symmetries() for each in others)]
    for task in sweep.tasks:
        check_claims(Simulation(sweep.sampling, task), symmetries)
    attrs: dict[str, Any] = {"kind": sweep.kind, "seed": sweep.sampling.seed}
    if first.equation().channels == {"vorticity": "pseudoscalar"}:
        attrs["quantity"] = "vorticity"
    if sweep.sampling.interval:
        attrs["snapshots"] = sweep.sampling.snapshots
    # The workers only simulate, and the store is written here, so a cluster needs no shared file system.
    with start_workers(workers, scheduler), dask.config.set(scheduler="synchronous"):
        names, make = [task.name for task in sweep.tasks], partial(_make, sweep, gpus_to_use(device) > 0)
        return write_plan(Plan(names, make, sweep.specification, True, symmetries, attrs), output, progress)


def _make(sweep: Sweep, on_gpu: bool, unwritten: Unwritten) -> Tasks:
    left = [Simulation(sweep.sampling, task, on_gpu) for task in sweep.tasks if task.name in unwritten.names]
    studied = []
    for simulation, pilot in map_in_order(resolved_pilot, left):
        studied.append((simulation, pilot))
        unwritten.advance(0, f"pilot {len(studied)} of {len(left)}")
    pilots = {simulation.task: pilot for simulation, pilot in studied}
    warn_of_grids(sweep.sampling, pilots)
    warn_of_regimes(pilots)

    blocks = [_blocks(*each) for each in studied]
    results = map_in_order(call, chain(*blocks))  # One queue, so that no worker idles at the end of a task.
    costs = np.array([task.grid**3 * pilot.duration(task) for task, pilot in pilots.items()])
    for (simulation, pilot), own, cost in zip(studied, blocks, costs / costs.mean(), strict=True):
        task, parts = simulation.task, []
        for number, values in enumerate(islice(results, len(own))):
            parts.append(_set_aside(values, unwritten.scratch / f"block-{number}"))
            unwritten.advance(cost * len(values) / task.count, f"{task.label} on {task.grid}²")
        yield _labelled(simulation, pilot, da.concatenate(parts))


def _blocks(simulation: Simulation, pilot: Pilot) -> list[partial[np.ndarray]]:
    """The calls that each simulate a few of a task's trajectories."""
    points = _POINTS_PER_GPU_BATCH if simulation.on_gpu else _POINTS_PER_BLOCK // pilot.snapshots
    size, lengths = max(1, points // simulation.task.grid**2), pilot.lengths(simulation.task)
    times = pilot.time, pilot.interval
    return [
        partial(simulation.snapshots, first, lengths[first : first + size], *times)
        for first in range(0, len(lengths), size)
    ]


def _set_aside(values: np.ndarray, file: Path) -> da.Array:
    """The values, lazily from a file, since a task may be larger than memory."""
    file.write_bytes(values.astype(np.float32).tobytes())
    read = dask.delayed(np.fromfile)(file, np.float32).reshape(values.shape)
    return da.from_delayed(read, values.shape, np.float32)


def _labelled(simulation: Simulation, pilot: Pilot, values: da.Array) -> Task:
    task, side, channels = simulation.task, values.shape[-1], simulation.solver.channels
    length_y, length_x = np.broadcast_to(simulation.solver.length, 2)
    lengths, names = pilot.lengths(task), list(channels)
    coords = {
        "y": ("y", np.arange(side) * (length_y / side), {"axis": "Y", **_NONDIMENSIONAL}),
        "x": ("x", np.arange(side) * (length_x / side), {"axis": "X", **_NONDIMENSIONAL}),
        "is_reference": ("sample", np.arange(task.count) >= task.pool),
        "block": ("sample", np.repeat(np.arange(len(lengths)), lengths)),
    }
    if simulation.sampling.interval:
        times = pilot.time + pilot.interval * np.concatenate([np.arange(length) for length in lengths])
        coords |= {"time": ("sample", times, _NONDIMENSIONAL), "trajectory": coords["block"]}
    if len(names) > 1:
        fields = xr.DataArray(values, coords | {"channel": names}, ("sample", "channel", "y", "x"), "state")
    else:
        attrs = {"long_name": names[0], **_NONDIMENSIONAL}
        fields = xr.DataArray(values, coords, ("sample", "y", "x"), names[0], attrs)
    parameters = {**task.values, "grid": task.grid, **pilot.parameters()}
    parameters |= {"seed": simulation.sampling.seed, "stream": list(task.stream)}
    return Task(task.name, task.split, parameters, fields, periodic=True, mirror=tuple(channels.values()))
