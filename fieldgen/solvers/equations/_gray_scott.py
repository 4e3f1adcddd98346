"""An autocatalytic reaction that forms spots and stripes (Pearson, Science 261, 1993)."""

from typing import Any

from fieldgen.solvers._arrays import as_number, check_not_negative
from fieldgen.solvers._equation import Equation, Length


def gray_scott(
    feed: float = 0.04,
    kill: float = 0.06,
    *,
    diffusivity_u: float = 2e-5,
    diffusivity_v: float = 1e-5,
    length: Length = 0.5,
    longest_step: float = 2.0,
) -> Equation:
    """∂u/∂t = Dᵤ ∇²u − u v² + feed (1 − u) and ∂v/∂t = Dᵥ ∇²v + u v² − (feed + kill) v.

    The state u = 1, v = 0 is stable, so patterns need seeds: patches near u = 1/2, v = 1/4.
    """
    check_not_negative(feed=feed, kill=kill, diffusivity_u=diffusivity_u, diffusivity_v=diffusivity_v)

    def reaction(u: Any, v: Any) -> list[Any]:
        """Feed and kill nearly cancel u v². Stepped together with it, they allow steps twice as long."""
        rate = u * v * v
        return [feed * (1 - u) - rate, rate - (feed + kill) * v]

    return Equation(
        name=f"the Gray–Scott reaction at feed {as_number(feed):g} and kill {as_number(kill):g}",
        channels={"substrate": "scalar", "activator": "scalar"},
        linear=lambda k: [-diffusivity_u * k.squared, -diffusivity_v * k.squared],
        pointwise=reaction,
        length=length,
        longest_step=longest_step,
    )
