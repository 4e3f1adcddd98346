"""The optional parts of the install, and what to run when one is missing."""

from importlib import import_module
from types import ModuleType

from fieldgen.core.errors import FieldgenError

# Each extra of pyproject.toml: its job, and the packages that it brings, by the modules that they provide.
EXTRAS = {
    "grib": ("Reading GRIB", {"cfgrib": "cfgrib", "eccodes": "eccodes"}),
    "geotiff": ("Reading GeoTIFF, or a TIFF that is no picture,", {"rioxarray": "rioxarray"}),
    "cds": (
        "Downloading from the Climate Data Store",
        {"cdsapi": "cdsapi", "ecmwf.datastores": "ecmwf-datastores-client"},
    ),
    "cluster": ("Working on several processes or a cluster", {"distributed": "distributed"}),
    "tensorboard": ("Logging to TensorBoard", {"tensorboard": "tensorboard"}),
}


def require(module: str) -> ModuleType:
    """Import a module that an extra brings."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        extra, job, packages = next((name, *about) for name, about in EXTRAS.items() if module in about[1])
        raise FieldgenError(
            f'{job} needs the extra `{extra}`. Run `pip install ".[{extra}]"` in a clone of fieldgen, or '
            f"`pip install {' '.join(packages.values())}` anywhere."
        ) from None
