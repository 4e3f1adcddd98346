"""Describe a family, a plan or a file in tables."""

from fieldgen.datasets.summary._families import print_family, print_plan
from fieldgen.datasets.summary._files import print_files
from fieldgen.datasets.summary._tables import print_facts

__all__ = ["print_facts", "print_family", "print_files", "print_plan"]
