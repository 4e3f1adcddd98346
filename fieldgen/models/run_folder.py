"""A run on disk: JSON settings, safetensors weights and a JSONL log. Nothing in it is a pickle."""

import json
import os
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import beside, remove
from fieldgen.core.paths import PathLike, local_path
from fieldgen.models._base import Layout, ScoreOperator
from fieldgen.models.registry import create_model, find_model

FORMAT = "fieldgen-run"
FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"
_CHECKSUM = "checksum"
_GROWING, _WHOLE = "fieldgen-unfinished", "fieldgen-finished"
_SPARE_PARAMETERS = 2**22
"""Up to this many too many, a model is built, so that the error can name the tensor that differs."""
_RESTORE = "Restore it, or train again into another folder."


class _Versioned(BaseModel):
    format_version: int


class _Started(BaseModel):
    """The keys of run.json that are read back. It may hold more."""

    model: str
    settings: dict[str, Any]
    layout: dict[str, Any]
    training: dict[str, Any]
    family: dict[str, Any]


class _Family(BaseModel):
    variable: str
    units: Any
    channels: list[str] | None
    tasks: list[str]
    spectral_shapes: list[list[float]]


class _Result(BaseModel):
    steps: int
    seconds: float
    device: str


class _Finished(_Started):
    family: _Family  # type: ignore[assignment]
    result: _Result
    trained_on: list[str] = []


