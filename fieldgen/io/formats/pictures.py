"""Pictures that Pillow opens. Those in one folder make one array, with a sample for each.

Row 0 is the bottom of a picture, so that it is upright when y rises. A folder is grey if all its pictures
are, and RGB otherwise.
"""

import re
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import xarray as xr
from PIL import ExifTags, Image, ImageOps

from fieldgen.core.errors import FieldgenError
from fieldgen.io.formats.lazy import Key, on_disk, unreadable

COLOURS = ["red", "green", "blue"]
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\x00|MM\x00\*|RIFF....WEBP|BM....\x00{4}", re.DOTALL)
_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP")
_FAULTS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def matches(path: Path, head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


def read(path: Path) -> list[xr.DataArray]:
    return read_together([path])


def decode(path: Path | IO[bytes], mode: str, size: int | None = None, shown: object = None) -> np.ndarray:
    """A picture as ([channel,] y, x); with `size`, its central square at that size."""
    try:
        with Image.open(path, formats=_FORMATS) as stored:
            if size:
                stored.draft(None, (2 * size, 2 * size))
            picture = ImageOps.exif_transpose(stored).convert(mode)
    except _FAULTS as error:
        raise unreadable(shown or path, error) from error
    values = np.asarray(ImageOps.fit(picture, (size, size), Image.Resampling.LANCZOS) if size else picture)
    return np.moveaxis(values[::-1], -1, 0) if values.ndim == 3 else values[::-1]


def _header(path: Path) -> tuple[str, tuple[int, int]]:
    """The mode to read a picture in, and its upright shape."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            mode = "F" if picture.mode[0] in "IF" else "L" if picture.mode in ("1", "L", "LA") else "RGB"
            shape = picture.size[::-1]
            # Pillow itself reports a TIFF's size upright.
            turned = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation, 1) > 4
            if picture.format != "MPO" and getattr(picture, "is_animated", False):
                warnings.warn(f"Only the first frame of {path} is read. Save a stack as .npy.", stacklevel=2)
    except _FAULTS as error:
        raise unreadable(path, error) from error
    return mode, shape[::-1] if turned else shape


def _take(files: Sequence[Path], mode: str, _: Path, key: Key) -> np.ndarray:
    if isinstance(key[0], slice):
        return np.array([decode(file, mode)[key[1:]] for file in files[key[0]]])
    return decode(files[key[0]], mode)[key[1:]]


def read_together(files: Sequence[Path]) -> list[xr.DataArray]:
    """One array for each size that the pictures come in."""
    modes, shapes = zip(*map(_header, files), strict=True)
    if {"RGB", "F"} <= set(modes):
        raise FieldgenError(
            f"{files[modes.index('RGB')]} is in colour, and {files[modes.index('F')]} is grey with over 8 "
            "bits, which colour would clip. Put them in separate folders."
        )
    mode = next(mode for mode in ("RGB", "F", "L") if mode in modes)
    places: dict[tuple[int, int], list[int]] = {}
    for index, shape in enumerate(shapes):
        places.setdefault(shape, []).append(index)
    colours = {"channel": COLOURS} if mode == "RGB" else {}
    arrays = []
    for shape, indices in places.items():
        alike = [files[index].resolve() for index in indices]
        sizes = (len(alike), *map(len, colours.values()), *shape)
        dims = ("sample", *colours, "y", "x")
        array = on_disk(alike[0], partial(_take, alike, mode), "image", sizes, np.dtype(np.float32), dims)
        array = array.assign_coords({**colours, "block": ("sample", indices)})
        array.attrs = {"periodic": 0} if mode == "F" else {"periodic": 0, "value_range": [0, 255]}
        arrays.append(array)
    return arrays
