"""What a model that serves any grid must settle first: whether the grid wraps, and whether it fits."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import psutil
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import edges_wrap, grid_kind, on_earth

_BYTES_A_DENOISED_VALUE, _BYTES_A_CONTEXT_VALUE = 1200, 48
_STATED = {"periodic": (True, True), "globe": (False, True), "region": (False, False)}
_JUDGED = {
    (True, True): "Its edges join smoothly, so it is taken as periodic",
    (False, True): "Only its left and right edges join, so it is taken to wrap along x alone",
    (True, False): "Only its upper and lower edges join, so it is taken to wrap along y alone",
    (False, False): "Its edges do not join, so it is taken as a region",
}


def choose_wraps(fields: xr.DataArray, values: np.ndarray, periodic: bool | None) -> tuple[bool, bool]:
    """Whether the grid wraps along y and along x. `values` are the fields as (field, channel, y, x)."""
    if periodic and on_earth(fields):
        raise FieldgenError("A grid on the Earth does not wrap round both ways. Leave --periodic out.")
    if periodic is not None:
        return bool(periodic), bool(periodic)
    if (kind := grid_kind(fields)) in _STATED:
        return _STATED[kind]
    along_y, along_x = np.all([edges_wrap(channel) for channel in values.swapaxes(0, 1)], 0).tolist()
    warnings.warn(
        f"The context does not say whether its grid wraps round. {_JUDGED[along_y, along_x]}. To choose, "
        "pass --periodic or --no-periodic (in Python, periodic=True or False).",
        stacklevel=7,
    )
    return along_y, along_x


def check_memory(shape: Sequence[int], more: int = 0) -> None:
    """Refuse a context, (sample, [channel,] y, x), that cannot be served, before any of it is read.

    `more` is the bytes that the work needs beyond sampling's, for each value of a field.
    """
    needed = math.prod(shape[1:]) * (_BYTES_A_DENOISED_VALUE + more + _BYTES_A_CONTEXT_VALUE * shape[0])
    if needed > (free := psutil.virtual_memory().available):
        raise FieldgenError(
            f"A context of shape {tuple(shape)} needs about {decimal(needed)} of memory, and {decimal(free)} "
            "is free. Give fewer fields (--context-size), fewer variables, or a part of the grid (--box)."
        )
