"""Families of simulated fields, with one task for each choice of an equation's parameters."""

from fieldgen.datasets.sources.simulated._entries import build_navier_stokes, build_simulated
from fieldgen.datasets.sources.simulated.systems import System

__all__ = ["System", "build_navier_stokes", "build_simulated"]
