"""The equations that come with fieldgen. Each function returns an `Equation`."""

from fieldgen.solvers.equations._cahn_hilliard import cahn_hilliard
from fieldgen.solvers.equations._gray_scott import gray_scott
from fieldgen.solvers.equations._kuramoto_sivashinsky import kuramoto_sivashinsky
from fieldgen.solvers.equations._navier_stokes import navier_stokes
from fieldgen.solvers.equations._passive_scalar import passive_scalar
from fieldgen.solvers.equations._sqg import sqg
from fieldgen.solvers.equations._swift_hohenberg import swift_hohenberg

__all__ = [
    "cahn_hilliard",
    "gray_scott",
    "kuramoto_sivashinsky",
    "navier_stokes",
    "passive_scalar",
    "sqg",
    "swift_hohenberg",
]
