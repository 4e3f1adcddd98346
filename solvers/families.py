"""Check the builder's choices: each flow's grid, and the spin-up and spacing of stationary flows."""

import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import numpy as np
import pandas as pd
from _peers import relative_error
from _results import publish, study_parser

from fieldgen.datasets.sources.simulated.pilot import autocorrelation, run_pilot
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import plan_sweep
from fieldgen.solvers import resample

# Preset, viscosity and stored side. Most are near the lowest viscosity that their grid is chosen for.
GRIDS = [
    ("quick", 1e-3, 32),
    ("quick", 2.5e-3, 32),
    ("quick", 6.8e-3, 32),
    ("quick", 7e-2, 32),
    ("paper", 1e-3, 128),
    ("kolmogorov", 4.5e-3, 32),
    ("kolmogorov", 1e-2, 32),
    ("fno", 2.5e-5, 64),
    ("fno", 1e-4, 32),
]
STATIONARY = [
    ("kolmogorov", 1e-2, 32),
    ("kolmogorov", 2e-2, 32),
    ("kolmogorov", 6e-2, 24),
    ("fno", 1e-3, 24),
    ("fno", 3e-4, 24),
]


def simulation_of(preset, viscosity, resolution, **changes):
    changes["resolution"] = resolution
    sweep = plan_sweep("navier_stokes", preset, changes, tasks={"train": {"viscosity": viscosity}})
    return Simulation(sweep.sampling, *sweep.tasks)


def grid_error(preset, viscosity, resolution):
    simulation = simulation_of(preset, viscosity, resolution)
    pilot, grid = run_pilot(simulation), simulation.task.grid
    finer = replace(simulation, task=replace(simulation.task, grid=grid * 3 // 2))
    start, time = simulation.start(range(2)), pilot.time
    if pilot.regime != "transient":
        start, time = simulation.advance(start, time), 1.0
    stored, converged = (
        each.stored(each.advance(resample(start, each.task.grid), time)) for each in (simulation, finer)
    )
    row = {"preset": preset, "viscosity": viscosity, "stored": resolution, "grid": grid}
    return row | {"enstrophy_tail": pilot.tail, "error": relative_error(stored, converged)}


def stationarity(preset, viscosity, resolution):
    simulation = simulation_of(preset, viscosity, resolution, stationary=True)
    pilot = run_pilot(simulation)
    row = {"preset": preset, "viscosity": viscosity, "regime": pilot.regime, "spin-up": pilot.time}
    if pilot.regime != "chaotic":
        return row
    fields = simulation.snapshots(100, [8] * 16, pilot.time, pilot.decorrelation_time)
    frames = fields.reshape(16, 8, *fields.shape[1:])
    enstrophy = np.square(frames).mean(axis=(2, 3))
    change = (enstrophy[:, 0] - enstrophy[:, 4:].mean(axis=1)) / enstrophy.mean()
    return row | {
        "spacing": pilot.decorrelation_time,
        "correlation of neighbours": float(autocorrelation(frames)[1]),
        "enstrophy, first snapshot against later": f"{change.mean():+.1%} ± {change.std(ddof=1) / 4:.1%}",
    }


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="one case of each; saves nothing")
    smoke = parser.parse_args().smoke
    publish(
        "Grids, spin-up and spacing of the families",
        "## Grids\n\nThe relative L2 error of two stored fields, against a grid 1.5 times finer. Kolmogorov "
        "flow is chaotic, so it is compared one time unit after a shared, spun-up state.",
        pd.DataFrame(grid_error(*case) for case in (GRIDS[3:4] if smoke else GRIDS)),
        "## Stationary flows\n\nPilots with `stationary = true`. The last two columns check them on "
        "16 other trajectories of eight snapshots; ± is one standard error.",
        pd.DataFrame(stationarity(*case) for case in (STATIONARY[2:3] if smoke else STATIONARY)),
        save=not smoke,
    )


if __name__ == "__main__":
    main()
