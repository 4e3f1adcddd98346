"""What a family can simulate."""

from fieldgen.datasets.sources.simulated.systems import flows, patterns
from fieldgen.datasets.sources.simulated.systems._system import System

REACTIONS: dict[str, type[System]] = {
    "gray_scott": patterns.GrayScott,
    "swift_hohenberg": patterns.SwiftHohenberg,
    "cahn_hilliard": patterns.CahnHilliard,
}
SYSTEMS: dict[str, type[System]] = {
    "beta_plane": flows.BetaPlane,
    "passive_scalar": flows.PassiveScalar,
    "sqg": flows.SurfaceFlow,
    "kuramoto_sivashinsky": patterns.KuramotoSivashinsky,
    **REACTIONS,
}

__all__ = ["REACTIONS", "SYSTEMS", "System"]
