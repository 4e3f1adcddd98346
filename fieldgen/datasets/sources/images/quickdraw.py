"""Build a family from the Quick, Draw! dataset: the first drawings of each class, as bitmaps or strokes."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Spec
from fieldgen.datasets.sources.images._classes import (
    ImageSpecification,
    Side,
    as_task,
    describe,
    plan_classes,
)
from fieldgen.datasets.sources.images._download import Download
from fieldgen.datasets.sources.images._strokes import draw
from fieldgen.datasets.writing import Tasks, Unwritten, write_plan

CREDIT = "The Quick, Draw! Dataset, Google, Inc., CC BY 4.0."
_BUCKET = "https://storage.googleapis.com/quickdraw_dataset/full"
_CATEGORIES = "https://raw.githubusercontent.com/googlecreativelab/quickdraw-dataset/master/categories.txt"
_BITMAPS, _STROKES = ("numpy_bitmap", ".npy"), ("simplified", ".ndjson")
_BITMAP_SIDE = 28
_REFERENCE_SHARE = 0.3
_HEADER_BYTES, _LIST_BYTES = 256, 2**16
_USUAL_LINE_BYTES, _LONGEST_LINE_BYTES = 400, 2**16
# A class is held in memory.
_MOST_VALUES = 2**32


class QuickDrawSpecification(ImageSpecification):
    """See docs/files.md."""

    size: Side = _BITMAP_SIDE
    strokes: bool = False


def build_quickdraw(
    source: PathLike | None,
    out: PathLike,
    *,
    classes: Sequence[str] | None = None,
    train_classes: int | None = None,
    size: int | None = None,
    images: int | None = None,
    strokes: bool | None = None,
    seed: int | None = None,
    spec: Spec = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write a family with one task for each class of drawings. Repeating a stopped build resumes it.

    Parameters
    ----------
    source
        A folder of .npy or .ndjson files, or a mirror's address. With None, Google's files are downloaded.
    out
        The Zarr store to write.
    classes
        The classes to choose from. By default all that the source has.
    train_classes
        How many classes are trained on. Up to 12 of the others are held out.
    size
        The side of a picture, by default 28.
    images
        The most drawings of a class, by default 1000. The last 30% are its references.
    strokes
        Draw the strokes at `size`, and do not resample the 28×28 bitmaps.
    seed
        Fixes which classes are trained on and which are held out.
    spec
        A TOML file, or a mapping, with any setting in datasets/quickdraw.md. Arguments outrank it.
    overwrite
        Replace `out` if it exists.
    progress
        Show a progress bar.
    """
    output = Output(out, "family", overwrite)
    given = {"classes": classes, "train_classes": train_classes, "size": size, "images": images}
    settings = QuickDrawSpecification.resolve(
        spec, {"source": source, "strokes": strokes, "seed": seed, **given}
    )
    files = _find_classes(settings)
    splits = settings.splits(list(files))

    def make(unwritten: Unwritten) -> Tasks:
        for name in unwritten.names:
            pictures = _read(files[name], settings)[:, ::-1]
            yield as_task(name, splits[name], pictures, round(_REFERENCE_SHARE * len(pictures)), CREDIT)
            unwritten.advance(note=name)

    return write_plan(plan_classes(splits, make, settings, CREDIT), output, progress)


def describe_quickdraw(source: PathLike | None, *, spec: Spec, **given: Any) -> dict[str, str]:
    """What a build would write. Only the list of classes is downloaded."""
    settings = QuickDrawSpecification.resolve(spec, {"source": source, **given})
    return describe(settings.splits(list(_find_classes(settings))), settings, channels=1)


