"""Public names, arguments and flags are a promise. public_names.txt lists them, and no line may go.

After adding to them on purpose, run this module to add the new lines.
"""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

from fieldgen.cli import app
from fieldgen.models.registry import MODELS

PROMISED = Path(__file__).with_name("public_names.txt")
PACKAGES = ("datasets", "diffusion", "evaluation", "models", "reporting", "sampling", "solvers", "training")


def arguments(name, function):
    """A line for each argument, with its position if it can be given by position."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}: "
        if parameter.name != "self":
            yield f"{name}({place}{parameter.name})"


def python_names():
    for package in ("fieldgen", *(f"fieldgen.{name}" for name in PACKAGES)):
        module = importlib.import_module(package)
        for name in module.__all__:
            found = {f"{package}.{name}": (value := getattr(module, name))}
            if inspect.isclass(value) and value.__module__.startswith("fieldgen"):
                found |= {
                    f"{package}.{name}.{key}": each
                    for key, each in vars(value).items()
                    if key[0] != "_" or key == "__init__"
                }
            for path, each in found.items():
                if not path.endswith(".model_config"):
                    yield path
                    yield from arguments(path, each) if inspect.isfunction(each) else ()


def flags(command=app, words="fieldgen"):
    if command.default_command:
        for argument in command.assemble_argument_collection():
            yield from (f"{words} {name}" for name in argument.names if argument.parameter.parse is not False)
    for name in command:
        if not name.startswith("-"):
            yield from flags(command[name], f"{words} {name}")


def public_names():
    return {*python_names(), *flags(), *(f"fieldgen train --model {name}" for name in MODELS)}


def test_no_public_name_goes_or_comes_unseen():
    promised, present = set(PROMISED.read_text().splitlines()), public_names()
    assert sorted(promised - present) == []
    # Older releases of cyclopts give tuples an --empty flag too.
    assert sorted(name for name in present - promised if " --empty-" not in name) == []


def test_released_import_paths_still_work():
    from fieldgen.datasets import era5, family, images, navier_stokes

    found = era5.build_era5, family.open_family, images.build_quickdraw, navier_stokes.build_navier_stokes
    assert all(each is getattr(sys.modules["fieldgen.datasets"], each.__name__) for each in found)


def test_help_loads_no_numerical_library():
    script = "import sys; from fieldgen.cli import main; main(['train', '--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "--minutes" in words
    assert not {"numpy", "torch", "xarray", "pandas"} & set(words)


if __name__ == "__main__":
    promised = set(PROMISED.read_text().splitlines()) if PROMISED.exists() else set()
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised | public_names())))