@dataclass(frozen=True)
class RunFolder:
    """The files of a run.

    A run that is to replace another grows in a folder inside it, and is renamed when it is whole. From that
    moment its files count, while they are moved up one by one. So a kill leaves one run or the other.
    """

    path: Path

    def _file(self, name: str) -> Path:
        return newer if (newer := self.path / _WHOLE / name).exists() else self.path / name

    @property
    def description(self) -> Path:
        return self._file("run.json")

    @property
    def weights(self) -> Path:
        return self._file("weights.safetensors")

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def log(self) -> Path:
        return self._file("log.jsonl")

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def finished(self) -> bool:
        """Whether training has ended. The weights are written last."""
        return self.weights.exists()

    @property
    def is_unfinished(self) -> bool:
        """Whether it has training to resume."""
        return not self.finished and self.checkpoint.exists()

    def describe(self, description: Mapping[str, Any]) -> None:
        """Write the description."""
        text = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **description}, indent=2)
        write_whole(self.description, text.encode())

    def workplace(self, overwrite: bool) -> "RunFolder":
        """Where to train: here, unless that would cost a run that is here, finished or not."""
        return (
            RunFolder(self.path / _GROWING) if overwrite and (self.finished or self.is_unfinished) else self
        )

    @contextmanager
    def replaced_by(self, work: "RunFolder") -> Iterator["RunFolder"]:
        """Take the run of a `workplace` if the block succeeds. If not, keep only what can be resumed."""
        try:
            yield work
        except BaseException:
            if work != self and not work.checkpoint.exists():
                remove(work.path)
            raise
        if work != self:
            self._remove_events()
            work.path.rename(self.path / _WHOLE)
            self.complete_replacement()

    def complete_replacement(self) -> None:
        """Move the files of a whole replacement, if there is one, into place. A user's own files stay."""
        if not (whole := self.path / _WHOLE).exists():
            return
        self.checkpoint.unlink(missing_ok=True)
        for file in sorted(filter(Path.is_file, whole.rglob("*"))):
            place = self.path / file.relative_to(whole)
            place.parent.mkdir(exist_ok=True)
            file.replace(place)
        remove(whole)

    def start(self, description: Mapping[str, Any]) -> None:
        """Begin a run, in place of any earlier one. Only a run's own files go: a user's notes stay."""
        self.path.mkdir(parents=True, exist_ok=True)
        # The description stays until it is replaced, so that a kill leaves a folder that is still a run.
        for file in (self.checkpoint, self.weights, self.log):
            file.unlink(missing_ok=True)
        self._remove_events()
        self.describe(description)

    def _remove_events(self) -> None:
        for file in list(self.tensorboard.glob("events.out.tfevents.*")):
            file.unlink()

    def finish(self, model: ScoreOperator, description: Mapping[str, Any]) -> None:
        """Write the final description and the weights, and drop the checkpoint."""
        self.log.touch()
        self.describe(description)
        write_tensors(self.weights, model.state_dict())
        self.checkpoint.unlink(missing_ok=True)

    def read_description(self) -> dict[str, Any]:
        """Read the description, and refuse what is not a run that this version can read."""
        if not self.description.is_file():
            found = "is not a run: it has no run.json" if self.path.exists() else "does not exist"
            raise FieldgenError(f"{self.path} {found}. Give a folder that `fieldgen train` wrote.")
        try:
            description = json.loads(self.description.read_bytes())
        except ValueError as error:
            raise FieldgenError(f"{self.description} is not valid JSON ({error}). {_RESTORE}") from None
        self._check(description, _Versioned)
        if description["format_version"] > FORMAT_VERSION:
            raise FieldgenError(
                f"{self.path} has run format version {description['format_version']}, and this fieldgen "
                f"reads up to version {FORMAT_VERSION}. Upgrade fieldgen."
            )
        self._check(description, _Finished if self.finished else _Started)
        return description

    def _check(self, description: Any, schema: type[BaseModel]) -> None:
        try:
            schema.model_validate(description, strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "its content"
            found = "is missing" if fault["type"] == "missing" else f"cannot be {fault['input']!r:.40}"
            raise FieldgenError(f"{self.description} is damaged: {place} {found}. {_RESTORE}") from None

    def load(self) -> tuple[ScoreOperator, dict[str, Any]]:
        """The trained model, on the CPU, and the description."""
        description = self.read_description()
        if not self.finished:
            raise FieldgenError(
                f"The training of {self.path} did not finish. Repeat its command to resume it."
            )
        model = self.untrained(description)
        restore(model, read_tensors(self.weights, _RESTORE))
        return model.eval().requires_grad_(False), description

    def untrained(self, description: Mapping[str, Any]) -> ScoreOperator:
        """The described model. One far larger than the stored tensors is refused before it fills memory."""
        stored = self.weights if self.finished else self.checkpoint
        room, thread = stored.stat().st_size + _SPARE_PARAMETERS, threading.get_ident()

        def count(_module: nn.Module, _name: str, weight: nn.Parameter) -> None:
            nonlocal room
            if threading.get_ident() == thread and (room := room - weight.numel()) < 0:
                raise FieldgenError(
                    f"Its settings give far more weights than {stored.name} holds. {_RESTORE}"
                )

        try:
            name, layout = description["model"], Layout.parse(description["layout"])
            settings = {**find_model(name).operator.settings_of_older_runs, **description["settings"]}
            with register_module_parameter_registration_hook(count):
                return create_model(name, layout, settings)
        except FieldgenError as error:
            raise FieldgenError(f"{self.description} cannot be used. {error}") from None


def find_run(run: PathLike | None) -> RunFolder:
    """The run in a folder. None is the shipped model, and so is "shipped" unless a folder has that name."""
    if run is None or (str(run) == SHIPPED.name and not Path(run).exists()):
        return RunFolder(SHIPPED)
    return RunFolder(local_path(run))


def load_model(run: PathLike | None = None) -> ScoreOperator:
    """The model of a run, or the shipped one: on the CPU, with gradients, to be called or trained further."""
    model, description = find_run(run).load()
    model.started_from = {
        "checksum": checksum(model.state_dict()),
        "steps": description["result"]["steps"],
        "seconds": description["result"]["seconds"],
        "trained_on": description.get("trained_on", []),
    }
    return model.train().requires_grad_()


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one."""
    partial = beside(path, "fieldgen-partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def checksum(tensors: Mapping[str, Tensor]) -> str:
    """The CRC-32 of the tensors' bytes, in the order of their names."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].numpy().tobytes(), crc)
    return f"{crc:08x}"


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Save tensors with a checksum."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(plain, {_CHECKSUM: checksum(plain)}))


def read_tensors(path: Path, remedy: str) -> dict[str, Tensor]:
    """Load tensors, and refuse a file that is missing or damaged."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            names, recorded = file.keys(), (file.metadata() or {}).get(_CHECKSUM)
            tensors = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError) as error:
        raise FieldgenError(f"{path} cannot be read ({error}). {remedy}") from None
    if recorded != checksum(tensors):
        raise FieldgenError(f"{path} is damaged: its checksum is wrong. {remedy}")
    return tensors


def restore(
    model: ScoreOperator,
    state: Mapping[str, Tensor],
    given: str = "the settings in run.json",
    remedy: str = "Restore that file.",
) -> None:
    """Load a model's state. Buffers take the saved shapes, because `prepare` sizes them to the data."""
    for name, buffer in model.named_buffers():
        if name in state:
            buffer.resize_(state[name].shape)
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        fault = str(error).splitlines()[1].strip()[:200]
        raise FieldgenError(f"The weights do not fit {given} ({fault}). {remedy}") from None
