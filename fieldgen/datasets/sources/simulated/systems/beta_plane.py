"""∂ω/∂t + u·∇ω + β v = ν ∇²ω."""

from typing import ClassVar

from pydantic import PositiveFloat

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.flow import PeakWavenumber, ViscousFlow
from fieldgen.solvers import Equation, equations

# Decaying eddies on a beta plane at 32×32. A larger beta gives narrower and straighter jets.
_SPLITS = {
    "train": {"beta": [2, 4, 6, 8, 11, 14], "reference": 0},
    "validation": {"beta": [5]},
    "test": {"beta": [3, 9.5]},
    "ood_low": {"beta": [0.5]},
    "ood_high": {"beta": [20]},
}


class BetaPlane(ViscousFlow):
    """Turbulence on a beta plane.

    Eddies that Rossby waves draw out into jets along x.
    """

    time: PositiveFloat = 6.0
    peak_wavenumber: PeakWavenumber = 4.0
    beta: float = 8.0

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, beta=self.beta, cfl=self.cfl)

    def symmetries(self) -> tuple[str, ...]:
        # Rossby waves travel one way along x.
        return tuple(name for name in super().symmetries() if name not in ("flip_x", "transpose"))
