"""Navier–Stokes flow, and ∂θ/∂t + u·∇θ + gradient v = κ ∇²θ."""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.flow import ViscousFlow
from fieldgen.solvers import Equation, equations, random_vorticity

# Decaying eddies that stir an even gradient, at 32×32. The Schmidt number is 1/4 to 4 in training.
_SPLITS = {
    "train": {
        "viscosity": [0.004, 0.004, 0.008, 0.008, 0.016, 0.016],
        "diffusivity": [0.004, 0.016, 0.004, 0.032, 0.004, 0.032],
        "reference": 0,
    },
    "validation": {"viscosity": [0.006], "diffusivity": [0.012]},
    "test": {"viscosity": [0.008, 0.012], "diffusivity": [0.008, 0.02]},
    "ood_low": {"viscosity": [0.0025], "diffusivity": [0.0025]},
    "ood_high": {"viscosity": [0.03], "diffusivity": [0.06]},
}


class PassiveScalar(ViscousFlow):
    """Turbulence and a scalar that it stirs, as two channels.

    Eddies that stir an even `gradient` along y, or patches of `dye`, or both.
    """

    diffusivity: PositiveFloat = 1e-2
    gradient: float = 1.0
    dye: NonNegativeFloat = 0.0

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        if not (self.gradient or self.dye):
            raise FieldgenError("gradient and dye are both 0, so the scalar would stay 0. Raise one.")

        def sources(x: np.ndarray, y: np.ndarray) -> list[Any]:
            return [self._source(x, y), 0]

        return equations.passive_scalar(
            self.viscosity, self.diffusivity, self.drag, sources, gradient=self.gradient, cfl=self.cfl
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        vorticity = super().initial(rng)
        patches = random_vorticity(vorticity.shape, seed=rng, peak_wavenumber=1)
        return np.stack([vorticity, self.dye * np.tanh(patches / patches.std())])

    def points(self) -> float:
        return self._points_for(min(self.viscosity, self.diffusivity))

    def symmetries(self) -> tuple[str, ...]:
        return tuple(name for name in super().symmetries() if not (self.gradient and name == "transpose"))