def _find_classes(settings: QuickDrawSpecification) -> dict[str, Path | Download]:
    """The file of each class that the source has. A folder that has only strokes is drawn from them."""
    if folder := settings.path:
        for subfolder, suffix in [_STROKES] if settings.strokes else [_BITMAPS, _STROKES]:
            files = [*folder.glob(f"[!.]*{suffix}"), *folder.glob(f"{subfolder}/[!.]*{suffix}")]
            if files:
                return {file.stem.removeprefix(f"full_{subfolder}_"): file for file in files}
        wanted = ".ndjson" if settings.strokes else ".npy or .ndjson"
        raise FieldgenError(f"{folder} is no folder of QuickDraw's {wanted} files. Check the path.")
    root = (settings.url or _BUCKET).rstrip("/")
    subfolder, suffix = _STROKES if settings.strokes else _BITMAPS
    names = settings.classes or _categories(
        Download(f"{root}/categories.txt" if settings.url else _CATEGORIES)
    )
    return {name: Download(f"{root}/{subfolder}/{quote(name, safe='')}{suffix}") for name in names}


def _categories(download: Download) -> list[str]:
    text = download.fetch(_LIST_BYTES).read_text("utf-8", "replace")
    if "<" in text or not text.strip():
        download.discard()
        raise FieldgenError(f"{download.url} is no list of classes. Name them with --classes.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _read(file: Path | Download, settings: QuickDrawSpecification) -> np.ndarray:
    """The first drawings of a class, with row 0 at the top."""
    shown = file.url if isinstance(file, Download) else str(file)
    try:
        if shown.endswith(".ndjson"):
            lines = _lines(file, settings.images)
            _check_size(len(lines), settings.size)
            return _draw_lines(lines, settings.size)
        bitmaps = _bitmaps(file, settings.images)
    except FieldgenError:
        raise
    except ValueError as error:
        if isinstance(file, Download):
            file.discard()
        raise FieldgenError(f"Cannot read {shown}: {error}. Fetch the file again.") from error
    if settings.size == _BITMAP_SIDE:
        return bitmaps
    _check_size(len(bitmaps), settings.size)
    sides = (settings.size, settings.size)
    return np.array([Image.fromarray(bitmap).resize(sides, Image.Resampling.BICUBIC) for bitmap in bitmaps])


def _check_size(count: int, size: int) -> None:
    if count * size**2 > _MOST_VALUES:
        raise FieldgenError(
            f"{count:,} drawings at {size}×{size} are too many for one class, which may hold "
            f"{_MOST_VALUES // size**2:,} at that size. Lower images or size."
        )


def _start(file: Path | Download, size: int) -> Path:
    return file.fetch(size) if isinstance(file, Download) else file


def _bitmaps(file: Path | Download, most: int) -> np.ndarray:
    with _start(file, _HEADER_BYTES).open("rb") as stream:
        version = np.lib.format.read_magic(stream)
        header = (
            np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        )
        shape, fortran_order, dtype = header(stream)
        offset = stream.tell()
    if dtype != np.uint8 or shape[1:] != (_BITMAP_SIDE**2,) or fortran_order:
        raise ValueError(f"it holds {dtype} {shape}, not rows of uint8 (n, {_BITMAP_SIDE**2})")
    size = min(most, shape[0]) * _BITMAP_SIDE**2
    values = np.fromfile(_start(file, offset + size), np.uint8, size, offset=offset)
    if len(values) < size:
        raise ValueError(f"it is cut short after {len(values) // _BITMAP_SIDE**2} of its {shape[0]} drawings")
    return values.reshape(-1, _BITMAP_SIDE, _BITMAP_SIDE)


def _lines(file: Path | Download, most: int) -> list[bytes]:
    """A download grows by an estimate of what is missing, until it has enough whole lines."""
    size = most * _USUAL_LINE_BYTES
    while True:
        with _start(file, size).open("rb") as stream:
            lines = list(islice(filter(bytes.strip, stream), most))
        whole = sum(line.endswith(b"\n") for line in lines)
        if not isinstance(file, Download) or file.is_whole or whole == most:
            return lines
        if file.bytes_held > (whole + 1) * _LONGEST_LINE_BYTES:
            raise ValueError("its lines are too long to be drawings")
        size = file.bytes_held + (most - whole + 1) * file.bytes_held // max(whole, 1)


def _draw_lines(lines: Sequence[bytes], size: int) -> np.ndarray:
    pictures = np.empty((len(lines), size, size), np.uint8)
    for index, line in enumerate(lines):
        try:
            pictures[index] = draw(json.loads(line)["drawing"], size)
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"line {index + 1} is no whole drawing") from None
    return pictures
