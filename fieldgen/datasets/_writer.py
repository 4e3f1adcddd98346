"""Write a family, task by task, so that an interrupted build resumes.

The store grows at `<path>.partial` and takes its name only when it is whole. A task is written
aside and renamed into the store, so a task that is there is finished.
"""

import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import xarray as xr
import zarr
from numcodecs import Zstd

from fieldgen import __version__
from fieldgen._errors import FieldgenError, unknown
from fieldgen._outputs import PathLike, beside, check_free, publish, remove, sole_writer
from fieldgen.datasets.family import FORMAT, FORMAT_VERSION

SYMMETRIES = ("shift_x", "shift_y", "flip_x", "flip_y", "transpose")
_CHUNK_BYTES = 2**18


def check_split(split: str) -> str:
    """Return `split` if it is a valid name for one."""
    if not re.fullmatch(r"train|validation|test|ood(_\w+)?", split):
        raise unknown("split", split, ("train", "validation", "test", "ood_<name>"))
    return split


def _group(name: str) -> str:
    """A folder name for a task that cannot leave the store or be taken for metadata."""
    return re.sub(r"^\.", "%2E", quote(name, safe=""))


@dataclass(frozen=True)
class FamilyWriter:
    """Adds tasks to an unfinished store. It can be pickled, and workers may write different tasks at once."""

    store: Path
    periodic: bool

    @property
    def scratch(self) -> Path:
        """A folder for a builder's unfinished work. It survives a kill, and goes when the build ends."""
        return self.store / ".scratch"

    def has(self, name: str) -> bool:
        """Whether a task is finished."""
        return (self.store / _group(name)).exists()

    def write(self, name: str, split: str, fields: xr.DataArray, parameters: Mapping[str, Any]) -> None:
        """Store a task. `fields` (sample, [channel,] y, x) may be dask-backed, and is then streamed.

        It needs the coordinate `is_reference` along `sample`. Without `block`, fields count as independent.
        """
        count = fields.sizes["sample"]
        if "block" not in fields.coords:
            fields = fields.assign_coords(block=("sample", np.arange(count)))
        fields = fields.assign_coords(is_reference=fields["is_reference"].astype(bool))
        fields = fields.astype(np.float32).drop_encoding().assign_attrs(variable=str(fields.name or "fields"))
        chunks = (int(np.clip(_CHUNK_BYTES * count // fields.nbytes, 1, count)), *fields.shape[1:])
        dataset = fields.to_dataset(name="fields")
        for coordinate in dataset.coords.values():
            coordinate.load()
        if fields.chunks:
            # A whole number of stored chunks, and no smaller than need be, which keeps dask's graph small.
            blocks = (chunks[0] * max(1, max(fields.chunks[0]) // chunks[0]), *chunks[1:])
            dataset["fields"] = dataset["fields"].variable.chunk(dict(zip(fields.dims, blocks, strict=True)))
        dataset.attrs = {
            **parameters,
            "task": name,
            "split": check_split(split),
            "periodic": self.periodic,
            "format_version": FORMAT_VERSION,
        }
        aside = self.scratch / f"task-{_group(name)}"
        encoding = {"fields": {"chunks": chunks, "compressors": [Zstd(level=1, checksum=True)]}}
        dataset.to_zarr(aside, mode="w", zarr_format=2, consolidated=False, encoding=encoding)
        aside.rename(self.store / _group(name))


@contextmanager
def write_family(
    path: PathLike,
    *,
    tasks: Sequence[str],
    specification: Mapping[str, Any],
    periodic: bool,
    symmetries: Sequence[str] = (),
    attrs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Iterator[FamilyWriter]:
    """Start or resume a family, and publish it when the block ends without an error.

    `tasks` gives the order; those that the builder leaves unwritten are left out. An unfinished store
    is resumed only if its `specification` (JSON data that fixes every stored value) is the same.
    `symmetries`, from `SYMMETRIES`, leave the distribution of every task unchanged; a reflection also
    negates the field where `attrs` has `quantity="vorticity"`.
    """
    path = Path(path)
    if len({name.casefold() for name in tasks}) < len(tasks) or not all(tasks):
        raise FieldgenError(f"Every task needs a name of its own, but they are: {', '.join(tasks)}.")
    with sole_writer(path):
        check_free(path, overwrite)
        writer = FamilyWriter(beside(path, "partial"), periodic)
        described = json.dumps(specification, sort_keys=True)
        _start(writer, described, overwrite)
        try:
            yield writer
        except BaseException:
            if _holds_no_work(writer):
                remove(writer.store)
            raise
        remove(writer.scratch)
        zarr.open_group(writer.store, mode="a", zarr_format=2).attrs.update(
            {
                **(attrs or {}),
                "format": FORMAT,
                "format_version": FORMAT_VERSION,
                "periodic": periodic,
                "symmetries": list(symmetries),
                "tasks": [_group(name) for name in tasks if writer.has(name)],
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "created_by": f"fieldgen {__version__}",
            }
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            zarr.consolidate_metadata(writer.store, zarr_format=2)
        publish(writer.store, path)


def _start(writer: FamilyWriter, specification: str, overwrite: bool) -> None:
    root = zarr.open_group(writer.store, mode="a", zarr_format=2)
    if root.attrs.get("specification", specification) != specification:
        if not overwrite:
            raise FieldgenError(
                f"{writer.store} holds an unfinished build with other settings. Repeat that build to finish "
                "it, or pass --overwrite to discard it."
            )
        root = zarr.open_group(writer.store, mode="w", zarr_format=2)
    root.attrs["specification"] = specification
    writer.scratch.mkdir(exist_ok=True)


def _holds_no_work(writer: FamilyWriter) -> bool:
    tasks = [entry for entry in writer.store.iterdir() if not entry.name.startswith(".")]
    return not tasks and not any(writer.scratch.iterdir())
