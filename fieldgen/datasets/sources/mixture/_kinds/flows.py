"""Incompressible flows on a square of side 2π. The first component of each is its vorticity."""

from dataclasses import replace
from typing import Any

import numpy as np

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene, filtered
from fieldgen.solvers import NavierStokes2D, Wavenumbers, equations, random_vorticity


def decaying_turbulence(canvas: Canvas) -> Scene:
    """Unforced flow from random eddies, half of it with the eddy size and speed of Xu et al."""
    usual = canvas.chance(0.5)
    peak = 3.0 if usual else canvas.log_uniform(1.5, 6 * (canvas.side / 64) ** 0.7)
    least = _least_viscosity(canvas)
    viscosity = canvas.log_uniform(least, 7e-2 * min(3 / peak, 1) ** 2 if canvas.chance(0.5) else 5 * least)
    time = canvas.uniform(2.6, 4) if usual else canvas.log_uniform(2, 9) * (3 / peak) ** 0.5
    states = canvas.simulate(
        equations.navier_stokes(viscosity), _eddies(canvas, peak), time * np.array([0.55, 0.8, 1])
    )
    return Scene(states, {"viscosity": viscosity, "peak_wavenumber": peak, "time": time})


def vortices(canvas: Canvas) -> Scene:
    """Separate vortices of both signs that orbit, strip and merge with one another."""
    peak, viscosity = (
        canvas.log_uniform(3, canvas.side / 9),
        _least_viscosity(canvas) * canvas.uniform(0.7, 2),
    )
    seeds = canvas.smooth(canvas.side / peak)
    start = np.sign(seeds) * np.maximum(np.abs(seeds) - canvas.uniform(0.5, 1.5), 0)
    start = canvas.blurred(start - start.mean((1, 2), keepdims=True), 1)
    time = canvas.log_uniform(1.5, 5)
    start *= 0.6 / np.hypot(*NavierStokes2D().velocity(start)).mean()
    states = canvas.simulate(equations.navier_stokes(viscosity), start, time * np.array([0.4, 0.7, 1]))
    return Scene(states, {"viscosity": viscosity, "time": time})


def forced_turbulence(canvas: Canvas) -> Scene:
    """Flow driven by one steady random force. Half of the scenes keep the force's place, as a geography."""
    peak, drag = canvas.log_uniform(2, canvas.side / 10), canvas.log_uniform(0.03, 0.3)
    viscosity, time = _least_viscosity(canvas) * canvas.log_uniform(1.5, 6), canvas.uniform(4, 7)
    forcing = canvas.uniform(0.25, 0.5) * peak * canvas.band(canvas.side / peak, 0.2)[0]
    equation = equations.navier_stokes(viscosity, drag, forcing)
    states = canvas.simulate(equation, _eddies(canvas, 2.5), time * np.array([0.6, 0.8, 1]))
    parameters = {"viscosity": viscosity, "drag": drag, "peak_wavenumber": peak, "time": time}
    return Scene(canvas.shifted(states), parameters) if canvas.chance(0.5) else Scene(states, parameters, ())


def kolmogorov_flow(canvas: Canvas) -> Scene:
    """Flow driven by a steady shear force along x, which leaves it a mean flow."""
    bands, drag = int(canvas.rng.integers(2, 7)), canvas.log_uniform(0.05, 0.2)
    viscosity, time = _least_viscosity(canvas) * canvas.log_uniform(2, 7), canvas.uniform(5, 8)
    strength = canvas.uniform(0.4, 1) * bands
    equation = equations.navier_stokes(viscosity, drag, lambda _, y: -strength * np.cos(bands * y))
    states = canvas.simulate(equation, _eddies(canvas, 2.5), time * np.array([0.6, 0.8, 1]))
    parameters = {"viscosity": viscosity, "drag": drag, "bands": bands, "time": time}
    return Scene(states, parameters, ("shift_x",))


def beta_plane(canvas: Canvas) -> Scene:
    """Decaying eddies that Rossby waves draw out into jets."""
    peak, beta = canvas.log_uniform(2.5, 6), canvas.log_uniform(2, 12)
    viscosity, time = _least_viscosity(canvas) * canvas.log_uniform(0.8, 4), canvas.uniform(2.5, 5)
    equation = equations.navier_stokes(viscosity, beta=beta)
    states = canvas.simulate(equation, _eddies(canvas, peak), time * np.array([0.6, 0.8, 1]))
    return Scene(states, {"viscosity": viscosity, "beta": beta, "peak_wavenumber": peak, "time": time})


