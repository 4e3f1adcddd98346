"""∂θ/∂t + u·∇θ = κ ∇²θ, where the flow's vorticity is |k| θ̂."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat
from scipy import fft

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.flow import Flow
from fieldgen.solvers import Equation, equations

# Decaying surface quasi-geostrophic flow at 32×32.
_SPLITS = {
    "train": {"diffusivity": [0.004, 0.006, 0.009, 0.013, 0.02, 0.03], "reference": 0},
    "validation": {"diffusivity": [0.011]},
    "test": {"diffusivity": [0.005, 0.016]},
    "ood_low": {"diffusivity": [0.0025]},
    "ood_high": {"diffusivity": [0.05]},
}


class SurfaceFlow(Flow):
    """Surface quasi-geostrophic fronts and filaments.

    The start's velocity is that of the other flows.
    """

    diffusivity: PositiveFloat = 5e-3

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        return equations.sqg(self.diffusivity, self.drag, lambda x, y: self._source(x, y) / 4, cfl=self.cfl)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        vorticity = super().initial(rng)
        modes = fft.fftfreq(len(vorticity), 1 / len(vorticity))
        return fft.ifft2(fft.fft2(vorticity) / np.hypot(modes[:, None], modes).clip(1)).real

    def points(self) -> float:
        return self._points_for(self.diffusivity)

    def _damping(self) -> float:
        return self.diffusivity
