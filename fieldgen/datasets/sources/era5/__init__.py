"""ERA5 from the public Zarr stores, the Climate Data Store or local files, as a family of regions."""

from fieldgen.datasets.sources.era5.build import build_era5

__all__ = ["build_era5"]
