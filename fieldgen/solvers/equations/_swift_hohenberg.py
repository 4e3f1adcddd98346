"""The stripes and hexagons of convection near its onset."""

import math

from fieldgen.solvers._arrays import as_number, check_finite, check_positive
from fieldgen.solvers._equation import Equation, Length


def swift_hohenberg(
    growth: float = 0.3,
    quadratic: float = 0.0,
    *,
    wavenumber: float = 1.0,
    length: Length = 10 * math.pi,
    longest_step: float | None = None,
) -> Equation:
    """∂u/∂t = growth u − (wavenumber² + ∇²)² u + quadratic u² − u³.

    Stripes form where `quadratic` is near 0, and spots where it is large. Unless `longest_step` is given, it
    follows from the amplitude at which the pattern saturates.
    """
    check_finite(growth=growth, quadratic=quadratic)
    check_positive(wavenumber=wavenumber)
    return Equation(
        name=f"the Swift–Hohenberg equation at growth {as_number(growth):g}",
        channels={"amplitude": "scalar"},
        linear=lambda k: growth - (wavenumber**2 - k.squared) ** 2,
        pointwise=lambda u: u * u * (quadratic - u),
        length=length,
        longest_step=0.25 / max(0.5, growth + quadratic**2 / 2) if longest_step is None else longest_step,
    )
