"""Families of pictures, with one task for each class."""

from fieldgen.datasets.sources.images.food101 import build_food101
from fieldgen.datasets.sources.images.quickdraw import build_quickdraw

__all__ = ["build_food101", "build_quickdraw"]
