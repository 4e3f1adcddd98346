"""Train a model over episodes of a family's tasks."""

from fieldgen.training._train import train

__all__ = ["train"]
