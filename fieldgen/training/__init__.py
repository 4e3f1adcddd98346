"""Train a model over episodes of a family's tasks."""

from fieldgen.training._saving import save_run
from fieldgen.training._train import train

__all__ = ["save_run", "train"]
