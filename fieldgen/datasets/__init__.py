"""Task families, and the readers and builders that make them."""

from fieldgen.datasets.family import Family, Task, open_family

__all__ = ["Family", "Task", "open_family"]
