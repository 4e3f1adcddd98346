"""The wrinkling of a flame front."""

from fieldgen.solvers._arrays import as_number, check_not_negative
from fieldgen.solvers._equation import Equation, Length


def kuramoto_sivashinsky(
    damping: float = 0.0, *, length: Length = 40.0, longest_step: float = 0.25, cfl: float = 2.0
) -> Equation:
    """∂h/∂t + ½ |∇h|² = −∇²h − ∇⁴h − damping h, with the mean of |∇h|² taken out so that h does not drift.

    Waves of length 2π√2, about 8.9, grow fastest. None grows if `damping` exceeds 1/4.
    """
    check_not_negative(damping=damping)
    return Equation(
        name=f"the Kuramoto–Sivashinsky equation at damping {as_number(damping):g}",
        channels={"height": "scalar"},
        linear=lambda k: k.squared - k.squared**2 - damping,
        inputs=lambda k, height: [1j * k.x * height, 1j * k.y * height],
        pointwise=lambda slope_x, slope_y: slope_x**2 + slope_y**2,
        outputs=lambda k, steepness: -0.5 * (k.squared > 0) * steepness,
        length=length,
        advects=True,
        cfl=cfl,
        longest_step=longest_step,
    )
