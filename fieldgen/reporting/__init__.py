"""One route from scored sets to a verdict and a page.

Whatever is judged becomes a `Judgement`: arrays by `judge`, reconstructions by `judge_ensembles`, a user's
record by `held_out`, and runs on a family by `evaluate`.
"""

from typing import TYPE_CHECKING

from fieldgen.core.lazy import on_first_use
from fieldgen.reporting._ensembles import judge_ensembles
from fieldgen.reporting._evaluate import evaluate, score_run
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._sets import judge
from fieldgen.reporting._verdict import summary

if TYPE_CHECKING:
    from fieldgen.reporting.fid import load_classifier

__all__ = ["Judgement", "evaluate", "judge", "judge_ensembles", "load_classifier", "score_run", "summary"]
__getattr__ = on_first_use(__name__, {".fid": ["load_classifier"]})
