"""Compare fieldgen with exponax, jax-cfd and torchfsm on one nonlinear flow. Needs the `bench` extra."""

import os
import sys
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import pandas as pd
from _peers import SOLVERS, relative_error
from _results import publish, study_parser

from fieldgen.solvers import random_vorticity, resample

VISCOSITY, TIME = 1e-2, 1.0


def compare(side, steps):
    initial = resample(resample(random_vorticity(64, seed=0), 16), side)[None]
    finals = {
        name: solver.prepare(next(iter(solver.schemes)), side, VISCOSITY, TIME / steps)(initial, steps)
        for name, solver in SOLVERS.items()
    }
    ours = finals.pop("fieldgen")
    distances = {f"{name} {version(name)}": relative_error(final, ours) for name, final in finals.items()}
    return {
        "grid": f"{side}²",
        "steps": steps,
        "the initial field": relative_error(initial, ours),
        **distances,
    }


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="one grid; saves nothing")
    smoke = parser.parse_args().smoke
    os.environ["JAX_ENABLE_X64"] = "1"
    import torch

    torch.set_default_dtype(torch.float64)
    publish(
        "Agreement with other solvers",
        f"Relative L2 distances from fieldgen, for decaying turbulence at viscosity {VISCOSITY:g} "
        f"and time {TIME:g}, in float64. Each solver uses its scheme of highest order. The peers cut their "
        "spectra at slightly different modes, which matters less as the grid is refined.",
        pd.DataFrame(compare(*case) for case in ([(128, 100)] if smoke else [(64, 100), (128, 100)])),
        save=not smoke,
    )


if __name__ == "__main__":
    main()
