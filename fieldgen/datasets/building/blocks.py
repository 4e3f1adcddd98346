"""Moved."""

from fieldgen.datasets.blocks import months_of, split_in_time

__all__ = ["months_of", "split_in_time"]
