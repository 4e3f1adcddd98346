"""What a family can simulate: one file for each equation, and one line in `SYSTEMS`."""

from fieldgen.datasets.sources.simulated.systems import (
    beta_plane,
    cahn_hilliard,
    gray_scott,
    kuramoto_sivashinsky,
    navier_stokes,
    passive_scalar,
    sqg,
    swift_hohenberg,
)
from fieldgen.datasets.sources.simulated.systems._system import System

SYSTEMS: dict[str, type[System]] = {
    "navier_stokes": navier_stokes.NavierStokes,
    "beta_plane": beta_plane.BetaPlane,
    "passive_scalar": passive_scalar.PassiveScalar,
    "sqg": sqg.SurfaceFlow,
    "kuramoto_sivashinsky": kuramoto_sivashinsky.KuramotoSivashinsky,
    "gray_scott": gray_scott.GrayScott,
    "swift_hohenberg": swift_hohenberg.SwiftHohenberg,
    "cahn_hilliard": cahn_hilliard.CahnHilliard,
}
"""Each is built by `fieldgen build NAME` and by `build_simulated(NAME, ...)`."""

__all__ = ["SYSTEMS", "System"]
