"""A released import path of `fieldgen.datasets.sources.simulated`."""

from fieldgen.datasets.sources.simulated import build_navier_stokes

__all__ = ["build_navier_stokes"]
