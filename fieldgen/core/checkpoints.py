"""Keep the finished pieces of a long job beside its output, so that the same command can resume."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from fieldgen import __version__
from fieldgen.core.outputs import Output, beside, remove
from fieldgen.core.plugins import SOURCES

_ARRAY = "stored array"
_VALUES_AT_ONCE = 2**22


class Checkpoints:
    """The result of each finished piece, by its argument: what JSON can hold, and arrays.

    Nothing is pickled, and a piece that is damaged counts as absent.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def for_job(self, *inputs: Any) -> "Checkpoints":
        """The part for one job. `inputs` are all that its pieces depend on, besides their own arguments."""
        return Checkpoints(
            self._folder / tokenize(__version__, list(SOURCES.values()), *map(_contents, inputs))
        )

    def put(self, argument: Any, piece: Any) -> None:
        arrays: dict[str, Any] = {}

        def set_aside(given: Any) -> Any:
            values = np.asarray(given)
            if isinstance(given, np.generic) or values.dtype.kind in "OT":
                return values.tolist()
            arrays[key := str(len(arrays))] = values
            return {_ARRAY: key}

        outline = json.dumps(piece, default=set_aside)
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            np.savez(self._file(argument), outline=np.frombuffer(outline.encode(), np.uint8), **arrays)
        except OSError:
            remove(self._file(argument))
            raise

    def get(self, argument: Any) -> Any:
        """The piece, or None. The checksums of a ZIP file show whether it was written whole."""
        try:
            with self._file(argument).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                outline = stored["outline"].tobytes()
                return json.loads(
                    outline, object_hook=lambda one: stored[one[_ARRAY]] if _ARRAY in one else one
                )
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def size(self) -> int:
        """The bytes that it holds."""
        return sum(file.stat().st_size for file in self._folder.rglob("*.npz"))

    def _file(self, argument: Any) -> Path:
        return self._folder / f"{tokenize(argument)}.npz"


@contextmanager
def checkpoints_for(output: Output, *inputs: Any) -> Iterator[Checkpoints]:
    """Use it inside `output.writing()`. The checkpoints go once the work is done, and else stay."""
    folder = beside(output.path, "fieldgen-pieces")
    yield Checkpoints(folder).for_job(*inputs)
    remove(folder)


def _contents(given: Any) -> Any:
    """Fields that are read lazily would be known by their file's name, which may hold others by now."""
    if not isinstance(given, xr.DataArray):
        return given
    step = max(1, _VALUES_AT_ONCE * len(given) // given.size)
    parts = (given.variable[start : start + step].values for start in range(0, len(given), step))
    labels = {str(name): str(one.values.tolist()) for name, one in given.coords.items()}
    return str(given.name), str(given.attrs), labels, [tokenize(np.ascontiguousarray(one)) for one in parts]
