"""∂h/∂t + ½ |∇h|² = −∇²h − ∇⁴h − damping h."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.pattern import Pattern
from fieldgen.solvers import Equation, equations

# A wrinkled front at 32×32, four and a half of its fastest-growing waves across.
_SPLITS = {
    "train": {"damping": [0.02, 0.04, 0.06, 0.09, 0.12, 0.15], "reference": 0},
    "validation": {"damping": [0.075]},
    "test": {"damping": [0.03, 0.105]},
    "ood_low": {"damping": [0]},
    "ood_high": {"damping": [0.2]},
}


class KuramotoSivashinsky(Pattern):
    """The flame front of Kuramoto and Sivashinsky.

    A wrinkled front, whose cells grow more orderly as `damping` nears 1/4.
    """

    time: PositiveFloat = 60.0
    length: PositiveFloat = 40.0
    damping: NonNegativeFloat = 0.0
    cfl: PositiveFloat = 2.0
    longest_step: PositiveFloat = 0.25

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        return equations.kuramoto_sivashinsky(
            self.damping, length=self.length, longest_step=self.longest_step, cfl=self.cfl
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self._noise(rng, 3)

    def points(self) -> float:
        return 1.2 * self.length
