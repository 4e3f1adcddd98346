"""A run on disk: JSON settings, safetensors weights and a JSONL log. Nothing in it is a pickle."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from fieldgen._errors import FieldgenError
from fieldgen._outputs import beside
from fieldgen.models import Layout, ScoreOperator, create_model

FORMAT = "fieldgen-run"
FORMAT_VERSION = 1
_CHECKSUM = "checksum"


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
        write_whole(self.description, text.encode())

    def read_description(self) -> dict[str, Any]:
        """Read the description, and refuse what is not a run that this version can read."""
        if not self.description.is_file():
            found = "is not a run: it has no run.json" if self.path.exists() else "does not exist"
            raise FieldgenError(f"{self.path} {found}. Give a folder that `fieldgen train` wrote.")
        try:
            description = json.loads(self.description.read_bytes())
            version = description["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise FieldgenError(
                f"{self.description} is damaged ({error}). Restore it, or train again."
            ) from None
        if version > FORMAT_VERSION:
            raise FieldgenError(
                f"{self.path} has run format version {version}, and this fieldgen reads up to version "
                f"{FORMAT_VERSION}. Upgrade fieldgen."
            )
        return description

    def load(self) -> tuple[ScoreOperator, dict[str, Any]]:
        """The trained model, on the CPU, and the description."""
        description = self.read_description()
        if not self.finished:
            raise FieldgenError(
                f"The training of {self.path} did not finish. Repeat its command to resume it."
            )
        model = create_model(
            description["model"], Layout.parse(description["layout"]), description["settings"]
        )
        restore(model, read_tensors(self.weights, "Restore it, or train again."))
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
