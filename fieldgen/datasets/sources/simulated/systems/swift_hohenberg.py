"""∂u/∂t = growth u − (1 + ∇²)² u + quadratic u² − u³."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.pattern import Pattern
from fieldgen.solvers import Equation, equations

# Stripes, spots and their mixtures at 32×32, about five wavelengths across.
_SPLITS = {
    "train": {"growth": [0.2, 0.5, 0.2, 0.5, 0.2, 0.5], "quadratic": [0, 0, 0.4, 0.4, 1, 1], "reference": 0},
    "validation": {"growth": [0.35], "quadratic": [0.5]},
    "test": {"growth": [0.35, 0.3], "quadratic": [0, 0.9]},
    "ood_strong": {"growth": [0.8], "quadratic": [0]},
    "ood_holes": {"growth": [0.3], "quadratic": [-1]},
}


class SwiftHohenberg(Pattern):
    """Swift–Hohenberg convection patterns.

    Stripes of wavelength 2π, which give way to spots as `quadratic` rises.
    """

    time: PositiveFloat = 50.0
    length: PositiveFloat = 32.0
    growth: float = 0.3
    quadratic: float = 0.0
    longest_step: PositiveFloat | None = None

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        return equations.swift_hohenberg(
            self.growth, self.quadratic, length=self.length, longest_step=self.longest_step
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return 0.2 * self._noise(rng, 2)

    def points(self) -> float:
        return 1.5 * self.length
