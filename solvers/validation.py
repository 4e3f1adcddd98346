"""Check the solver against exact solutions, its orders of convergence, and its conservation laws."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import numpy as np
import pandas as pd
from _peers import relative_error
from _results import publish, study_parser
from scipy.integrate import simpson

from fieldgen.solvers import NavierStokes2D, random_vorticity, resample


def smooth_flow(shape, seed=0):
    """A random flow with no wave above number 7."""
    return resample(resample(random_vorticity(64, seed=seed), 16), shape)


def exact_solutions(side):
    y, x = np.meshgrid(np.arange(side) / side, np.arange(2 * side) / (2 * side), indexing="ij")
    vortices = np.sin(2 * np.pi * y) * np.cos(4 * np.pi * x)
    decay = np.exp(-2 * (0.02 * ((2 * np.pi / 3) ** 2 + (4 * np.pi / 5) ** 2) + 0.1))
    forcing, rate = -4 * np.cos(8 * np.pi * y), 0.2 * 16 + 0.1
    cases = {
        "Taylor–Green decay on a 3×5 rectangle": (NavierStokes2D(0.02, 0.1, length=(3, 5)), vortices),
        "Laminar Kolmogorov flow from rest": (NavierStokes2D(0.2, 0.1, forcing), 0 * forcing),
    }
    answers = vortices * decay, forcing * -np.expm1(-2 * rate) / rate
    for (name, (solver, initial)), exact in zip(cases.items(), answers, strict=True):
        errors = {
            dtype: relative_error(solver.solve(initial.astype(dtype), 2.0), exact)
            for dtype in ("float64", "float32")
        }
        yield {"flow at time 2": name, **errors}


def order_in_time(side):
    solver, initial = NavierStokes2D(1e-2, 0.1, smooth_flow(side, 1)), smooth_flow(side)
    steps = 0.02 / 2 ** np.arange(5)
    converged = solver.solve(initial, 1.0, dt=steps[-1] / 8)
    errors = [relative_error(solver.solve(initial, 1.0, dt=dt), converged) for dt in steps]
    return pd.DataFrame({"dt": steps, "error": errors}), np.polyfit(np.log(steps), np.log(errors), 1)[0]


def chosen_steps(side):
    initial = resample(np.stack([random_vorticity(64, seed=seed) for seed in range(4)]), 2 * side)
    converged = NavierStokes2D(1e-3, cfl=0.25).solve(initial, 2.945)
    for cfl in (2.5, 2.0, 1.0):
        final = NavierStokes2D(1e-3, cfl=cfl).solve(initial.astype(np.float32), 2.945)
        yield {"cfl": cfl, "error": relative_error(final, converged)}


def convergence_in_space(side):
    def on(points):
        return resample(NavierStokes2D(2e-2).solve(smooth_flow(points), 1.0, dt=0.005), 4 * side)

    converged = on(4 * side)
    for points in (side * eighths // 8 for eighths in (4, 6, 8, 12, 16, 24)):
        yield {"side": points, "error": relative_error(on(points), converged)}


def products(solver, first, second):
    """The means of u₁·u₂ and of ω₁ ω₂. For one field with itself, twice its energy and its enstrophy."""
    velocities = sum(a * b for a, b in zip(solver.velocity(first), solver.velocity(second), strict=True))
    return np.stack([velocities.mean(axis=(-2, -1)), (first * second).mean(axis=(-2, -1))])


def conservation(side):
    solver, initial = NavierStokes2D(0), smooth_flow(side)
    for dt in (1e-2, 1e-3):
        final = solver.solve(initial, 2.0, dt=dt)
        energy, enstrophy = abs(products(solver, final, final) / products(solver, initial, initial) - 1)
        yield {"dt": dt, "energy": energy, "enstrophy": enstrophy}


def budgets(side):
    forcing, times = smooth_flow(side, 1), np.linspace(0, 1, 201)
    solver = NavierStokes2D(1e-2, 0.1, forcing)
    flow = solver.trajectory(smooth_flow(side), times, dt=2.5e-3)
    modes = np.fft.fftfreq(side, 1 / side)
    laplacian = np.fft.ifft2(-(modes[:, None] ** 2 + modes**2) * np.fft.fft2(flow)).real
    sources = {"forcing": forcing, "viscosity": solver.viscosity * laplacian, "drag": -solver.drag * flow}
    terms = {name: simpson(products(solver, flow, source), x=times) for name, source in sources.items()}
    change = np.diff(products(solver, flow, flow)[:, [0, -1]])[:, 0] / 2
    residual = change - sum(terms.values())
    return pd.DataFrame({"budget": ["energy", "enstrophy"], "change": change, **terms, "residual": residual})


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="small grids; saves nothing")
    smoke = parser.parse_args().smoke
    side = 32 if smoke else 64
    errors, order = order_in_time(side)
    publish(
        "Validation of the solver",
        f"Errors are relative L2. Runs are in float64 on {side}² unless stated.",
        f"## Exact solutions\n\nOn {side}×{2 * side} points.",
        pd.DataFrame(exact_solutions(side)),
        f"## Order in time\n\nForced flow with drag, at time 1. The fitted order is {order:.2f}.",
        errors,
        f"## The chosen step\n\nFour flows at viscosity 1e-3 and time 2.945, in float32 on {2 * side}², "
        "against `cfl=0.25` in float64.",
        pd.DataFrame(chosen_steps(side)),
        f"## Convergence in space\n\nViscosity 2e-2 at time 1, against {4 * side}².",
        pd.DataFrame(convergence_in_space(side)),
        "## Conservation\n\nThe relative change by time 2, without viscosity.",
        pd.DataFrame(conservation(side)),
        "## Budgets\n\nThe change over one time unit, and the time integral of each term.",
        budgets(side),
        save=not smoke,
    )


if __name__ == "__main__":
    main()
