"""No package or study imports another package's private module.

A module or folder whose name starts with an underscore belongs to the folder that holds it. So
`fieldgen.models._base` serves all that lies under fieldgen/models, and no study. Tests may look anywhere.
"""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("fieldgen", "datasets", "evaluation", "recipes", "solvers")


def trespasses(source, folder):
    """What `source`, a file in the dotted `folder`, imports and may not."""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            parts = name.split(".")
            owners = [parts[:index] for index, part in enumerate(parts) if is_private(part)]
            if parts[0] == "fieldgen" and any(folder.split(".")[: len(one)] != one for one in owners):
                yield name


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize(
    ("source", "folder", "allowed"),
    [
        ("from fieldgen.core.errors import FieldgenError", "fieldgen.models.frames", True),
        ("from fieldgen.models._base import Layout", "fieldgen.models.frames", True),
        ("from fieldgen import __version__", "recipes", True),
        ("from fieldgen.models._base import Layout", "evaluation", False),
        ("def late():\n    import fieldgen.models._base", "fieldgen.training", False),
        ("from fieldgen.models import _base", "fieldgen.training", False),
        ("from fieldgen.models.registry import _table", "fieldgen.models", False),
    ],
)
def test_the_check_tells_private_from_shared(source, folder, allowed):
    assert (not list(trespasses(source, folder))) == allowed


def test_no_private_module_is_imported_from_outside():
    found = [
        f"{path.relative_to(ROOT)} imports {name}"
        for top in FOLDERS
        for path in (ROOT / top).rglob("*.py")
        for name in trespasses(path.read_text("utf-8"), ".".join(path.relative_to(ROOT).parent.parts))
    ]
    assert not found, "\n".join(found)
