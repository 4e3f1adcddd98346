"""A released import path of `fieldgen.datasets.sources.era5`."""

from fieldgen.datasets.sources.era5 import build_era5

__all__ = ["build_era5"]
