"""Read each chunk of a source once, and keep every region's part of it in a scratch folder.

A chunk becomes one file: a checksum, each region's counts of valid cells, and the regions' values end to
end. A file that was cut short or damaged fails its checksum, and its chunk is read again.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import dask
import dask.array
import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.files._regions import Region
from fieldgen.datasets.store.masks import has_data

_MOST_CHUNKS_AT_ONCE = 8
# For one process. Decoding and cutting make about three copies.
_BYTES_AT_ONCE = 320 * 2**20
_BYTES_A_READ = 16 * 2**20
# Of the checksum, of a count and of a value.
_WORD_BYTES = 4


@dataclass(frozen=True)
class Stage:
    """The `wanted` samples of dask-backed `fields`, region by region."""

    folder: Path
    fields: xr.DataArray
    wanted: np.ndarray
    regions: Sequence[Region]

    @cached_property
    def chunks(self) -> dict[int, np.ndarray]:
        """For each source chunk that holds wanted samples, which they are."""
        return _by_chunk(self.fields, self.wanted)

    def fill(
        self, probed: Mapping[int, np.ndarray], read_bytes: int, advance: Callable[[float], None]
    ) -> None:
        """Stage the chunks that are not there yet, a few at a time, on dask's current scheduler."""
        for chunk, values in probed.items():
            _stage_chunk(values, self.chunks[chunk], self.regions, _path(self.folder, chunk))
        missing = [chunk for chunk in self.chunks if not _is_whole(_path(self.folder, chunk))]
        advance(len(self.chunks) - len(missing))
        stage = dask.delayed(_stage_chunk)
        regions = dask.delayed(self.regions, traverse=False)
        chunk_bytes = max(read_bytes, self.fields.dtype.itemsize * int(np.prod(self.fields.data.chunksize)))
        at_once = _processes() * int(np.clip(_BYTES_AT_ONCE // chunk_bytes, 1, _MOST_CHUNKS_AT_ONCE))
        for start in range(0, len(missing), at_once):
            wave = missing[start : start + at_once]
            blocks = self.fields.data.blocks[wave].to_delayed().ravel()
            jobs = [
                stage(block, self.chunks[chunk], regions, _path(self.folder, chunk))
                for chunk, block in zip(wave, blocks, strict=True)
            ]
            dask.compute(*jobs)
            advance(len(wave))

    def valid_cells(self, region: int) -> np.ndarray:
        """For each staged sample, the number of cells with data in the region's emptiest channel."""
        return np.concatenate(
            [
                _read(_path(self.folder, chunk), np.int32, int(mask.sum()), region, 1)
                for chunk, mask in self.chunks.items()
            ]
        )

    def values(self, region: int, chosen: np.ndarray) -> dask.array.Array:
        """A region's fields, lazily. `chosen` is a mask over the staged samples."""
        channels = self.fields.shape[1:-2]
        cells_before = sum(math.prod(before.shape) for before in self.regions[:region])
        offset = len(self.regions) + math.prod(channels) * cells_before
        shape = (*channels, *self.regions[region].shape)
        masks = np.split(chosen, np.cumsum([mask.sum() for mask in self.chunks.values()])[:-1])
        pieces = [(chunk, mask) for chunk, mask in zip(self.chunks, masks, strict=True) if mask.any()]
        # Many small chunks are read as one, or dask's graph would grow with the length of the period.
        together = max(1, _BYTES_A_READ // (4 * int(np.prod(shape)) * max(map(len, masks))))
        parts = []
        for start in range(0, len(pieces), together):
            group = pieces[start : start + together]
            read = dask.delayed(partial(_read_region, self.folder, group, offset, shape), traverse=False)
            count = np.count_nonzero(np.concatenate([mask for _, mask in group]))
            parts.append(dask.array.from_delayed(read(), (count, *shape), np.float32))
        return dask.array.concatenate(parts)


def _path(folder: Path, chunk: int) -> Path:
    return folder / f"chunk-{chunk}"


def _by_chunk(fields: xr.DataArray, wanted: np.ndarray) -> dict[int, np.ndarray]:
    masks = np.split(wanted, np.cumsum(fields.data.chunks[0])[:-1])
    return {index: mask for index, mask in enumerate(masks) if mask.any()}


def _processes() -> int:
    """The workers of the cluster that dask computes on, or 1."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return max(1, len(client.nthreads())) if client else 1


def first_chunks(fields: xr.DataArray, wanted: np.ndarray) -> dict[int, np.ndarray]:
    """The chunks with wanted samples, up to the first that has data. The empty ones take no memory."""
    chunks: dict[int, np.ndarray] = {}
    for index in _by_chunk(fields, wanted):
        chunk = fields.data.blocks[index].compute()
        if has_data(chunk).any():
            return {**chunks, index: chunk}
        chunks[index] = np.broadcast_to(np.float32(np.nan), chunk.shape)
    raise FieldgenError(f"{fields.name} has no data: every value is missing. Check the variable and the box.")


def _stage_chunk(chunk: np.ndarray, wanted: np.ndarray, regions: Sequence[Region], path: Path) -> None:
    chunk = chunk[wanted].astype(np.float32, copy=False)
    chunk[np.isinf(chunk)] = np.nan
    parts = [region.values(chunk) for region in regions]
    counts = [np.isfinite(part).sum((-2, -1)).reshape(len(chunk), -1).min(1) for part in parts]
    content = b"".join(np.ascontiguousarray(part).data for part in (np.array(counts, np.int32), *parts))
    with path.open("wb") as file:
        file.writelines([_checksum(content), content])


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(_WORD_BYTES)  # From 0, four zero bytes would pass for a file.


def _is_whole(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(_WORD_BYTES) == _checksum(file.read())


def _read(path: Path, dtype: type, fields: int, offset: int, size: int) -> np.ndarray:
    """`size` words for each of a chunk's fields, after the `offset` words a field that come before them."""
    return np.fromfile(path, dtype, fields * size, offset=_WORD_BYTES * (1 + fields * offset))


def _read_region(
    folder: Path, pieces: Sequence[tuple[int, np.ndarray]], offset: int, shape: tuple[int, ...]
) -> np.ndarray:
    """The chosen fields of some chunks."""
    parts = []
    for chunk, chosen in pieces:
        values = _read(_path(folder, chunk), np.float32, len(chosen), offset, math.prod(shape))
        parts.append(values.reshape(-1, *shape)[chosen])
    return np.concatenate(parts)
