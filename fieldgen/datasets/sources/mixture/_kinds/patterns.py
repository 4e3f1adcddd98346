"""Random pattern-forming equations. Lengths are in units of the fastest-growing wave's 1 / k.

    ∂u/∂t = L u + P − |k|^a C + slope ∇·(|∇u|² ∇u)

    L = (b |k|^a − a |k|^b) / (b − a) − damping + i dispersion kx |k|²
    P = quadratic u² − cubic u³ − gradient |∇u|² − burgers u ∂u/∂x − swirl v·∇u,     v = ∇⊥ |k|^(−smoothing) u
    C = conserved_cubic u³ + conserved_quadratic u² + conserved_gradient |∇u|²

Kuramoto–Sivashinsky, Cahn–Hilliard and Swift–Hohenberg all have the powers (a, b) = (2, 4). No rescaling of
space, time or u changes a power, and `draw_powers` keeps away from these, so none of the three can be drawn.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fieldgen.datasets.sources.mixture._canvas import Canvas, Scene
from fieldgen.solvers import Equation, Wavenumbers


@dataclass(frozen=True)
class Terms:
    """The numbers of one equation."""

    a: float
    b: float
    damping: float = 0.0
    dispersion: float = 0.0
    quadratic: float = 0.0
    cubic: float = 0.0
    gradient: float = 0.0
    burgers: float = 0.0
    swirl: float = 0.0
    smoothing: float = 1.0
    conserved_cubic: float = 0.0
    conserved_quadratic: float = 0.0
    conserved_gradient: float = 0.0
    slope: float = 0.0


def draw_powers(canvas: Canvas) -> tuple[float, float]:
    """The powers (a, b) of the linear symbol, with a at least 0.4 from 2 or b at least 0.8 from 4."""
    while True:
        a = canvas.uniform(1, 3)
        b = a + canvas.uniform(1.2, 3.5)
        if abs(a - 2) >= 0.4 or abs(b - 4) >= 0.8:
            return a, b


def _maybe(canvas: Canvas, probability: float, low: float, high: float) -> float:
    return canvas.signed(low, high) * canvas.chance(probability)


def band_equation(canvas: Canvas) -> Scene:
    """A band of growing waves that a cubic term saturates: stripes, labyrinths and spots."""
    growth = canvas.log_uniform(0.15, 0.95)
    size = growth**0.5
    terms = Terms(
        *draw_powers(canvas),
        damping=1 - growth,
        cubic=1,
        quadratic=size * _maybe(canvas, 0.45, 0.4, 1.8),
        gradient=size * _maybe(canvas, 0.25, 0.3, 1.2),
        burgers=size * _maybe(canvas, 0.1, 0.5, 2),
        swirl=_maybe(canvas, 0.12, 0.5, 2),
        smoothing=canvas.uniform(0.5, 2),
    )
    time = canvas.log_uniform(5, 18) / growth
    return _solve(canvas, terms, canvas.length(4.8, 10), 0.3 * size, time, min(0.4 / growth, 1.5))


def conserved_equation(canvas: Canvas) -> Scene:
    """Long waves that grow while the mean is kept: domains and droplets that coarsen."""
    terms = Terms(
        *draw_powers(canvas),
        damping=abs(_maybe(canvas, 0.25, 0.05, 0.4)),
        conserved_cubic=1,
        conserved_quadratic=_maybe(canvas, 0.55, 0.3, 2),
        conserved_gradient=_maybe(canvas, 0.15, 0.2, 0.8),
        burgers=_maybe(canvas, 0.12, 0.2, 1),
        swirl=_maybe(canvas, 0.12, 0.3, 1),
        smoothing=canvas.uniform(1, 2),
    )
    return _solve(canvas, terms, canvas.length(5, 10), 0.5, canvas.log_uniform(5, 28), 0.35)


def gradient_equation(canvas: Canvas) -> Scene:
    """A surface that grows along its normal: chaotic or ordered cells with creases between them."""
    terms = Terms(
        *draw_powers(canvas),
        damping=abs(_maybe(canvas, 0.35, 0.03, 0.5)),
        dispersion=_maybe(canvas, 0.12, 0.2, 1),
        gradient=1,
        conserved_gradient=abs(_maybe(canvas, 0.15, 0.05, 0.4)),
        burgers=_maybe(canvas, 0.12, 0.1, 0.5),
        swirl=_maybe(canvas, 0.12, 0.1, 0.5),
    )
    # Creases blow up on a canvas with fewer than about nine cells to a wave.
    wavelength = max(canvas.length(5.8, 12), canvas.uniform(8.7, 10))
    time = canvas.log_uniform(6, 14) / (1 - terms.damping) ** 0.5
    return _solve(canvas, terms, wavelength, 0.6, time, min(0.19, 0.5 / (terms.a * terms.b) ** 0.5))


def advective_equation(canvas: Canvas) -> Scene:
    """Growing waves that carry themselves along: active turbulence, pulses and travelling fronts."""
    swirling = canvas.chance(0.6)
    terms = Terms(
        *draw_powers(canvas),
        damping=canvas.uniform(0, 0.4),
        dispersion=_maybe(canvas, 0.3, 0.2, 1.5),
        cubic=canvas.log_uniform(0.015, 0.15),
        quadratic=_maybe(canvas, 0.3, 0.05, 0.2),
        burgers=0 if swirling else canvas.uniform(0.7, 1.3),
        swirl=canvas.signed(0.7, 1.3) * swirling,
        smoothing=canvas.uniform(0.5, 2.5),
    )
    return _solve(canvas, terms, canvas.length(8, 15), 1, canvas.log_uniform(3.5, 8), 0.13)


def slope_equation(canvas: Canvas) -> Scene:
    """A surface that prefers one steepness: mounds, ridges and square cells."""
    terms = Terms(
        *draw_powers(canvas),
        damping=abs(_maybe(canvas, 0.4, 0.1, 0.6)),
        slope=1,
        gradient=_maybe(canvas, 0.4, 0.2, 1),
        conserved_gradient=_maybe(canvas, 0.3, 0.2, 0.8),
    )
    time = canvas.log_uniform(5, 12) / (1 - terms.damping)
    return _solve(canvas, terms, canvas.length(6, 12), 0.3, time, 0.22)


def equation(terms: Terms, length: float, step: float, stretch: np.ndarray) -> Equation:
    """The equation on a square of side `length`. `stretch` distorts the |k| of its symbols."""
    with_slopes = any((terms.gradient, terms.burgers, terms.swirl, terms.conserved_gradient, terms.slope))
    with_conserved = any((terms.conserved_cubic, terms.conserved_quadratic, terms.conserved_gradient))
    # Inside domains, the conserved cubic term is stiff. Its linear share moves to L, where it is exact.
    share = 2 * terms.conserved_cubic

    def norm(k: Wavenumbers) -> np.ndarray:
        return np.hypot(*(row[0] * k.x + row[1] * k.y for row in stretch))

    def linear(k: Wavenumbers) -> np.ndarray:
        a, b, q = terms.a, terms.b, norm(k)
        growth = (b * q**a - a * q**b) / (b - a) - terms.damping
        return growth - share * q**a + 1j * terms.dispersion * k.x * q**2

    def inputs(k: Wavenumbers, u: Any) -> list[Any]:
        stream = u * k.inverse_squared ** (terms.smoothing / 2)
        fields = [u, 1j * k.x * u, 1j * k.y * u, 1j * k.y * stream, -1j * k.x * stream]
        return fields[: 5 if terms.swirl else 3 if with_slopes else 1]

    def pointwise(u: Any, ux: Any = 0.0, uy: Any = 0.0, vx: Any = 0.0, vy: Any = 0.0) -> list[Any]:
        square, steepness = u * u, ux * ux + uy * uy
        carried = terms.burgers * ux * u + terms.swirl * (vx * ux + vy * uy)
        local = square * (terms.quadratic - terms.cubic * u) - terms.gradient * steepness - carried
        potential = square * (terms.conserved_cubic * u + terms.conserved_quadratic) - share * u
        results = [local, potential + terms.conserved_gradient * steepness]
        return [*results, steepness * ux, steepness * uy] if terms.slope else results[: 1 + with_conserved]

    def outputs(k: Wavenumbers, local: Any, potential: Any = 0, flux_x: Any = 0, flux_y: Any = 0) -> Any:
        # Without a cubic term to hold it, the mean would only drift.
        kept = (k.squared > 0) | bool(terms.cubic)
        return (
            kept * local - norm(k) ** terms.a * potential + 1j * terms.slope * (k.x * flux_x + k.y * flux_y)
        )

    return Equation(
        linear=linear, inputs=inputs, pointwise=pointwise, outputs=outputs, length=length, longest_step=step
    )


def _solve(canvas: Canvas, terms: Terms, wavelength: float, noise: float, time: float, step: float) -> Scene:
    """A quarter of the scenes run on, so that slow order has time to form."""
    time *= canvas.log_uniform(2, 6) if canvas.chance(0.25) else 1
    drawn = equation(terms, 2 * np.pi * canvas.side / wavelength, step, canvas.stretch(0.15, 1.6))
    states = canvas.simulate(drawn, noise * canvas.band(wavelength, 0.5), [0.6 * time, time])
    used = {name: value for name, value in asdict(terms).items() if value}
    return Scene(states, {**used, "wavelength": wavelength, "time": time})
