"""An array that stays on disk. It can be pickled, and a fault in reading it names its file."""

import errno
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.coding import unpacked

Key = tuple[int | slice, ...]
Reader = Callable[[Path, Key], np.ndarray]


def unreadable(shown: object, error: Exception) -> FieldgenError:
    """The error for a file that a library could not read."""
    cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
    remedy = "It may be damaged or cut short."
    if isinstance(error, PermissionError):
        remedy = "Check its permissions."
    elif isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        remedy = "It needs more memory than is free. Take fewer fields, as --context-size does."
    elif re.search("plugin|is not registered|undefined filter|codec not available", cause):
        remedy = "Its compression needs a library that is not installed. Save it again with gzip, or none."
    elif re.search("Python objects|allow_pickle", cause):
        remedy = "It holds pickled objects, and loading them could run code. Save an array of numbers."
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = f"It is unpacked in {tempfile.gettempdir()}: free some space there, or set TMPDIR."
    return FieldgenError(f"Cannot read {shown}: {cause.rstrip('.')}. {remedy}")


def not_real(shown: object) -> FieldgenError:
    """The error for complex values."""
    return FieldgenError(
        f"{shown} holds complex numbers, and fields are real. Transform Fourier coefficients back, as "
        "numpy.fft.irfft2 does, or save the real and imaginary parts as two channels."
    )


@dataclass
class _OnDisk(BackendArray):
    path: Path
    read: Reader
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._take)

    def _take(self, key: Key) -> np.ndarray:
        try:
            return np.require(self.read(self.path, key), self.dtype, ["ENSUREARRAY", "WRITEABLE", "OWNDATA"])
        except FieldgenError:
            raise
        except Exception as error:  # Each library has exceptions of its own for a damaged file.
            raise unreadable(self.path, error) from error


def on_disk(
    path: Path,
    read: Reader,
    name: str,
    shape: Sequence[int],
    dtype: np.dtype,
    dims: Sequence[str] | None = None,
) -> xr.DataArray:
    """The array whose values `read(path, key)` returns. Without `dims`, its axes are unnamed."""
    data = indexing.LazilyIndexedArray(_OnDisk(path.resolve(), read, tuple(shape), dtype.newbyteorder("=")))
    if dims is not None and len(dims) != len(shape):
        raise FieldgenError(
            f"{name} in {path} has shape {tuple(shape)}, but its layout calls for ({', '.join(dims)}). "
            "Copy it to a plain file, and name its axes with --axes."
        )
    return xr.DataArray(xr.Variable(dims or unnamed_dims(len(shape)), data), name=name)


def guarded(path: Path, array: xr.DataArray) -> xr.DataArray:
    """An array that xarray has opened, read as the others are."""
    return converted(path, array, np.asarray, array.dtype)


def converted(
    path: Path, array: xr.DataArray, convert: Callable[[np.ndarray], np.ndarray], dtype: np.dtype
) -> xr.DataArray:
    """A lazy array whose values pass through `convert` as they are read."""
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        return array
    data = _OnDisk(path.resolve(), partial(_part, array.variable, convert), array.shape, dtype)
    return array.copy(deep=False, data=indexing.LazilyIndexedArray(data))


def decoded(path: Path, array: xr.DataArray, default_fill: bool = False) -> xr.DataArray:
    """A lazy array of physical values, with NaN for its codes."""
    if array.ndim < 2 or array.dtype.kind not in "iuf":
        return array
    values, mask = unpacked(array, default_fill)
    return converted(path, values, mask, mask.dtype)


def _part(
    variable: xr.Variable, convert: Callable[[np.ndarray], np.ndarray], _: Path, key: Key
) -> np.ndarray:
    return convert(variable[key].values)


def unnamed_dims(count: int) -> tuple[str, ...]:
    """What axes are called until their meaning is settled."""
    return tuple(f"axis_{axis}" for axis in range(count))
