"""A run on disk: JSON settings, safetensors weights and a JSONL log. Nothing in it is a pickle."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from fieldgen._errors import FieldgenError
from fieldgen._outputs import beside
from fieldgen.models import Layout, ScoreOperator, create_model

FORMAT = "fieldgen-run"
FORMAT_VERSION = 1
_CHECKSUM = "checksum"
_RESTORE = "Restore it, or train again with --overwrite."


class _Versioned(BaseModel):
    format_version: int


class _Started(BaseModel):
    """The keys of run.json that are read back. It may hold more."""

    model: str
    settings: dict[str, Any]
    layout: dict[str, Any]
    family: dict[str, Any]


class _Family(BaseModel):
    variable: str
    units: Any
    channels: list[str] | None
    tasks: list[str]
    spectral_shapes: list[list[float]] = Field(min_length=1)


class _Result(BaseModel):
    steps: int
    seconds: float
    device: str


class _Finished(_Started):
    family: _Family  # type: ignore[assignment]
    result: _Result


@dataclass(frozen=True)
class RunFolder:
    """The files of a run."""

    path: Path

    @property
    def description(self) -> Path:
        return self.path / "run.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def log(self) -> Path:
        return self.path / "log.jsonl"

    @property
    def finished(self) -> bool:
        """Whether training has ended. The weights are written last."""
        return self.weights.exists()

    def describe(self, description: Mapping[str, Any]) -> None:
        """Write the description."""
        text = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **description}, indent=2)
        if self.description.exists():
            write_whole(self.description, text.encode())
            return
        # In place, because a folder that a kill left with only a partial file would not be known for a run.
        try:
            self.description.write_text(text)
        except OSError:
            self.description.unlink(missing_ok=True)
            raise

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
        try:
            layout = Layout.parse(description["layout"])
            model = create_model(description["model"], layout, description["settings"])
        except FieldgenError as error:
            raise FieldgenError(f"{self.description} cannot be used. {error}") from None
        restore(model, read_tensors(self.weights, _RESTORE))
        return model.eval().requires_grad_(False), description


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one."""
    partial = beside(path, "partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().tobytes(), checksum)
    return f"{checksum:08x}"


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Save tensors with a checksum."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(plain, {_CHECKSUM: _checksum(plain)}))


def read_tensors(path: Path, remedy: str) -> dict[str, Tensor]:
    """Load tensors, and refuse a file that is missing or damaged."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            names, recorded = file.keys(), (file.metadata() or {}).get(_CHECKSUM)
            tensors = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError) as error:
        raise FieldgenError(f"{path} cannot be read ({error}). {remedy}") from None
    if recorded != _checksum(tensors):
        raise FieldgenError(f"{path} is damaged: its checksum is wrong. {remedy}")
    return tensors


def restore(model: ScoreOperator, state: Mapping[str, Tensor]) -> None:
    """Load a model's state. Buffers take the saved shapes, because `prepare` sizes them to the data."""
    for name, buffer in model.named_buffers():
        if name in state:
            buffer.resize_(state[name].shape)
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise FieldgenError(
            f"The weights do not fit the settings in run.json ({str(error).splitlines()[1].strip()[:200]}). "
            "Restore that file."
        ) from None
