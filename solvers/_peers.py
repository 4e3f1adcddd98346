"""One way to call fieldgen, exponax, jax-cfd and torchfsm on an unforced system.

`SOLVERS[name].prepare(scheme, side, system, dt)` returns `run(fields, steps)`, which takes and gives arrays
(batch, [channel,] y, x). Every peer stays in Fourier space between steps. The two JAX solvers are compiled
whole, once for each scheme and shape.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fieldgen.datasets.sources.simulated.systems.cahn_hilliard import CahnHilliard
from fieldgen.datasets.sources.simulated.systems.gray_scott import GrayScott
from fieldgen.datasets.sources.simulated.systems.kuramoto_sivashinsky import KuramotoSivashinsky
from fieldgen.datasets.sources.simulated.systems.navier_stokes import NavierStokes
from fieldgen.datasets.sources.simulated.systems.swift_hohenberg import SwiftHohenberg


class Solver(NamedTuple):
    prepare: Callable
    # The evaluations of the nonlinear term in one step of each scheme. The most accurate comes first.
    schemes: dict[str, int]
    only_navier_stokes: bool = False


def _fieldgen(scheme, side, system, dt):
    solver = system.equation()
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


@cache
def _isotropic_kuramoto_sivashinsky():
    import exponax

    class Isotropic(exponax.stepper.KuramotoSivashinsky):
        """exponax has ∂⁴/∂x⁴ + ∂⁴/∂y⁴ in place of ∇⁴. The symbol is an array, so the cost is the same."""

        def _build_linear_operator(self, derivative_operator):
            laplacian = (derivative_operator**2).sum(axis=0, keepdims=True)
            return -laplacian - laplacian**2

    return Isotropic


def _exponax_stepper(system):
    """The stepper's class and its parameters."""
    from exponax.stepper import NavierStokesVorticity, reaction

    match system:
        case NavierStokes():
            # exponax indexes (x, y) and gives vorticity the opposite sign. The two differences cancel.
            return NavierStokesVorticity, {"diffusivity": system.viscosity}
        case KuramotoSivashinsky():
            return _isotropic_kuramoto_sivashinsky(), {}
        case GrayScott():
            return reaction.GrayScott, {
                "feed_rate": system.feed,
                "kill_rate": system.kill,
                "diffusivity_1": system.diffusivity_u,
                "diffusivity_2": system.diffusivity_v,
            }
        case SwiftHohenberg():
            polynomial = 0.0, 0.0, system.quadratic, -1.0
            return reaction.SwiftHohenberg, {
                "reactivity": system.growth,
                "polynomial_coefficients": polynomial,
            }
        case CahnHilliard():
            return reaction.CahnHilliard, {"diffusivity": system.mobility, "gamma": system.width**2}


def _exponax(scheme, side, system, dt):
    import jax.numpy as jnp

    kind, parameters = _exponax_stepper(system)
    length, run = system.equation().length, _compiled_exponax()
    stepper = kind(
        2, length, side, jnp.asarray(dt), order=int(scheme[-1]), dealiasing_fraction=2 / 3, **parameters
    )
    return lambda fields, steps: np.asarray(
        run(stepper, fields.reshape(len(fields), -1, side, side), jnp.asarray(steps))
    ).reshape(fields.shape)


@cache
def _compiled_jax_cfd(scheme, side, viscosity):
    import jax
    from jax_cfd.base.grids import Grid
    from jax_cfd.spectral import equations, time_stepping

    equation = equations.NavierStokes2D(viscosity, Grid((side, side), domain=[(0, 2 * np.pi)] * 2))
    return jax.jit(lambda dt, *rest: _in_fourier_space(getattr(time_stepping, scheme)(equation, dt), *rest))


def _jax_cfd(scheme, side, system, dt):
    run = _compiled_jax_cfd(scheme, side, system.viscosity)
    return lambda fields, steps: np.asarray(run(dt, fields.swapaxes(1, 2), steps)).swapaxes(1, 2)


def _torchfsm(scheme, side, system, dt):
    import torch
    from torchfsm.integrator import ETDRKIntegrator, SETDRKIntegrator
    from torchfsm.mesh import MeshGrid
    from torchfsm.pde import NavierStokesVorticity

    operator = NavierStokesVorticity(1 / system.viscosity)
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
        only_navier_stokes=True,
    ),
    "torchfsm": Solver(
        _torchfsm, {"SETDRK4": 4, "SETDRK3": 3, "ETDRK2": 2, "ETDRK1": 1}, only_navier_stokes=True
    ),
}


def solvers_of(system):
    """The names of the solvers that are run on a system."""
    is_flow = isinstance(system, NavierStokes)
    return [name for name, solver in SOLVERS.items() if is_flow or not solver.only_navier_stokes]


def relative_error(fields, reference):
    """The L2 distance over the reference's norm. It is infinite after a blow-up."""
    error = np.linalg.norm(np.asarray(fields, float) - reference) / np.linalg.norm(reference)
    return float(error) if np.isfinite(error) else np.inf
