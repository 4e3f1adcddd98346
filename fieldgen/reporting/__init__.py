"""Score a trained model on the tasks of a family, and write the report."""

from fieldgen.reporting._report import evaluate
from fieldgen.reporting._scoring import score_run
from fieldgen.reporting._verdict import summary

__all__ = ["evaluate", "score_run", "summary"]
