"""Families of local files. ERA5 is cut into regions by the same plan."""

from fieldgen.datasets.sources.files.build import build_files

__all__ = ["build_files"]
