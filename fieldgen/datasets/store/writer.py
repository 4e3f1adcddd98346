"""Write a family, task by task, so that an interrupted build resumes.

The store grows at `<path>.partial` and takes its name only when it is whole. A task is written
aside and renamed into the store, so a task that is there is finished. A build that resumes reads those
tasks back first, as a crash of the machine can leave a finished file empty.
"""

import json
import re
import warnings
import zlib
from collections import Counter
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
from fieldgen._settings import renamed
from fieldgen.datasets.store.family import FORMAT, FORMAT_VERSION, MANIFEST, READ_FAULTS, read_task

SYMMETRIES = ("shift_x", "shift_y", "flip_x", "flip_y", "transpose")
_CHUNK_BYTES = 2**18
_BYTES_A_CHECK = 2**25
# File systems allow 255 bytes in a name.
_LONGEST_GROUP = 240


def check_split(split: str) -> str:
    """Return `split` if it is a valid name for one."""
    if not re.fullmatch(r"train|validation|test|ood(_\w+)?", split):
        raise unknown("split", split, ("train", "validation", "test", "ood_<name>"))
    return split


def by_split(values: Any) -> Any:
    """A mapping whose keys are splits as people type them, such as `Train` or `OOD-low`, put right."""

    def name_of(key: object) -> str:
        name = re.sub(r"[ -]", "_", str(key).strip())
        return check_split(name if name.startswith("ood_") else name.lower())

    return renamed(values, name_of) if isinstance(values, Mapping) else values


def _group(name: str) -> str:
    """A folder name for a task that cannot leave the store or be taken for metadata."""
    group = re.sub(r"^\.|(?<=^zarr)\.(?=json$)", "%2E", quote(name, safe=""), flags=re.IGNORECASE)
    if len(group) > _LONGEST_GROUP:
        return f"{group[: _LONGEST_GROUP - 9]}~{zlib.crc32(group.encode()):08x}"
    return group


@dataclass(frozen=True)
class FamilyWriter:
    """Adds tasks to an unfinished store. It can be pickled, and workers may write different tasks at once."""

    store: Path
    periodic: bool

    @property
    def scratch(self) -> Path:
        """A folder for a builder's unfinished work. It survives a kill, and goes when the build ends."""
        return self.store / ".scratch"

    @property
    def finished(self) -> list[Path]:
        """The folders of the finished tasks."""
        return sorted(self.store.glob("[!.]*"))

    @property
    def holds_work(self) -> bool:
        """Whether anything would be lost with the store."""
        return bool(self.finished) or any(self.scratch.glob("*"))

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
        checked = {"compressors": [Zstd(level=1, checksum=True)]}
        encoding = {**dict.fromkeys(dataset.coords, checked), "fields": {"chunks": chunks, **checked}}
        dataset.to_zarr(aside, mode="w", zarr_format=2, consolidated=False, encoding=encoding)
        files = (file.relative_to(aside) for file in sorted(aside.rglob("*")) if file.is_file())
        listed = (file.as_posix() for file in files if not file.match("fields/[0-9]*"))
        (aside / MANIFEST).write_text("\n".join(listed), "utf-8")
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
    counts = Counter(name.casefold() for name in tasks)
    if clashing := [name for name in tasks if not name or counts[name.casefold()] > 1]:
        raise FieldgenError(
            f"Every task needs a name of its own, in any letter case. Rename some of these: {clashing}."
        )
    with sole_writer(path):
        check_free(path, overwrite, "family")
        writer = FamilyWriter(beside(path, "partial"), periodic)
        _clear_other_build(writer, specification, overwrite)
        try:
            _start(writer, specification)
            yield writer
        except BaseException:
            if not writer.holds_work:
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
        check_free(path, overwrite, "family")  # The user may have put something there meanwhile.
        publish(writer.store, path)


def _clear_other_build(writer: FamilyWriter, specification: Mapping[str, Any], overwrite: bool) -> None:
    """Remove an unfinished store unless it is this build's. Work in it goes only if the user asked."""
    wanted = json.loads(json.dumps(specification))
    try:
        found = json.loads(json.loads((writer.store / ".zattrs").read_bytes())["specification"])
    except READ_FAULTS:
        found = None
    if found == wanted:
        return
    if writer.holds_work and not overwrite:
        if found is None:
            fault = "whose settings are lost. Pass"
        else:
            names = ", ".join(sorted(name for name in found | wanted if found.get(name) != wanted.get(name)))
            fault = f"with other settings ({names}). Repeat that build to finish it, or pass"
        raise FieldgenError(f"{writer.store} holds an unfinished build {fault} --overwrite to discard it.")
    remove(writer.store)


def _start(writer: FamilyWriter, specification: Mapping[str, Any]) -> None:
    for leftover in [*writer.store.glob(".*.partial"), writer.store / ".zmetadata"]:
        remove(leftover)
    root = zarr.open_group(writer.store, mode="a", zarr_format=2)
    root.attrs["specification"] = json.dumps(specification, sort_keys=True)
    writer.scratch.mkdir(exist_ok=True)
    for folder in writer.finished:
        if not _is_sound(folder):
            warnings.warn(f"{folder} is damaged, so that task is built again.", stacklevel=5)
            remove(folder)


def _is_sound(folder: Path) -> bool:
    """Whether every field of a task can be read."""
    try:
        task = read_task(xr.open_dataset(folder, engine="zarr", cache=False, consolidated=False), folder)
        step = max(1, _BYTES_A_CHECK // task.fields[0].nbytes)
        for start in range(0, len(task.fields), step):
            task.load(task.fields[start : start + step])
    except READ_FAULTS:
        return False
    return True
