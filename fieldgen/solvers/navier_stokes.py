"""Incompressible flow on a periodic rectangle, in vorticity form:

∂ω/∂t + u·∇ω + β v = ν ∇²ω − drag ω + f,      ω = ∂v/∂x − ∂u/∂y
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike

from fieldgen.solvers._arrays import Fields, as_fields, as_sides, library_of
from fieldgen.solvers._equation import Equation
from fieldgen.solvers._forcing import RandomForcing, Seed
from fieldgen.solvers._grid import Grid
from fieldgen.solvers.equations import navier_stokes


@dataclass(frozen=True, eq=False)
class NavierStokes2D:
    """A pseudo-spectral solver with 2/3 dealiasing, exact in viscosity and fourth order in time.

    Fields have axes (..., y, x). An array gives an array and a tensor gives a tensor, on the same device.
    float32 stays float32, half precision becomes float32, and all else is solved in float64.
    `viscosity`, `drag`, `beta` and the forcing may be tensors, and gradients then reach them.

    Parameters
    ----------
    viscosity
        The kinematic viscosity ν.
    drag
        The rate of linear drag.
    forcing
        The source of vorticity f: an array (y, x), a function of the arrays `x` and `y`, a function of those
        and the time `t`, or a `RandomForcing`.
    length
        The side of the domain, or its two sides (y, x).
    cfl
        The step times max(|u| kx + |v| ky) at the highest retained wavenumbers. Stable up to 2.8.
    beta
        The rate β at which the planet's vorticity rises along y.
    """

    viscosity: float = 1e-2
    drag: float = 0.0
    forcing: ArrayLike | Callable[..., ArrayLike] | RandomForcing | None = None
    _: KW_ONLY
    length: float | tuple[float, float] = 2 * math.pi
    cfl: float = 2.0
    beta: float = 0.0

    def __post_init__(self) -> None:
        self._equation()  # It refuses bad settings.

    def solve(
        self,
        vorticity: Fields,
        time: float,
        dt: float | None = None,
        *,
        start: float = 0.0,
        seed: Seed = None,
    ) -> Fields:
        """The vorticity after `time`. The arguments are those of `Equation.solve`.

        Each field takes the steps that `cfl` allows it, or else equal steps no longer than `dt`.
        """
        return self._equation().solve(vorticity, time, dt, start=start, seed=seed)

    def trajectory(
        self,
        vorticity: Fields,
        times: Iterable[float],
        dt: float | None = None,
        *,
        start: float = 0.0,
        seed: Seed = None,
    ) -> Fields:
        """The vorticity at each of `times` after `start`, with axes (..., time, y, x)."""
        return self._equation().trajectory(vorticity, times, dt, start=start, seed=seed)

    def velocity(self, vorticity: Fields) -> tuple[Fields, Fields]:
        """The velocity (u, v) along x and y, with no mean flow."""
        fields = as_fields(vorticity, "vorticity")
        grid, library = Grid((fields.shape[-2], fields.shape[-1]), as_sides(self.length)), library_of(fields)
        spectrum = library.fft.rfft2(fields)
        multipliers = library.asarray(grid.to_velocity, dtype=spectrum.dtype, device=spectrum.device)
        u, v = (library.fft.irfft2(multiplier * spectrum, grid.shape) for multiplier in multipliers)
        return u, v

    def _equation(self) -> Equation:
        return navier_stokes(
            self.viscosity, self.drag, self.forcing, beta=self.beta, length=self.length, cfl=self.cfl
        )
