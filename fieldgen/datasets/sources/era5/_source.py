"""What every source of ERA5 gives the builder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Source:
    """Fields that can be planned for and priced before any of them is downloaded."""

    outline: xr.DataArray
    """Lazy fields with the right times, channels and grid. Their values are never read."""
    fetch: Callable[[], xr.DataArray]
    """Makes the real lazy fields, which may mean waiting for a download."""
    facts: Callable[[np.ndarray], Mapping[str, str]]
    """The requests and the volume that it takes to get the samples in a mask."""
    provenance: Mapping[str, Any]
    """JSON data that changes whenever the values do. It is stored in the family."""
    read_bytes: int = 0
    """How much is decoded to make one chunk of the fields, if that is more than the chunk."""
