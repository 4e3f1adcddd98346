"""Moved to `fieldgen.fields.projection`."""

from fieldgen.fields.projection import find_origin

__all__ = ["find_origin"]
