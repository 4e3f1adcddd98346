"""The optional parts of the install, and what to run when one is missing."""

from importlib import import_module
from types import ModuleType

from fieldgen.core.errors import FieldgenError

_EXTRAS = {
    "eccodes": ("grib", "Reading GRIB"),
    "cfgrib": ("grib", "Reading GRIB"),
    "rasterio": ("geotiff", "Reading GeoTIFF"),
    "cdsapi": ("cds", "Downloading from the Climate Data Store"),
    "distributed": ("cluster", "Working on several processes or a cluster"),
}


def require(module: str) -> ModuleType:
    """Import a module that an extra brings."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra, job = _EXTRAS[module]
        raise FieldgenError(
            f"{job} needs {error.name}, which is not installed. {how_to_install(extra)}"
        ) from None


def how_to_install(extra: str) -> str:
    return f"Run `pip install '.[{extra}]'` in your clone of fieldgen."
