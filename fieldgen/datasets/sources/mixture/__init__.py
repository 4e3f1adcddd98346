"""The training mixture: thousands of small tasks of many kinds, drawn from one seed.

_plan      decides each draw's kind, grids and channel counts, and computes nothing
_kinds     draws a scene: independent periodic fields of one distribution
_tasks     cuts tasks from a scene, with their twins and geography
_channels  derives a task's linked channels
_build     writes the family, or yields its tasks without end
"""

from fieldgen.datasets.sources.mixture._build import build_mixture, describe_mixture, endless_mixture

__all__ = ["build_mixture", "describe_mixture", "endless_mixture"]
