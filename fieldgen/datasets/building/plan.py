"""Moved."""

from fieldgen.datasets.sources.files.plan import FilesPlan as Plan
from fieldgen.datasets.sources.files.plan import PlannedTask

__all__ = ["Plan", "PlannedTask"]
