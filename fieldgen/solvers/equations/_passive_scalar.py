"""A tracer that a flow carries and does not feel."""

import math
from dataclasses import replace
from typing import Any

from fieldgen.solvers._arrays import as_number, check_finite, check_not_negative
from fieldgen.solvers._equation import Equation, Length
from fieldgen.solvers.equations._navier_stokes import advection, navier_stokes, stresses, velocity


def passive_scalar(
    viscosity: float = 1e-2,
    diffusivity: float = 1e-2,
    drag: float = 0.0,
    forcing: Any = None,
    *,
    gradient: float = 0.0,
    beta: float = 0.0,
    length: Length = 2 * math.pi,
    cfl: float = 2.0,
) -> Equation:
    """Navier–Stokes flow and a second channel θ, with ∂θ/∂t + u·∇θ + gradient v = κ ∇²θ + f.

    θ is the departure from a background that rises along y at the rate `gradient`. `forcing` holds the source
    of vorticity and that of θ.
    """
    check_not_negative(diffusivity=diffusivity)
    check_finite(gradient=gradient)
    flow = navier_stokes(viscosity, drag, forcing, beta=beta, length=length, cfl=cfl)
    return replace(
        flow,
        name=f"a passive scalar at viscosity {as_number(viscosity):g} "
        f"and diffusivity {as_number(diffusivity):g}",
        # A mirror that turns the background over also changes the sign of the departure from it.
        channels={"vorticity": "pseudoscalar", "scalar": "y" if gradient else "scalar"},
        linear=lambda k: [flow.linear(k), -diffusivity * k.squared],
        inputs=lambda k, vorticity, scalar: [*velocity(k, vorticity), 1j * k.x * scalar, 1j * k.y * scalar],
        pointwise=lambda u, v, slope_x, slope_y: [*stresses(u, v), u * slope_x + v * (slope_y + gradient)],
        outputs=lambda k, normal, shear, carried: [advection(k, normal, shear), -carried],
        bounded=["vorticity"] if gradient else ["vorticity", "scalar"],
    )
