"""Sample new fields from a trained run, given a context."""

from fieldgen.sampling._generator import Generator, load
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.options import Options

__all__ = ["FittedContext", "Generator", "Options", "load"]
