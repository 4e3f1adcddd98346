"""A plan whose tasks are cut from lazy fields, so that their sizes are known before any is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.datasets.writing import Plan


@dataclass(frozen=True)
class PlannedTask:
    """The names mean what they do in `Task`."""

    name: str
    split: str
    parameters: dict[str, Any]
    shape: tuple[int, int, int]
    is_reference: np.ndarray


@dataclass(frozen=True, kw_only=True)
class FilesPlan(Plan):
    """`fields` are those of the source, or of the first task."""

    tasks: Sequence[PlannedTask]
    fields: xr.DataArray
