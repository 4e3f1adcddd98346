"""Turbulent flows. Their rules for the grid are fitted to solvers/results/families.md.

A start is drawn on a grid of its own, so that a finer solver or a finer store shows the same one.
"""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy import fft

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


class NavierStokes(Flow):
    viscosity: PositiveFloat = 4e-3

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, cfl=self.cfl)

    def points(self) -> float:
        return self._points_for(self.viscosity)

    def _damping(self) -> float:
        return self.viscosity


class FourierOperatorFlow(NavierStokes):
    """The flow of Li et al. (arXiv 2010.08895), on the unit square."""

    forcing: NonNegativeFloat = 0.1

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, length=1.0, cfl=self.cfl)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Mode variance 2 · 7³ (4π² k² + 49)^(−5/2), and no mean."""
        side = 256
        k_squared = fft.fftfreq(side, 1 / side)[:, None] ** 2 + np.arange(side // 2 + 1) ** 2
        amplitudes = math.sqrt(2 * 7**3) * (4 * np.pi**2 * k_squared + 49) ** -1.25 * (k_squared > 0)
        return fft.irfft2(fft.rfft2(rng.standard_normal((side, side))) * amplitudes) * side

    def points(self) -> float:
        return max(0.6 / self.viscosity**0.5, 48)

    def symmetries(self) -> tuple[str, ...]:
        return ()  # The forcing is unchanged only by shifts along a diagonal.

    def _damping(self) -> float:
        return self.viscosity * (2 * np.pi) ** 2

    def _source(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.forcing * (np.sin(2 * np.pi * (x + y)) + np.cos(2 * np.pi * (x + y)))


class BetaPlane(NavierStokes):
    """Eddies that Rossby waves draw out into jets along x."""

    time: PositiveFloat = 6.0
    peak_wavenumber: PeakWavenumber = 4.0
    beta: float = 8.0

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, beta=self.beta, cfl=self.cfl)

    def symmetries(self) -> tuple[str, ...]:
        # Rossby waves travel one way along x.
        return tuple(name for name in super().symmetries() if name not in ("flip_x", "transpose"))


class PassiveScalar(NavierStokes):
    """Eddies that stir an even `gradient` along y, or patches of `dye`, or both."""

    diffusivity: PositiveFloat = 1e-2
    gradient: float = 1.0
    dye: NonNegativeFloat = 0.0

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


class SurfaceFlow(Flow):
    """Surface quasi-geostrophic fronts and filaments. The start's velocity is that of the other flows."""

    diffusivity: PositiveFloat = 5e-3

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
