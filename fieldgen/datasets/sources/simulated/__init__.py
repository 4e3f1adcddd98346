"""Families of simulated fields, with one task for each choice of an equation's parameters."""

from fieldgen.datasets.sources.simulated.build import build_navier_stokes, build_simulated
from fieldgen.datasets.sources.simulated.systems import SYSTEMS, System

__all__ = ["SYSTEMS", "System", "build_navier_stokes", "build_simulated"]
