"""Moved to `fieldgen.fields`."""

from fieldgen.fields.canonical import STATED_TIME, as_fields, has_dates, name_axes, positional_dims

__all__ = ["STATED_TIME", "as_fields", "has_dates", "name_axes", "positional_dims"]
