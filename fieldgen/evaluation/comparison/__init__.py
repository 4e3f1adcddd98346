"""Every score of some generators at once, with intervals, beside a floor and the baselines."""

from fieldgen.evaluation.comparison._accumulator import Accumulator
from fieldgen.evaluation.comparison._compare import compare
from fieldgen.evaluation.comparison._ensembles import compare_ensembles
from fieldgen.evaluation.comparison._forecasts import compare_forecasts
from fieldgen.evaluation.comparison._result import FIGURE_SUFFIXES, SUFFIXES, Comparison, check_suffix

__all__ = [
    "FIGURE_SUFFIXES",
    "SUFFIXES",
    "Accumulator",
    "Comparison",
    "check_suffix",
    "compare",
    "compare_ensembles",
    "compare_forecasts",
]
