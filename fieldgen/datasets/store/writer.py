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

import xarray as xr

from fieldgen import __version__
from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output, remove
from fieldgen.core.paths import PathLike
from fieldgen.datasets.store._arrays import READ_FAULTS, read_json, write_json
from fieldgen.datasets.store._groups import consolidate, write_group
from fieldgen.datasets.store.family import name_and_split, open_task
from fieldgen.datasets.store.splits import check_split
from fieldgen.datasets.store.symmetries import check_mirror, check_symmetries
from fieldgen.datasets.store.task import RESERVED
from fieldgen.datasets.store.validation import AXES, fields_in_parts
from fieldgen.io.stored_tasks import FORMAT, FORMAT_VERSION

# File systems allow 255 bytes in a name.
_LONGEST_GROUP = 240


def _group(name: str) -> str:
    """A folder name for a task that cannot leave the store or be taken for metadata."""
    group = re.sub(r"^\.|(?<=^zarr)\.(?=json$)", "%2E", quote(name, safe=""), flags=re.IGNORECASE)
    if len(group) > _LONGEST_GROUP:
        return f"{group[: _LONGEST_GROUP - 9]}~{zlib.crc32(group.encode()):08x}"
    return group


@dataclass(frozen=True)
class FamilyWriter:
    """Adds tasks to an unfinished store."""

    store: Path
    periodic: bool
    symmetries: tuple[str, ...] = ()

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

    def write(
        self,
        name: str,
        split: str,
        fields: xr.DataArray,
        parameters: Mapping[str, Any],
        periodic: bool | None = None,
        symmetries: Sequence[str] | None = None,
        mirror: Sequence[str] | None = None,
    ) -> None:
        """Store a task. `fields` (sample, [channel,] y, x) may be dask-backed, and is then streamed.

        It needs the coordinate `is_reference` along `sample`. Without `block`, fields count as independent.
        `periodic`, `symmetries` and `mirror` are as in `Task`, and default to the family's. A task that
        does not wrap round in a family that does is not given the family's shifts.
        """
        _check_task(name, fields, parameters)
        attrs = {**parameters, "task": name, "split": check_split(split), "format_version": FORMAT_VERSION}
        attrs["periodic"] = self.periodic if periodic is None else bool(periodic)
        if symmetries is None and self.periodic and not attrs["periodic"]:
            symmetries = [each for each in self.symmetries if not each.startswith("shift")]
        if symmetries is not None:
            attrs["symmetries"] = check_symmetries(symmetries)
        if mirror is not None:
            transposed = "transpose" in attrs.get("symmetries", self.symmetries)
            attrs["mirror"] = check_mirror(mirror, fields.sizes.get("channel", 1), transposed)
        aside = self.scratch / f"task-{_group(name)}"
        remove(aside)
        write_group(aside, fields, attrs)
        try:
            open_task(aside)
        except FieldgenError as error:
            remove(aside)
            raise FieldgenError(
                f"Task {name} could not be read back once stored ({error.__cause__ or error}). Mend or drop "
                "that coordinate or attribute."
            ) from error
        aside.rename(self.store / _group(name))


def _check_task(name: str, fields: xr.DataArray, parameters: Mapping[str, Any]) -> None:
    if fields.dims not in AXES or not fields.size or "is_reference" not in fields.coords:
        raise FieldgenError(
            f"Task {name} has the sizes {dict(fields.sizes)}. It needs some fields, with the axes "
            "(sample, [channel,] y, x) and the coordinate is_reference."
        )
    unfit = [key for key in parameters if key in RESERVED]
    unfit += [key for key in map(str, fields.coords) if re.search(r"^fields$|^\.|[/\\]", key)]
    if unfit:
        raise FieldgenError(f"Task {name} cannot store a parameter or coordinate {unfit[0]!r}. Rename it.")


@contextmanager
def write_family(
    out: Output | PathLike,
    *,
    tasks: Sequence[str],
    specification: Mapping[str, Any],
    periodic: bool,
    symmetries: Sequence[str] = (),
    attrs: Mapping[str, Any] | None = None,
) -> Iterator[FamilyWriter]:
    """Start or resume a family, and publish it when the block ends without an error.

    `tasks` gives the order; those that the builder leaves unwritten are left out. An unfinished store
    is resumed only if its `specification` (JSON data that fixes every stored value) is the same.
    `symmetries`, from `SYMMETRIES`, leave the distribution of a task unchanged; a reflection also
    negates the field where `attrs` has `quantity="vorticity"`. A task may say otherwise when it is written.
    """
    output = out if isinstance(out, Output) else Output(out, "family")
    counts = Counter(name.casefold() for name in tasks)
    if clashing := [name for name in tasks if not name or counts[name.casefold()] > 1]:
        raise FieldgenError(
            f"Every task needs a name of its own, in any letter case. Rename some of these: {clashing}."
        )
    with output.locked():
        writer = FamilyWriter(output.unfinished, periodic, tuple(check_symmetries(symmetries)))
        _clear_other_build(writer, specification, output)
        try:
            _start(writer, specification)
            yield writer
            if not (groups := [_group(name) for name in tasks if writer.has(name)]):
                raise FieldgenError("No task has data for both a pool and a reference. Check the source.")
        except BaseException:
            if not writer.holds_work:
                remove(writer.store)
            raise
        remove(writer.scratch)
        _finish(writer, groups, attrs or {})
        output.publish(writer.store)


def _clear_other_build(writer: FamilyWriter, specification: Mapping[str, Any], output: Output) -> None:
    """Remove an unfinished store unless it is this build's. Work in it goes only if the user asked."""
    wanted = json.loads(json.dumps(specification))
    try:
        found = json.loads(read_json(writer.store / ".zattrs")["specification"])
    except READ_FAULTS:
        found = None
    if found == wanted:
        return
    if writer.holds_work and not output.overwrite:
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
    writer.scratch.mkdir(parents=True, exist_ok=True)
    write_json(writer.store / ".zgroup", {"zarr_format": 2})
    _describe(writer, {"specification": json.dumps(specification, sort_keys=True)})
    for folder in writer.finished:
        if not _is_sound(folder):
            warnings.warn(f"{folder} is damaged, so that task is built again.", stacklevel=5)
            remove(folder)


def _is_sound(folder: Path) -> bool:
    """Whether every field of a task can be read."""
    try:
        for _ in fields_in_parts(open_task(folder)):
            pass
    except READ_FAULTS:
        return False
    return True


def _describe(writer: FamilyWriter, attrs: Mapping[str, Any]) -> None:
    """Replace the root's attributes in one step, so that a kill cannot lose the specification."""
    write_json(aside := writer.store / ".zattrs.partial", attrs)
    aside.replace(writer.store / ".zattrs")


def _finish(writer: FamilyWriter, groups: Sequence[str], attrs: Mapping[str, Any]) -> None:
    own = {
        "specification": read_json(writer.store / ".zattrs")["specification"],
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "periodic": writer.periodic,
        "symmetries": writer.symmetries,
        "tasks": groups,
        "index": {group: name_and_split(writer.store / group) for group in groups},
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "created_by": f"fieldgen {__version__}",
    }
    _describe(writer, {**attrs, **own})
    consolidate(writer.store, groups)
