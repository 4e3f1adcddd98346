"""Find parts by name, among fieldgen's own and those that installed packages register.

A name is only ever a key in a table. What is imported depends on what is installed, never on the name,
so a run that holds a name cannot choose a module.
"""

import warnings
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

from fieldgen.core.errors import FieldgenError, unknown

GROUP = "fieldgen.models"

Part = TypeVar("Part")


@cache
def load_plugins() -> None:
    """Import each module in the entry-point group. One that fails does not cost the user the others."""
    for entry in entry_points(group=GROUP):
        try:
            entry.load()
        except Exception as error:
            warnings.warn(f"The plugin {entry.name} ({entry.value}) failed to load: {error}", stacklevel=2)


def choose(kind: str, name: str, options: Mapping[str, Part]) -> Part:
    """The part of that name."""
    if name not in options:
        load_plugins()
    if name not in options:
        raise FieldgenError(f"{unknown(kind, name, options)} If a plugin provides it, pass --plugin FILE.")
    return options[name]
