"""Reconstruct fields from partial observations of them, given a context."""

from fieldgen.io.stations import is_table
from fieldgen.sampling.reconstruction._reconstruction import Reconstruction, Reconstructor
from fieldgen.sampling.reconstruction._trials import Trial

__all__ = ["Reconstruction", "Reconstructor", "Trial", "is_table"]
