"""Incompressible flow, on a beta plane if asked.

In Basdevant's form (J. Comput. Phys. 50, 1983) the advection term needs only two products:

    −FT(u·∇ω) = (kx² − ky²) FT(u v) − kx ky FT(u² − v²)
"""

import math
from typing import Any

from fieldgen.solvers._arrays import as_number, as_sides, check_finite, check_not_negative
from fieldgen.solvers._equation import Equation, Length
from fieldgen.solvers._grid import Wavenumbers


def navier_stokes(
    viscosity: float = 1e-2,
    drag: float = 0.0,
    forcing: Any = None,
    *,
    beta: float = 0.0,
    length: Length = 2 * math.pi,
    cfl: float = 2.0,
) -> Equation:
    """∂ω/∂t + u·∇ω + β v = ν ∇²ω − drag ω + f, for the vorticity ω = ∂v/∂x − ∂u/∂y."""
    check_not_negative(viscosity=viscosity, drag=drag)
    check_finite(beta=beta)
    # No Rossby wave turns faster than β over the lowest wavenumber along x.
    fastest_wave = abs(beta) * as_sides(length)[1] / (2 * math.pi)
    return Equation(
        name=f"Navier–Stokes flow at viscosity {as_number(viscosity):g}",
        channels={"vorticity": "pseudoscalar"},
        linear=lambda k: -viscosity * k.squared - drag + 1j * beta * k.x * k.inverse_squared,
        inputs=velocity,
        pointwise=stresses,
        outputs=advection,
        forcing=forcing,
        length=length,
        advects=True,
        cfl=cfl,
        longest_step=1 / fastest_wave if beta else None,
        bounded=["vorticity"],
    )


def velocity(k: Wavenumbers, vorticity: Any) -> list[Any]:
    """û and v̂."""
    stream = vorticity * k.inverse_squared
    return [1j * k.y * stream, -1j * k.x * stream]


def stresses(u: Any, v: Any) -> list[Any]:
    """Basdevant's two products."""
    return [u * u - v * v, u * v]


def advection(k: Wavenumbers, normal: Any, shear: Any) -> Any:
    """−FT(u·∇ω), from the spectra of the stresses."""
    return (k.x**2 - k.y**2) * shear - k.x * k.y * normal
