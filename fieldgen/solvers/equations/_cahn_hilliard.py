"""The separation of a mixture into two phases."""

from fieldgen.solvers._arrays import as_number, check_positive
from fieldgen.solvers._equation import Equation, Length


def cahn_hilliard(
    mobility: float = 1.0, width: float = 1.0, *, length: Length = 40.0, longest_step: float | None = None
) -> Equation:
    """∂c/∂t = mobility ∇²(c³ − c − width² ∇²c), whose phases are c = ±1.

    The mean of c is conserved, and a flat interface is tanh(x / (√2 width)). Unless `longest_step` is given,
    it is width² / (2 mobility).
    """
    check_positive(mobility=mobility, width=width)
    return Equation(
        name=f"the Cahn–Hilliard equation at width {as_number(width):g}",
        channels={"concentration": "scalar"},
        # c³ − c is split as c + (c³ − 2c). The first part is stiff inside the phases, and is then exact.
        linear=lambda k: -mobility * k.squared * (1 + width**2 * k.squared),
        pointwise=lambda c: c * (c * c - 2),
        outputs=lambda k, potential: -mobility * k.squared * potential,
        length=length,
        longest_step=width**2 / (2 * mobility) if longest_step is None else longest_step,
    )
