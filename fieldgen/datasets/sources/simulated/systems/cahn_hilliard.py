"""∂c/∂t = mobility ∇²(c³ − c − width² ∇²c)."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.pattern import Pattern
from fieldgen.solvers import Equation, equations

# A mixture that has separated, at 32×32: a labyrinth at mean 0, and droplets away from it.
_SPLITS = {
    "train": {"mean": [-0.3, -0.2, -0.1, 0.05, 0.15, 0.3], "reference": 0},
    "validation": {"mean": [-0.15]},
    "test": {"mean": [0, 0.25]},
    "ood_low": {"mean": [-0.4]},
    "ood_late": {"mean": [0.1], "time": [200]},
}


class CahnHilliard(Pattern):
    """The Cahn–Hilliard separation of a mixture.

    A labyrinth of two phases where `mean` is near 0, and droplets of the rarer one elsewhere.
    """

    time: PositiveFloat = 60.0
    length: PositiveFloat = 40.0
    mean: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    width: PositiveFloat = 1.0
    mobility: PositiveFloat = 1.0
    longest_step: PositiveFloat | None = None

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        return equations.cahn_hilliard(
            self.mobility, self.width, length=self.length, longest_step=self.longest_step
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + 0.2 * self._noise(rng, 3 * self.width)

    def points(self) -> float:
        return 1.2 * self.length / self.width
