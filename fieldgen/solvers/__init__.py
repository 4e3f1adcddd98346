"""A pseudo-spectral solver for two-dimensional Navier–Stokes flow on a periodic domain."""

from fieldgen.solvers._fields import random_vorticity, resample
from fieldgen.solvers.navier_stokes import NavierStokes2D

__all__ = ["NavierStokes2D", "random_vorticity", "resample"]
