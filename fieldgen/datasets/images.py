"""A released import path of `fieldgen.datasets.sources.images`."""

from fieldgen.datasets.sources.images import build_food101, build_quickdraw

__all__ = ["build_food101", "build_quickdraw"]
