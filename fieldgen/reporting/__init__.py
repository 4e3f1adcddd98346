"""One route from scored sets to a verdict and a page.

Whatever is judged becomes a `Judgement`: arrays by `judge`, reconstructions by `judge_ensembles`, a user's
record by `held_out`, and runs on a family by `evaluate`.
"""

from typing import TYPE_CHECKING, Any

from fieldgen.reporting._ensembles import judge_ensembles
from fieldgen.reporting._evaluate import evaluate, score_run
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._sets import judge
from fieldgen.reporting._verdict import summary

if TYPE_CHECKING:
    from fieldgen.reporting.fid import load_classifier

__all__ = ["Judgement", "evaluate", "judge", "judge_ensembles", "load_classifier", "score_run", "summary"]


def __getattr__(name: str) -> Any:
    """Import the classifier on first use, because it loads torch."""
    if name == "load_classifier":
        from fieldgen.reporting.fid import load_classifier

        return load_classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
