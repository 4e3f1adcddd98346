"""pyproject.toml brings all that the package imports, and the main job needs none of its extras."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from fieldgen import FieldgenError
from fieldgen.core.extras import EXTRAS, require

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OPTIONAL = {module: extra for extra, (_, modules) in EXTRAS.items() for module in modules}
WITHOUT_EXTRAS = """
import pkgutil, sys
from importlib import import_module

sys.modules.update(dict.fromkeys(sys.argv[1:]))

from fieldgen.cli import main

main(["sample", "--help"])
assert not {"numpy", "pandas", "pydantic", "xarray", "dask", "torch"} & set(sys.modules), "slow to start"

import fieldgen

for package in pkgutil.iter_modules(fieldgen.__path__):
    if package.ispkg:
        module = import_module(f"fieldgen.{package.name}")
        for name in getattr(module, "__all__", ()):
            getattr(module, name)
"""


def imported():
    for file in (ROOT / "fieldgen").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def plain(requirements):
    return {re.match(r"[\w-]+", one)[0].lower().replace("_", "-") for one in requirements}


def test_the_base_install_has_what_is_imported_and_no_more():
    modules = {name.split(".")[0] for name in imported()} - {*sys.stdlib_module_names, "fieldgen"}
    providers, optional = packages_distributions(), {module.split(".")[0] for module in OPTIONAL}
    used = plain(provider for module in modules - optional for provider in providers[module])
    # xarray and cf-xarray load these when they need them.
    assert used | {"cftime", "netcdf4", "pint"} == plain(PROJECT["dependencies"])


@pytest.mark.parametrize(("module", "extra"), OPTIONAL.items())
def test_a_missing_extra_gives_its_command(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FieldgenError, match=re.escape(f'pip install ".[{extra}]"')) as caught:
        require(module)
    extras = PROJECT["optional-dependencies"]
    assert set(str(caught.value).split("`pip install ")[-1].split("`")[0].split()) == plain(extras[extra])
    assert extra in extras["all"][0]


def test_help_loads_nothing_heavy_and_the_public_names_need_no_extra():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *OPTIONAL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
