"""Generators that learn nothing, which `compare` draws from the context and scores beside yours.

Each is called as `draw(context, count, seed, periodic=...)`, with arrays of axes (sample, [channel,] y, x).
They keep the links between channels, and leave NaN where every context field has it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fieldgen.evaluation.baselines._gaussians import gaussian, gaussian_blends, gaussian_copula
from fieldgen.evaluation.baselines._surrogates import copies, iaaft
from fieldgen.evaluation.baselines.examples import in_turn
from fieldgen.evaluation.baselines.linear_inverse import LinearInverseModel

__all__ = [
    "BASELINES",
    "Baseline",
    "LinearInverseModel",
    "gaussian",
    "gaussian_blends",
    "gaussian_copula",
    "iaaft",
    "in_turn",
]


class Baseline(NamedTuple):
    """A baseline's name in tables, and its function. A `fitted` one gets the aids that a model gets.

    One that moves `in_time` is drawn only beside sequences, and is a class like `LinearInverseModel`.
    """

    title: str
    draw: Callable[..., Any]
    fitted: bool = True
    in_time: bool = False


BASELINES = {
    "copy": Baseline("Copied context", copies, fitted=False),
    "gaussian": Baseline("Gaussian", gaussian),
    "copula": Baseline("Gaussian copula", gaussian_copula),
    "iaaft": Baseline("IAAFT", iaaft),
    "lim": Baseline("Linear inverse model", LinearInverseModel, in_time=True),
}
