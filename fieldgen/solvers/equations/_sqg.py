"""Surface quasi-geostrophy (Held, Pierrehumbert, Garner and Swanson, J. Fluid Mech. 282, 1995)."""

import math
from typing import Any

from fieldgen.solvers._arrays import as_number, check_not_negative
from fieldgen.solvers._equation import Equation, Length
from fieldgen.solvers.equations._navier_stokes import velocity


def sqg(
    diffusivity: float = 1e-2,
    drag: float = 0.0,
    forcing: Any = None,
    *,
    hyperdiffusivity: float = 0.0,
    length: Length = 2 * math.pi,
    cfl: float = 2.0,
) -> Equation:
    """∂θ/∂t + u·∇θ = κ ∇²θ − hyperdiffusivity ∇⁴θ − drag θ + f, where the flow's vorticity is |k| θ̂.

    So a warm patch turns anticlockwise, and the buoyancy θ changes sign in a mirror, as vorticity does.
    """
    check_not_negative(diffusivity=diffusivity, drag=drag, hyperdiffusivity=hyperdiffusivity)
    return Equation(
        name=f"SQG flow at diffusivity {as_number(diffusivity):g}",
        channels={"buoyancy": "pseudoscalar"},
        linear=lambda k: -diffusivity * k.squared - hyperdiffusivity * k.squared**2 - drag,
        inputs=lambda k, buoyancy: [*velocity(k, k.norm * buoyancy), buoyancy],
        pointwise=lambda u, v, buoyancy: [u * buoyancy, v * buoyancy],
        outputs=lambda k, flux_x, flux_y: -1j * (k.x * flux_x + k.y * flux_y),
        forcing=forcing,
        length=length,
        advects=True,
        cfl=cfl,
        bounded=["buoyancy"],
    )