def passive_scalar(canvas: Canvas) -> Scene:
    """Decaying eddies that stir a dye, or an even gradient. The scalar is the second component."""
    peak, gradient, time = canvas.log_uniform(1.5, 4), float(canvas.chance(0.5)), canvas.uniform(1.5, 3)
    viscosity, diffusivity = (_least_viscosity(canvas) * canvas.log_uniform(1.5, 6) for _ in range(2))
    dye = (1 - gradient) * np.tanh(canvas.log_uniform(0.5, 4) * canvas.smooth(canvas.side / 2))
    equation = equations.passive_scalar(viscosity, diffusivity, gradient=gradient)
    start = np.stack([_eddies(canvas, peak), dye], 1)
    states = canvas.simulate(equation, start, time * np.array([0.6, 0.8, 1]))
    return Scene(states, {"viscosity": viscosity, "diffusivity": diffusivity, "gradient": gradient})


def sqg(canvas: Canvas) -> Scene:
    """Surface quasi-geostrophic fronts and filaments. The buoyancy is the second component."""
    peak, time, unit = canvas.log_uniform(2, 4.5), canvas.uniform(1.8, 3.5), canvas.side / (2 * np.pi)
    damping = canvas.log_uniform(0.3, 1.5) / (canvas.side / 3) ** 3.5
    equation = equations.sqg(0, hyperdiffusivity=damping)
    start = 0.6 * canvas.band(canvas.side / peak, 0.4)
    buoyancy = canvas.simulate(equation, start, time * np.array([0.6, 0.8, 1]))
    states = np.concatenate([filtered(buoyancy, canvas.k * unit), buoyancy], 2)
    return Scene(states, {"hyperdiffusivity": damping, "peak_wavenumber": peak, "time": time})


def plumes(canvas: Canvas) -> Scene:
    """Warm and cold patches that rise and sink in mushrooms. The buoyancy is the second component."""
    peak, time = canvas.log_uniform(1.5, 4), canvas.uniform(2, 4)
    viscosity, diffusivity = (_least_viscosity(canvas) * canvas.log_uniform(2, 6) for _ in range(2))
    passive: Any = equations.passive_scalar(viscosity, diffusivity, drag=canvas.log_uniform(0.05, 0.8))

    def outputs(k: Wavenumbers, normal: Any, shear: Any, carried: Any, lift: Any) -> list[Any]:
        turning, mixing = passive.outputs(k, normal, shear, carried)
        return [turning + lift, mixing]

    equation = replace(
        passive,
        pointwise=lambda u, v, slope_x, slope_y: [*passive.pointwise(u, v, slope_x, slope_y), slope_x],
        outputs=outputs,
        bounded=["scalar"],
        longest_step=0.1,
    )
    warmth = np.tanh(canvas.uniform(0.5, 2) * (canvas.smooth(canvas.side / peak) - canvas.uniform(0, 1.2)))
    start = np.stack([0.1 * _eddies(canvas, peak), warmth / warmth.std() / peak], 1)
    states = canvas.simulate(equation, start, time * np.array([0.6, 0.8, 1]))
    return Scene(states, {"viscosity": viscosity, "peak_wavenumber": peak, "time": time})


def shear_layers(canvas: Canvas) -> Scene:
    """Thin layers between opposed streams, which roll up into billows."""
    pairs, viscosity = int(canvas.rng.integers(1, 4)), _least_viscosity(canvas) * canvas.log_uniform(1, 3)
    width, time = canvas.uniform(1, 1.6) * (canvas.side / 64) ** 0.5, canvas.uniform(3, 5)
    y = np.arange(canvas.side)[:, None] + canvas.uniform(0.4, 1) * canvas.smooth(12 * width)
    wavenumber = 2 * np.pi * pairs / canvas.side
    stream = np.tanh(np.sin(wavenumber * y) / (wavenumber * width))
    start = -canvas.gradient(stream)[1] * canvas.side / (2 * np.pi)
    states = canvas.simulate(equations.navier_stokes(viscosity), start, time * np.array([0.6, 0.8, 1]))
    return Scene(canvas.shifted(states), {"viscosity": viscosity, "time": time})


def _least_viscosity(canvas: Canvas) -> float:
    """The viscosity that the canvas barely resolves, at speeds near 1."""
    return 1.8e-3 * (64 / canvas.side) ** 1.3


def _eddies(canvas: Canvas, peak: float) -> np.ndarray:
    draws = [
        random_vorticity(canvas.side, seed=canvas.rng, peak_wavenumber=peak) for _ in range(canvas.count)
    ]
    return np.array(draws, np.float32)
