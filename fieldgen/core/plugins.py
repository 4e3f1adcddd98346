"""Import a user's file, which registers a model, an equation, a format or a score, here and on workers."""

import sys
import traceback
from collections.abc import Mapping
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from fieldgen.core.errors import FieldgenError
from fieldgen.core.paths import PathLike, local_path

SOURCES: dict[str, str] = {}
"""The code of each plugin that this process has run, by its path. Workers get this, and need no file."""


def load_plugin(path: PathLike) -> None:
    """Run a Python file as a module, unless this process has run it already."""
    file = local_path(path)
    try:
        source = decode_source(file.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise FieldgenError(f"The plugin {file} cannot be read ({error}). Name a Python file.") from error
    run_sources({str(file.resolve()): source})


def run_sources(sources: Mapping[str, str]) -> None:
    """Run those that are new here. A module is named after its file, so pickles find its classes anywhere."""
    for path, source in sources.items():
        if SOURCES.get(path) == source:
            continue
        name = f"fieldgen_plugin_{Path(path).stem.replace('.', '_')}"
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = path
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
            ]
            place = f" at line {lines[-1]}" if lines else ""
            raise FieldgenError(
                f"The plugin {path} failed{place}. {type(error).__name__}: {error}"
            ) from error
        SOURCES[path] = source
