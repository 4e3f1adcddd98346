"""Compare fieldgen with exponax, jax-cfd and torchfsm on nonlinear solutions. Needs the `bench` extra."""

import os
import sys
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import numpy as np
import pandas as pd
from _peers import SOLVERS, relative_error, solvers_of
from _results import publish, study_parser

from fieldgen.datasets.sources.simulated.systems.cahn_hilliard import CahnHilliard
from fieldgen.datasets.sources.simulated.systems.gray_scott import GrayScott
from fieldgen.datasets.sources.simulated.systems.kuramoto_sivashinsky import KuramotoSivashinsky
from fieldgen.datasets.sources.simulated.systems.navier_stokes import NavierStokes
from fieldgen.datasets.sources.simulated.systems.swift_hohenberg import SwiftHohenberg
from fieldgen.solvers import resample

STEPS = 200
SYSTEMS = {
    "Navier–Stokes": NavierStokes(viscosity=1e-2, time=1),
    "Kuramoto–Sivashinsky": KuramotoSivashinsky(time=20),
    "Gray–Scott": GrayScott(time=200),
    "Swift–Hohenberg": SwiftHohenberg(quadratic=0.5, time=20),
    "Cahn–Hilliard": CahnHilliard(mean=0.1, time=20),
}


def compare(equation, side):
    system = SYSTEMS[equation]
    initial = resample(resample(system.initial(np.random.default_rng(0)), 16), side)[None]
    finals = {}
    for name in solvers_of(system):
        scheme = next(iter(SOLVERS[name].schemes))
        finals[name] = SOLVERS[name].prepare(scheme, side, system, system.time / STEPS)(initial, STEPS)
    ours = finals.pop("fieldgen")
    distances = {f"{name} {version(name)}": relative_error(final, ours) for name, final in finals.items()}
    row = {"equation": equation, "grid": f"{side}²", "time": system.time}
    return row | {"the initial field": relative_error(initial, ours), **distances}


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="two equations on one grid; saves nothing")
    smoke = parser.parse_args().smoke
    os.environ["JAX_ENABLE_X64"] = "1"
    import torch

    torch.set_default_dtype(torch.float64)
    names = ["Navier–Stokes", "Gray–Scott"] if smoke else SYSTEMS
    publish(
        "Agreement with other solvers",
        f"Relative L2 distances from fieldgen after {STEPS} equal steps from one random start, in float64. "
        "Each solver uses its scheme of highest order. The peers cut their spectra at slightly different "
        "modes, which matters less as the grid is refined.",
        pd.DataFrame(compare(name, side) for name in names for side in ([128] if smoke else [64, 128])),
        "exponax dealiases by the 2/3 rule here, as fieldgen does. Its Kuramoto–Sivashinsky equation has "
        "∂⁴/∂x⁴ + ∂⁴/∂y⁴ in place of ∇⁴, so it is given the symbol of ∇⁴. It has no beta plane, passive "
        "scalar or SQG.",
        save=not smoke,
    )


if __name__ == "__main__":
    main()
