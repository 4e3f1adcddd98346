"""Sample new fields from a trained run, given a context."""

from fieldgen.sampling._generator import Generator, load

__all__ = ["Generator", "load"]
