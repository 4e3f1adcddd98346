"""An install from pyproject.toml alone brings all that the package imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
FROM_EXTRAS_OF_OTHERS = {"distributed"}  # dask[distributed]


def imported():
    for file in (ROOT / "fieldgen").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def plain(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["geotiff"]
    modules = {name.split(".")[0] for name in imported()} - {*sys.stdlib_module_names, "fieldgen"}
    providers = packages_distributions()
    used = {plain(provider) for module in modules - FROM_EXTRAS_OF_OTHERS for provider in providers[module]}
    assert used <= set(map(plain, declared))
