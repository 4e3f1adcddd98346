"""Read and write the arrays of a task, in Zarr format 2.

zarr 3.1 takes 6 times the CPU time to write a task of the mixture (7.5 ms for 1.3) and over twice as much to
read its pool (2.9 ms for 1.3). One process does each for thousands of tasks, so that would limit a build on
many cores, and training on a family too large for memory. It also reads a lost chunk as fill values.
"""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numcodecs
import numpy as np
import xarray as xr
from numcodecs.compat import ensure_ndarray_like
from xarray.backends import BackendArray
from xarray.core import indexing

from fieldgen.core.errors import FieldgenError
from fieldgen.io.codecs import refuse_pickle
from fieldgen.io.stored_tasks import DAMAGED

READ_FAULTS = (OSError, ValueError, KeyError, RuntimeError)
_COMPRESSOR = {"id": "zstd", "level": 1, "checksum": True}
_DIMENSIONS = "_ARRAY_DIMENSIONS"


def read_json(file: Path) -> dict[str, Any]:
    """The table in a metadata file."""
    content = json.loads(file.read_bytes())
    if not isinstance(content, dict):
        raise ValueError(f"{file.name} holds no table")
    return content


def write_json(file: Path, content: Mapping[str, Any]) -> None:
    """Write a metadata file. NumPy's numbers and arrays become plain ones."""
    file.write_bytes(json.dumps(content, default=_plain).encode())


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


class StoredArray(BackendArray):
    """The array in `folder`, read and written by whole chunks along its first axis."""

    def __init__(self, folder: Path, metadata: Mapping[str, Any] | None = None) -> None:
        self.folder = folder
        self.metadata = metadata or read_json(folder / ".zarray")
        refuse_pickle(self.metadata, folder)
        self.shape, self.dtype = tuple(self.metadata["shape"]), np.dtype(self.metadata["dtype"])
        # A single value is stored as if it had one axis.
        self._extent, self._chunks = self.shape or (1,), tuple(self.metadata["chunks"]) or (1,)
        configs = [*(self.metadata["filters"] or ()), self.metadata["compressor"]]
        self._codecs = [numcodecs.get_codec(config) for config in configs if config]

    @classmethod
    def create(cls, folder: Path, variable: xr.Variable, chunks: Sequence[int]) -> Self:
        """Write the metadata of an array like `variable`, whose values are yet to be assigned."""
        metadata = {
            "zarr_format": 2,
            "shape": variable.shape,
            "chunks": chunks,
            "dtype": variable.dtype.str,
            "fill_value": "NaN" if variable.dtype.kind == "f" else None,
            "order": "C",
            "filters": None,
            "compressor": _COMPRESSOR,
        }
        attrs = {name: value for name, value in variable.attrs.items() if name != "_FillValue"}
        folder.mkdir()
        write_json(folder / ".zarray", metadata)
        write_json(folder / ".zattrs", attrs | {_DIMENSIONS: variable.dims})
        return cls(folder, metadata)

    def variable(self, lazy: bool) -> xr.Variable:
        """The array with its axes and attributes, before the CF conventions are decoded."""
        attrs = read_json(self.folder / ".zattrs")
        data = indexing.LazilyIndexedArray(self) if lazy else self.values()
        return xr.Variable(attrs.pop(_DIMENSIONS), data, attrs)

    def values(self) -> np.ndarray:
        """All the values."""
        return self.rows(np.arange(self._extent[0])).reshape(self.shape)

    def rows(self, wanted: np.ndarray) -> np.ndarray:
        """The values at these indices of the first axis. Each chunk is read once."""
        values = np.empty((len(wanted), *self._extent[1:]), self.dtype)
        numbers, offsets = np.divmod(wanted, self._chunks[0])
        for number in np.unique(numbers):
            here = numbers == number
            for _, *across in self._places((1, *self._extent[1:])):
                window = [slice(i * n, (i + 1) * n) for i, n in zip(across, self._chunks[1:], strict=True)]
                part = values[:, *window]
                part[here] = self._read_chunk((number, *across))[offsets[here], *map(slice, part.shape[1:])]
        return values

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._select)

    def __setitem__(self, key: tuple[slice, ...], values: np.ndarray) -> None:
        """Write whole fields, from the start of a chunk to the end of a chunk or of the array."""
        first, step = (key[0].start or 0) if key else 0, self._chunks[0]
        values = np.ascontiguousarray(values, self.dtype)
        for start in range(0, len(values), step):
            chunk = values[start : start + step]
            if len(chunk) < step:
                padding = np.zeros((step - len(chunk), *chunk.shape[1:]), self.dtype)
                chunk = np.concatenate([chunk, padding])
            name = self._name([(first + start) // step, *[0] * (chunk.ndim - 1)])
            (self.folder / name).write_bytes(self._codecs[0].encode(chunk))

    def _select(self, key: tuple[int | slice | np.ndarray, ...]) -> np.ndarray:
        wanted = np.arange(self.shape[0])[key[0]]
        values = self.rows(np.atleast_1d(wanted))
        for axis in range(len(key) - 1, 0, -1):
            values = values[*[slice(None)] * axis, key[axis]]
        return values if np.ndim(wanted) else np.asarray(values[0])

    def _places(self, extent: Sequence[int]) -> Iterator[tuple[int, ...]]:
        counts = (math.ceil(size / step) for size, step in zip(extent, self._chunks, strict=True))
        return itertools.product(*map(range, counts))

    def _name(self, place: Sequence[int]) -> str:
        return ".".join(map(str, place))

    def _read_chunk(self, place: Sequence[int]) -> np.ndarray:
        file = self.folder / self._name(place)
        try:
            # The zarr library writes no chunk that is all fill value. The manifest shows which are lost.
            if self.folder.name != "fields" and not file.exists():
                fill = self.metadata["fill_value"]
                return np.full(self._chunks, np.zeros((), self.dtype) if fill is None else fill, self.dtype)
            content: Any = file.read_bytes()
            for codec in reversed(self._codecs):
                content = codec.decode(content)
            flat = np.asarray(ensure_ndarray_like(content)).ravel("K")
            return flat.view(self.dtype).reshape(self._chunks, order=self.metadata["order"])
        except (*READ_FAULTS, TypeError) as error:
            raise FieldgenError(f"{file} cannot be read ({error}). {DAMAGED}") from error
