"""Recover a flow's viscosity from noisy snapshots, by gradient descent through the solver.

python recipes/recover_viscosity.py
"""

import argparse
import math

import numpy as np
import torch

from fieldgen.solvers import NavierStokes2D, random_vorticity

TIMES = (0.5, 1.0)


def recover(start, observed, guess, steps):
    """The viscosity whose flow from `start` comes closest to `observed`. Its logarithm keeps it positive."""
    logarithm = torch.tensor(math.log(guess), requires_grad=True)
    optimiser = torch.optim.Rprop([logarithm], lr=0.5)
    for step in range(steps):
        optimiser.zero_grad()
        simulated = NavierStokes2D(viscosity=logarithm.exp()).trajectory(start, TIMES)
        loss = (simulated - observed).square().mean()
        loss.backward()
        print(f"step {step:3}  viscosity {logarithm.exp().item():.5f}  squared error {loss.item():.3e}")
        optimiser.step()
    return logarithm.exp().item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--viscosity", type=float, default=0.004, help="the truth")
    parser.add_argument("--guess", type=float, default=0.05, help="where the descent starts")
    parser.add_argument("--noise", type=float, default=0.1, help="as a share of the snapshots' spread")
    parser.add_argument("--resolution", type=int, default=64)
    parser.add_argument("--steps", type=int, default=25)
    options = parser.parse_args(arguments)

    start = random_vorticity(options.resolution, seed=0)
    truth = NavierStokes2D(options.viscosity).trajectory(start, TIMES)
    observed = truth + options.noise * truth.std() * np.random.default_rng(1).standard_normal(truth.shape)
    found = recover(torch.tensor(start), torch.tensor(observed), options.guess, options.steps)
    print(f"Found {found:.5f}. The truth is {options.viscosity:.5f}.")
    return found


if __name__ == "__main__":
    main()
