"""Generate fields for an unseen regime from a few snapshots, and score them."""

import os
from typing import TYPE_CHECKING

from fieldgen.core.errors import FieldgenError
from fieldgen.core.lazy import on_first_use

if TYPE_CHECKING:
    from fieldgen.core.workers import cluster
    from fieldgen.sampling import load

__version__ = "0.1.0"
__all__ = ["FieldgenError", "cluster", "load"]

# By default torch's threads spin while they wait for each other, and so keep the core from the one that they
# wait for. On a machine that has other work, that makes them many times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__getattr__ = on_first_use(__name__, {".sampling": ["load"], ".core.workers": ["cluster"]})
