"""Build a family from Food-101 (Bossard et al. 2014). Its training pictures are the pools, and its test
pictures the references."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.progress import progress_bar
from fieldgen.core.settings import Spec
from fieldgen.datasets.sources.images import _tar
from fieldgen.datasets.sources.images._classes import (
    ImageSpecification,
    Side,
    as_task,
    describe,
    plan_classes,
)
from fieldgen.datasets.sources.images._download import Download
from fieldgen.datasets.writing import Tasks, Unwritten, write_plan
from fieldgen.io.formats.pictures import decode

CREDIT = (
    "Food-101 (Bossard, Guillaumin and Van Gool 2014). The photographs are from Foodspotting and have no "
    "open licence: any use beyond scientific fair use needs their owners' agreement."
)
_URL = "http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz"
_MOST_BYTES = 5_100_000_000
_REFERENCE_SHARE = 0.25
_LISTS = ("food-101/meta/train.json", "food-101/meta/test.json")

Listing = dict[str, list[str]]
"""For each class, the names of some of its pictures in the archive."""


class FoodSpecification(ImageSpecification):
    """See docs/files.md."""

    size: Side = 128
    md5: str = "85eeb15f3717b99a5da872d97d918f87"


def build_food101(
    source: PathLike | None,
    out: PathLike,
    *,
    classes: Sequence[str] | None = None,
    train_classes: int | None = None,
    size: int | None = None,
    images: int | None = None,
    seed: int | None = None,
    spec: Spec = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write an RGB family with one task for each dish. Repeating a stopped build resumes it.

    Parameters
    ----------
    source
        food-101.tar.gz, the folder that it unpacks to, or a mirror's address. With None, 5 GB are downloaded.
    size
        The side of a picture, by default 128. Each is its photograph's central square.
    images
        The most pictures of a class, by default all 1000. A quarter are its references.
    out, classes, train_classes, seed, spec, overwrite, progress
        As for `build_quickdraw`.
    """
    output = Output(out, "family", overwrite)
    given = {"classes": classes, "train_classes": train_classes, "size": size, "images": images}
    settings = FoodSpecification.resolve(spec, {"source": source, "seed": seed, **given})
    path = settings.path or _download(Download(settings.url or _URL), settings.md5, progress)
    train, test = _read_lists(path)
    splits = settings.splits(list(train))
    references = round(_REFERENCE_SHARE * settings.images)
    held_out = {name: test.get(name, [])[:references] for name in splits}

    def make(unwritten: Unwritten) -> Tasks:
        pool = settings.images - references
        wanted = {name: train[name][:pool] + held_out[name] for name in unwritten.names}
        for name, pictures in _classes(path, wanted, settings.size, unwritten.scratch):
            yield as_task(name, splits[name], pictures, len(held_out[name]), CREDIT)
            unwritten.advance(note=name)

    return write_plan(plan_classes(splits, make, settings, CREDIT, symmetries=["flip_x"]), output, progress)


def describe_food101(source: PathLike | None, *, spec: Spec, **given: Any) -> dict[str, str]:
    """What a build would write, or else what it would download."""
    settings = FoodSpecification.resolve(spec, {"source": source, **given})
    if path := settings.path:
        return describe(settings.splits(list(_read_lists(path)[0])), settings, channels=3)
    return {"download": f"{settings.url or _URL}, 5 GB", "MD5": settings.md5}


def _download(download: Download, md5: str, progress: bool) -> Path:
    with progress_bar("Downloading Food-101", _MOST_BYTES, progress and not download.is_whole) as advance:
        advance(download.bytes_held)
        path = download.fetch(_MOST_BYTES, advance)
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5.lower():
        download.discard()
        raise FieldgenError(
            f"The download of {download.url} has the MD5 sum {found}, not {md5}, and was deleted. Repeat the "
            "command, or give your own copy as the source."
        )
    return path


def _files(path: Path, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """The contents of files that are named as in the archive, from that or from its unpacked folder."""
    left = set(names)
    if path.is_file():
        found = _tar.members(path, left.__contains__)
    else:
        root = path / "food-101" if (path / "food-101").is_dir() else path
        files = {name: root / name.removeprefix("food-101/") for name in names}
        found = ((name, file.read_bytes()) for name, file in files.items() if file.is_file())
    for name, content in found:
        left.remove(name)
        yield name, content
    if left:
        raise FieldgenError(f"{path} has no {min(left)}. Give food-101.tar.gz, or all that it unpacks to.")


def _read_lists(path: Path) -> tuple[Listing, Listing]:
    """The training pictures and the test pictures."""
    contents = dict(_files(path, _LISTS))
    train, test = (_listing(contents[name], f"{name} in {path}") for name in _LISTS)
    held_out = {file for files in test.values() for file in files}
    return {name: [file for file in files if file not in held_out] for name, files in train.items()}, test


def _listing(content: bytes, shown: str) -> Listing:
    try:
        listed = json.loads(content)
        if not all(
            re.fullmatch(rf"{re.escape(name)}/[\w-]+", entry) and re.fullmatch(r"[\w-]+", name)
            for name in listed
            for entry in listed[name]
        ):
            raise ValueError
        return {
            name: [f"food-101/images/{e}.jpg" for e in dict.fromkeys(each)] for name, each in listed.items()
        }
    except (ValueError, TypeError, AttributeError):
        raise FieldgenError(f"{shown} does not map classes to lists of CLASS/ID. Restore it.") from None


def _classes(
    path: Path, wanted: Mapping[str, list[str]], size: int, scratch: Path
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each class when its last picture has come. Until then it is on disk, for any order may come."""
    places = {file: (name, index) for name, files in wanted.items() for index, file in enumerate(files)}
    left = {name: len(files) for name, files in wanted.items()}
    yield from ((name, np.empty((0, 3, size, size))) for name in wanted if not left[name])
    for file, content in _files(path, list(places)):
        name, index = places[file]
        picture = decode(BytesIO(content), "RGB", size, f"{file} in {path}")
        staged = scratch / f"{name}.bytes"
        staged.touch()
        with staged.open("r+b") as stream:
            stream.seek(index * picture.nbytes)
            stream.write(picture.tobytes())
        left[name] -= 1
        if not left[name]:
            yield name, np.fromfile(staged, np.uint8).reshape(-1, *picture.shape)
            staged.unlink()
