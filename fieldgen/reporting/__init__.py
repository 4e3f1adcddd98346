"""Score a trained model on the tasks of a family, or any arrays, and write the verdict and the report."""

from typing import Any

from fieldgen.reporting._judgement import Judgement, judge
from fieldgen.reporting._report import evaluate
from fieldgen.reporting._scoring import score_run
from fieldgen.reporting._verdict import summary

__all__ = ["Judgement", "evaluate", "judge", "load_classifier", "score_run", "summary"]


def __getattr__(name: str) -> Any:
    """Import the classifier on first use, because it loads torch."""
    if name == "load_classifier":
        from fieldgen.reporting.fid import load_classifier

        return load_classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
