"""Estimate a build's time and size without running it.

Pilots on a coarse grid give each task's simulated time and what a unit of it costs there. A short run on
the task's own grid then gives the factor between the two grids. A pattern's pilot keeps its own grid, as a
coarser one cannot hold it.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from fieldgen.datasets.sources.simulated._warnings import warn_of_regimes
from fieldgen.datasets.sources.simulated.pilot import run_pilot
from fieldgen.datasets.sources.simulated.plan import PlannedTask, Sampling
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import Sweep
from fieldgen.datasets.sources.simulated.systems.flow import Flow

_COARSE_GRID = 64
_STEPS_TIMED = 32


def estimate(sweep: Sweep) -> pd.DataFrame:
    """A row for each task, with its size before compression and its time on one core of this machine."""
    sampling = sweep.sampling
    coarse_settings = sampling.model_copy(update={"resolution": min(sampling.resolution, 32)})
    rows, pilots, step_costs = [], {}, {}
    for task in sweep.tasks:
        side = min(task.grid, _COARSE_GRID) if isinstance(task.system, Flow) else task.grid
        coarse = Simulation(coarse_settings, replace(task, grid=side))
        for each in (coarse.task, task):
            if each.grid not in step_costs:
                step_costs[each.grid] = _step_cost(sampling, each)
        pilots[task] = pilot = run_pilot(coarse)
        seconds = _seconds(partial(coarse.advance, coarse.start([0]), pilot.time))
        factor = task.grid * step_costs[task.grid] / (coarse.task.grid * step_costs[coarse.task.grid])
        rows.append(
            {
                "split": task.split,
                "task": task.name,
                "grid": task.grid,
                "fields": task.count,
                "trajectories": len(pilot.lengths(task)),
                "megabytes": 4e-6 * task.count * len(coarse.solver.channels) * sampling.resolution**2,
                "seconds": seconds / pilot.time * pilot.duration(task) * factor,
            }
        )
    warn_of_regimes(pilots)
    return pd.DataFrame(rows)


def describe(table: pd.DataFrame) -> str:
    """An estimate as text, with its totals."""
    rounded = table.to_string(
        index=False, formatters=dict.fromkeys(("megabytes", "seconds"), "{:,.1f}".format)
    )
    return (
        f"{rounded}\n{table['fields'].sum():,} fields take about {table['megabytes'].sum():,.1f} MB, and "
        f"about {table['seconds'].sum() / 60:,.1f} minutes on one core of this machine. Nothing was written."
    )


def _step_cost(sampling: Sampling, task: PlannedTask) -> float:
    """Seconds for some steps on a task's grid, without compilation and set-up."""
    simulation = Simulation(sampling, task)
    solve, dt = partial(simulation.solver.solve, simulation.start([0])), 1e-6
    one, many = (min(_seconds(partial(solve, n * dt, dt)) for _ in range(2)) for n in (1, 1 + _STEPS_TIMED))
    return max(many - one, many / 2)


def _seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
