"""The command line. Each command has a module that imports its heavy parts only when it runs."""

import atexit
import errno
import gc
import re
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

from cyclopts import App, Parameter

from fieldgen import FieldgenError, __version__
from fieldgen.cli import build_equations
from fieldgen.cli.build_era5 import era5
from fieldgen.cli.build_files import files
from fieldgen.cli.build_images import food101, quickdraw
from fieldgen.cli.build_mixture import mixture
from fieldgen.cli.demo import demo
from fieldgen.cli.denoise import denoise
from fieldgen.cli.evaluate import evaluate
from fieldgen.cli.info import info
from fieldgen.cli.reconstruct import reconstruct
from fieldgen.cli.sample import sample
from fieldgen.cli.score import score
from fieldgen.cli.train import train
from fieldgen.core.paths import local_path
from fieldgen.core.plugins import load_plugin
from fieldgen.core.text import printable

_SOURCES: dict[str, Callable[..., None]] = {
    one.__name__: one for one in (era5, files, mixture, quickdraw, food101)
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_MEMORY = "can't allocate memory|not enough memory|out of memory|bad_alloc"


def _refuse_urls(_: object, value: object) -> None:
    for one in value if isinstance(value, list | tuple) else [value]:
        if isinstance(one, Path):
            local_path(one)


def command_line(equations: bool = True) -> App:
    """The commands, with those that the plugins loaded so far have added.

    To list the `equations` takes seconds of imports, which only a simulation needs.
    """
    app = App(
        name="fieldgen",
        help="Generate fields for an unseen regime from a few snapshots, and score them.",
        help_epilogue="Any command takes --plugin FILE, a Python file that adds a model, equation or format.",
        version=__version__,
        default_parameter=Parameter(negative=(), validator=_refuse_urls),
        result_action="return_value",
    )
    build = App(name="build", help="Build a task family.")
    for name, simulate in build_equations.commands() if equations else ():
        build.command(simulate, name=name)
    for name, source in _SOURCES.items():
        build.command(source, name=name)
    for command in (build, info, train, sample, reconstruct, evaluate, score, denoise, demo):
        app.command(command)
    return app


def _after_plugins(arguments: Sequence[str] | None) -> list[str]:
    """Load the plugins first, as they may add commands, and return the other arguments."""
    parser = ArgumentParser("fieldgen", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE")
    given, others = parser.parse_known_args(arguments)
    for path in given.plugin:
        load_plugin(path)
    return others


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A fault that the user can mend prints no traceback."""
    if arguments is None:
        # The libraries make millions of objects that live to the end. To search them for garbage as they are
        # imported, and again at exit, takes a quarter of a short command.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
            arguments = _after_plugins(arguments)
            may_simulate = arguments[:1] == ["build"] and _SOURCES.keys().isdisjoint(arguments[1:2])
            command_line(equations=may_simulate)(arguments)
    except FieldgenError as error:
        _tell(f"Error: {error}")
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return 141
    except OSError as error:
        remedy = " Free some space and repeat the command." if error.errno in _NO_ROOM else ""
        _tell(f"Error: {error}.{remedy}")
        return 1
    except (MemoryError, RuntimeError) as error:
        # torch has no class for this on a CPU.
        if not isinstance(error, MemoryError) and not re.search(_NO_MEMORY, str(error)):
            raise
        _tell(
            "Error: There is not enough memory. Give fewer fields (--context-size), fewer variables, or a "
            "part of the grid (--box). In training, lower episodes or context_sizes."
        )
        return 1
    except ModuleNotFoundError as error:
        _tell(
            f"Error: This needs {error.name}, which is not installed. If you installed only the metrics, run "
            "`pip install .` in a clone of fieldgen to get the rest."
        )
        return 1
    except KeyboardInterrupt:
        _tell("Interrupted. Repeat the command to continue.")
        return 130
    return 0
