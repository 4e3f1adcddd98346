"""Families of simulated two-dimensional turbulence, with one task for each viscosity."""

from fieldgen.datasets.sources.simulated._build import build_navier_stokes

__all__ = ["build_navier_stokes"]
