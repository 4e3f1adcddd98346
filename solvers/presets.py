"""Check how accurately the quick preset of each further equation is solved, and draw every task."""

import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import pandas as pd
from _peers import relative_error
from _results import publish, results_folder, study_parser
from matplotlib.figure import Figure

from fieldgen.datasets.sources.simulated.pilot import run_pilot
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import plan_sweep
from fieldgen.datasets.sources.simulated.systems import SYSTEMS
from fieldgen.solvers import resample


def refined_error(simulation, start, time):
    """The error of the stored fields, against a grid 1.5 times finer and steps at most half as long."""
    solver = simulation.solver
    finer = replace(solver, cfl=solver.cfl / 2, longest_step=solver.longest_step and solver.longest_step / 2)
    converged = simulation.stored(finer.solve(resample(start, simulation.task.grid * 3 // 2), time))
    return relative_error(simulation.stored(simulation.advance(start, time)), converged)


def study(name, simulation):
    task, start = simulation.task, simulation.start(range(2))
    time = task.system.time
    late = simulation.advance(start, 0.9 * time)
    field = simulation.stored(simulation.advance(late, time / 10))[0]
    return {
        "equation": name,
        "task": f"{task.split}\n" + ", ".join(f"{value:g}" for value in task.values.values()),
        "field": field.reshape(-1, *field.shape[-2:])[-1],
        "grid": task.grid,
        "tail": run_pilot(simulation).tail,
        "whole": refined_error(simulation, start, time),
        "last": refined_error(simulation, late, time / 10),
    }


def draw(tasks, path):
    rows = tasks.groupby("equation", sort=False)
    figure = Figure(figsize=(rows.size().max(), 1.25 * len(rows)), layout="constrained")
    for (name, row), axes in zip(rows, figure.subplots(len(rows), rows.size().max()), strict=True):
        for task, panel in zip(row.itertuples(), axes, strict=True):
            panel.imshow(task.field, "RdBu_r", origin="lower", interpolation="nearest")
            panel.set(xticks=[], yticks=[])
            panel.set_title(task.task, fontsize=7, pad=2)
        axes[0].set_ylabel(name.replace("_", "\n"), fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="one task; saves nothing")
    smoke = parser.parse_args().smoke
    names = ["swift_hohenberg"] if smoke else [name for name in SYSTEMS if name != "navier_stokes"]
    plans = {name: plan_sweep(name) for name in names}
    tasks = pd.DataFrame(
        study(name, Simulation(plan.sampling, task))
        for name, plan in plans.items()
        for task in plan.tasks[: 1 if smoke else None]
    )
    columns = {
        "grids": ("grid", lambda grids: ", ".join(map(str, sorted(set(grids))))),
        "largest tail": ("tail", "max"),
        "whole run, median": ("whole", "median"),
        "whole run, worst": ("whole", "max"),
        "last tenth, worst": ("last", "max"),
    }
    if not smoke:
        draw(tasks, results_folder() / "presets.png")
    publish(
        "Accuracy of the quick presets",
        "The relative L2 error of two stored fields of every task, against a grid 1.5 times finer and steps "
        "at most half as long. Chaos and merging patterns amplify any error over a whole run, so the last "
        "tenth of the time is also compared from a shared state. The tail is the pilot's share of the "
        "variance in the shortest retained waves.",
        tasks.groupby("equation", sort=False).agg(**columns).reset_index(),
        "![One field of every task](presets.png)",
        save=not smoke,
    )


if __name__ == "__main__":
    main()
