"""Pseudo-spectral solvers for two-dimensional equations on a periodic domain."""

from fieldgen.solvers import equations
from fieldgen.solvers._equation import Equation
from fieldgen.solvers._fields import random_vorticity, resample
from fieldgen.solvers._forcing import RandomForcing
from fieldgen.solvers._grid import Wavenumbers
from fieldgen.solvers.navier_stokes import NavierStokes2D

__all__ = [
    "Equation",
    "NavierStokes2D",
    "RandomForcing",
    "Wavenumbers",
    "equations",
    "random_vorticity",
    "resample",
]
