"""One way to call fieldgen, exponax, jax-cfd and torchfsm on unforced flow in a square of side 2π.

`SOLVERS[name].prepare(scheme, side, viscosity, dt)` returns `run(fields, steps)`, which takes and gives
arrays (batch, y, x). Every peer stays in Fourier space between steps. The two JAX solvers are compiled
whole, once for each scheme and shape.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np


class Solver(NamedTuple):
    prepare: Callable
    # The evaluations of the nonlinear term in one step of each scheme. The most accurate comes first.
    schemes: dict[str, int]


def _fieldgen(scheme, side, viscosity, dt):
    from fieldgen.solvers import NavierStokes2D

    solver = NavierStokes2D(viscosity)
    return lambda fields, steps: solver.solve(fields, steps * dt, dt)


def _in_fourier_space(step, fields, steps):
    import jax

    def advance(field):
        final = jax.lax.fori_loop(0, steps, lambda _, state: step(state), jax.numpy.fft.rfft2(field))
        return jax.numpy.fft.irfft2(final)

    return jax.vmap(advance)(fields)


@cache
def _compiled_exponax():
    import equinox

    return equinox.filter_jit(lambda stepper, *rest: _in_fourier_space(stepper.step_fourier, *rest))


def _exponax(scheme, side, viscosity, dt):
    import exponax
    import jax.numpy as jnp

    stepper = exponax.stepper.NavierStokesVorticity(
        2, 2 * np.pi, side, jnp.asarray(dt), diffusivity=viscosity, order=int(scheme[-1])
    )
    # exponax indexes (x, y) and gives vorticity the opposite sign. The two differences cancel.
    run = _compiled_exponax()
    return lambda fields, steps: np.asarray(run(stepper, fields[:, None], jnp.asarray(steps)))[:, 0]


@cache
def _compiled_jax_cfd(scheme, side, viscosity):
    import jax
    from jax_cfd.base.grids import Grid
    from jax_cfd.spectral import equations, time_stepping

    equation = equations.NavierStokes2D(viscosity, Grid((side, side), domain=[(0, 2 * np.pi)] * 2))
    return jax.jit(lambda dt, *rest: _in_fourier_space(getattr(time_stepping, scheme)(equation, dt), *rest))


def _jax_cfd(scheme, side, viscosity, dt):
    run = _compiled_jax_cfd(scheme, side, viscosity)
    return lambda fields, steps: np.asarray(run(dt, fields.swapaxes(1, 2), steps)).swapaxes(1, 2)


def _torchfsm(scheme, side, viscosity, dt):
    import torch
    from torchfsm.integrator import ETDRKIntegrator, SETDRKIntegrator
    from torchfsm.mesh import MeshGrid
    from torchfsm.pde import NavierStokesVorticity

    operator = NavierStokesVorticity(1 / viscosity)
    operator.set_integrator(getattr(SETDRKIntegrator if scheme[0] == "S" else ETDRKIntegrator, scheme))
    operator.register_mesh(MeshGrid([(0, 2 * np.pi, side)] * 2), 1)
    # torchfsm collects garbage on every call. This keeps that from counting against it.
    gc.freeze()

    @torch.inference_mode()
    def run(fields, steps):
        initial = torch.from_numpy(fields.swapaxes(1, 2).copy())[:, None]
        return operator.integrate(initial, dt=dt, step=steps)[:, 0].numpy().swapaxes(1, 2)

    return run


SOLVERS = {
    "fieldgen": Solver(_fieldgen, {"ETDRK4": 4}),
    "exponax": Solver(_exponax, {"ETDRK4": 4, "ETDRK3": 3, "ETDRK2": 2, "ETDRK1": 1}),
    "jax-cfd": Solver(
        _jax_cfd,
        {
            "crank_nicolson_rk4": 5,
            "crank_nicolson_rk3": 3,
            "crank_nicolson_rk2": 2,
            "backward_forward_euler": 1,
        },
    ),
    "torchfsm": Solver(_torchfsm, {"SETDRK4": 4, "SETDRK3": 3, "ETDRK2": 2, "ETDRK1": 1}),
}


def relative_error(fields, reference):
    """The L2 distance over the reference's norm. It is infinite after a blow-up."""
    error = np.linalg.norm(np.asarray(fields, float) - reference) / np.linalg.norm(reference)
    return float(error) if np.isfinite(error) else np.inf
