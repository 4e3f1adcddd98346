"""PyTorch's .pt: a tensor or a dict of them, such as neuraloperator's `x` and `y`. No code is unpickled."""

import pickle
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.formats._companions import single_values, with_companions
from fieldgen.io.formats.lazy import Key, on_disk
from fieldgen.io.formats.unnamed import plain_order

_LEGACY_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"


def matches(path: Path, head: bytes) -> bool:
    return (head.startswith(b"PK\x03\x04") and b"/data.pkl" in head[:512]) or _LEGACY_MAGIC in head[:32]


def _load(path: Path) -> dict[str, Any]:
    import torch

    try:
        with path.open("rb") as file:
            mapped = zipfile.is_zipfile(file)
            if not mapped and file.seek(0) == 0 and file.read(2) == b"PK":
                raise OSError("its index is missing")
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError:
        raise FieldgenError(
            f"{path} holds pickled objects other than tensors, and loading those could run code. Save only "
            "tensors in it."
        ) from None
    named = content if isinstance(content, Mapping) else {"fields": content}
    return {str(name): value for name, value in named.items()}


def _take(name: str, path: Path, key: Key) -> np.ndarray:
    part = _load(path)[name][key].detach()
    return (part.cdouble() if part.is_complex() else part.double()).numpy()


def _dtype(tensor: Any) -> np.dtype:
    return np.dtype("c16" if tensor.is_complex() else "f8" if tensor.itemsize == 8 else "f4")


def read(path: Path) -> list[xr.DataArray]:
    from torch import Tensor

    content = _load(path)
    tensors = {name: value for name, value in content.items() if isinstance(value, Tensor)}
    arrays = [
        on_disk(path, partial(_take, name), name, tensor.shape, _dtype(tensor))
        for name, tensor in tensors.items()
    ]
    is_operator = all(name in tensors and tensors[name].ndim > 1 for name in "xy")
    for array in arrays:
        convention = _operator_order(tensors) if is_operator else plain_order(array.shape)
        array.encoding["convention"] = convention if convention and len(convention) == array.ndim else None
    scalars = {name: value for name, value in content.items() if isinstance(value, int | float | str)}
    return with_companions(arrays, single_values(scalars))


def _operator_order(tensors: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Three axes do not prove a 2-D field: Burgers' `y` is (sample, time, x), beside an `x` of two."""
    shape = tensors["x"].shape
    if shape != tensors["y"].shape or "visc" in tensors:
        return None
    if len(shape) == 4 and shape[1] == 1:
        return "trajectory", "channel", "x", "y"
    return ("trajectory", "x", "y") if len(shape) == 3 else None
