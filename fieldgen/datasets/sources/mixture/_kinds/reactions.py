"""Named reaction–diffusion systems of two components."""

from typing import Any

import numpy as np

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene
from fieldgen.solvers import Equation, equations


def gray_scott(canvas: Canvas) -> Scene:
    """Spots, worms and holes that grow from seeds, at rates near the curve where the full state vanishes."""
    feed, time = canvas.uniform(0.022, 0.055), canvas.log_uniform(250, 600)
    kill, diffusivity = feed**0.5 / 2 - feed + canvas.uniform(-0.001, 0.004), canvas.log_uniform(0.06, 0.16)
    rates = {"diffusivity_u": diffusivity, "diffusivity_v": diffusivity / 2}
    equation = equations.gray_scott(feed, kill, **rates, length=canvas.side / canvas.zoom, longest_step=5)
    seeds = canvas.blurred(canvas.smooth(25 * canvas.zoom * diffusivity**0.5) > canvas.uniform(0, 0.7), 0.8)
    states = canvas.simulate(equation, np.stack([1 - seeds / 2, seeds / 4], 1), [0.6 * time, time])
    return Scene(states[:, :, ::-1], {"feed": feed, "kill": kill, "diffusivity": diffusivity, "time": time})


def excitable(canvas: Canvas) -> Scene:
    """Barkley's medium, whose pulses curl into spirals: ∂u/∂t = ∇²u + u (1 − u) (u − (v + b) / a) / ε."""
    a, b, delay = canvas.uniform(0.45, 0.8), canvas.uniform(0.005, 0.02), canvas.uniform(0.02, 0.035)
    front, time = canvas.zoom**0.5 * canvas.uniform(0.28, 0.45), canvas.uniform(3, 7)

    def reaction(u: Any, v: Any) -> list[Any]:
        return [u * (1 - u) * (u - (v + b) / a) / delay, u]

    equation = Equation(
        channels={"excitation": "scalar", "recovery": "scalar"},
        linear=lambda k: [-k.squared, -1 - 0.02 * k.squared],
        pointwise=reaction,
        length=canvas.side / front * delay**0.5,
        longest_step=1.2 * delay,
    )
    spacing = front * canvas.uniform(70, 130)
    start = (1 + np.tanh(4 * np.stack([canvas.smooth(spacing), canvas.smooth(spacing)], 1))) / 2
    start[:, 1] *= 0.6 * a
    states = canvas.simulate(equation, start, [0.6 * time, time])
    return Scene(states[:, :, ::-1] if canvas.chance(0.5) else states, {"a": a, "b": b, "time": time})


def ginzburg_landau(canvas: Canvas) -> Scene:
    """∂A/∂t = A + ∇²A − (1 + i twist) |A|² A: spirals around defects. The components are Re A, Im A, |A|."""
    twist, core, time = canvas.uniform(0.5, 1.6), canvas.length(0.7, 1.1), canvas.log_uniform(7, 16)

    def saturation(real: Any, imaginary: Any) -> list[Any]:
        power = real * real + imaginary * imaginary
        return [power * (twist * imaginary - real), -power * (imaginary + twist * real)]

    equation = Equation(
        channels={"real": "scalar", "imaginary": "scalar"},
        linear=lambda k: [1 - k.squared] * 2,
        pointwise=saturation,
        length=canvas.side / core,
        longest_step=0.35,
    )
    start = 0.3 * np.stack([canvas.smooth(6 * core) for _ in range(2)], 1)
    states = canvas.simulate(equation, start, [0.6 * time, time])
    states = np.concatenate([states, np.hypot(states[:, :, :1], states[:, :, 1:])], 2)
    return Scene(states[:, :, ::-1] if canvas.chance(0.4) else states, {"twist": twist, "time": time})


def brusselator(canvas: Canvas) -> Scene:
    """Turing's spots and stripes: ∂u/∂t = ∇²u + A − (B + 1) u + u² v and ∂v/∂t = D ∇²v + B u − u² v."""
    feed, ratio, wavelength = canvas.uniform(2.5, 4.5), canvas.uniform(6, 9), canvas.length(6, 11)
    rate = (1 + feed / ratio**0.5) ** 2 * canvas.uniform(1.1, 1.4)

    def reaction(u: Any, v: Any) -> list[Any]:
        """For departures from the steady state (A, B / A)."""
        exchange = (u + feed) ** 2 * (v + rate / feed) - rate * (u + feed)
        return [exchange, feed**2 * v - exchange]

    equation = Equation(
        channels={"activator": "scalar", "substrate": "scalar"},
        linear=lambda k: [-k.squared - 1, -ratio * k.squared - feed**2],
        pointwise=reaction,
        length=2 * np.pi * canvas.side / wavelength * (ratio**0.5 / feed) ** 0.5,
        longest_step=0.08,
    )
    start = np.stack([0.4 * canvas.band(wavelength, 0.4), np.zeros(canvas.shape)], 1)
    return Scene(
        canvas.simulate(equation, start, [4, 6]), {"feed": feed, "rate": rate, "wavelength": wavelength}
    )
