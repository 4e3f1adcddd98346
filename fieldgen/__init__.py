"""Generate fields for an unseen regime from a few snapshots, and score them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fieldgen.core.errors import FieldgenError

if TYPE_CHECKING:
    from fieldgen.core.workers import cluster
    from fieldgen.sampling import load

__version__ = "0.1.0"
__all__ = ["FieldgenError", "cluster", "load"]

# By default torch's threads spin while they wait for each other, and so keep the core from the one that they
# wait for. On a machine that has other work, that makes them many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> Any:
    """Import torch only when a run is loaded."""
    if module := {"load": "fieldgen.sampling", "cluster": "fieldgen.core.workers"}.get(name):
        return getattr(import_module(module), name)
    raise AttributeError(f"module 'fieldgen' has no attribute {name!r}")
