"""What turbulent flows share. Their rules for the grid were fitted to the presets of Navier–Stokes.

A start is drawn on a grid of its own, so that a finer solver or a finer store shows the same one.
"""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.simulated.systems._system import System
from fieldgen.datasets.store.symmetries import SYMMETRIES
from fieldgen.solvers import Equation, equations, random_vorticity

# The start is drawn on 64 points for every 3 of its peak wavenumber, and so on 8192 at most.
PeakWavenumber = Annotated[float, Field(ge=1, le=384)]


class Flow(System):
    """Random eddies on a square of side 2π, which decay or are driven by the force (forcing sin 4y, 0)."""

    time: PositiveFloat = 2.945
    drag: NonNegativeFloat = 0.0
    forcing: NonNegativeFloat = 0.0
    top_speed: PositiveFloat = 2.0
    peak_wavenumber: PeakWavenumber = 3.0
    cfl: PositiveFloat = 2.5

    oversampling: ClassVar[float] = 2

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        side = 64 * math.ceil(self.peak_wavenumber / 3)
        return random_vorticity(
            side, seed=rng, top_speed=self.top_speed, peak_wavenumber=self.peak_wavenumber
        )

    def symmetries(self) -> tuple[str, ...]:
        # A reflection negates the forcing, and so is a symmetry only together with a particular shift.
        return ("shift_x",) if self.forcing else SYMMETRIES

    def relaxation(self) -> float:
        """Four e-foldings of the longest wave's energy. A shorter watch can mistake a pause for the end."""
        if not self.forcing:
            raise FieldgenError(
                "stationary is true, but a decaying flow never is. Choose a forced flow, or set forcing."
            )
        return 2 / (self.drag + self._damping())

    @abstractmethod
    def _damping(self) -> float:
        """The rate at which diffusion damps the longest wave."""

    def _source(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The curl of the force."""
        return -4 * self.forcing * np.cos(4 * y)

    def _points_for(self, diffusion: float) -> float:
        peak = self.peak_wavenumber
        decaying = max(8 * peak + 1.3 * math.sqrt(self.top_speed * peak / diffusion), 16 * peak)
        return max(6.2 * self.forcing**0.25 / diffusion**0.5, decaying)


class ViscousFlow(Flow):
    """∂ω/∂t + u·∇ω = ν ∇²ω − drag ω + f."""

    viscosity: PositiveFloat = 4e-3

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, cfl=self.cfl)

    def points(self) -> float:
        return self._points_for(self.viscosity)

    def _damping(self) -> float:
        return self.viscosity
