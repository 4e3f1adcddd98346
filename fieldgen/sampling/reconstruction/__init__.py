"""Reconstruct fields from partial observations of them, given a context."""

from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._reconstruction import Reconstruction
from fieldgen.sampling.reconstruction._reconstructor import Reconstructor, check_own_context
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction._trials import Trial
from fieldgen.sampling.reconstruction.kinds import KINDS

__all__ = [
    "KINDS",
    "Observations",
    "Reconstruction",
    "Reconstructor",
    "Rows",
    "Target",
    "Trial",
    "check_own_context",
]
