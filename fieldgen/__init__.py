"""Generate fields for an unseen regime from a few snapshots, and score them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fieldgen._errors import FieldgenError

if TYPE_CHECKING:
    from fieldgen.sampling import load

__version__ = "0.1.0"
__all__ = ["FieldgenError", "load"]


def __getattr__(name: str) -> Any:
    """Import torch only when a run is loaded."""
    if name == "load":
        return import_module("fieldgen.sampling").load
    raise AttributeError(f"module 'fieldgen' has no attribute {name!r}")
