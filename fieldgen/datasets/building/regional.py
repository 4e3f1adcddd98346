"""Moved."""

from fieldgen.datasets.sources.files.regional import RegionalPlan

__all__ = ["RegionalPlan"]
