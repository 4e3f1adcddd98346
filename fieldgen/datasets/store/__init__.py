"""Families on disk: their format, and how they are read, written and checked."""
