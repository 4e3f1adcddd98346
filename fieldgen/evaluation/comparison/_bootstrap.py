"""Bootstrap intervals: score ± t × its standard deviation over replicates of both sets.

A replicate repeats some fields, which raises every distance between sets. Its percentiles would lie above
the score itself, so only its spread is used. t is Student's, for the smaller number of blocks.
"""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from scipy.special import stdtrit

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.sets._fields import FieldSet

CONFIDENCE = 0.95


def check_resamples(resamples: int) -> None:
    """Refuse a number of replicates that has no spread."""
    if not isinstance(resamples, Integral) or resamples < 0 or resamples == 1:
        raise FieldgenError(f"resamples is {resamples!r}. Give a whole number from 2, or 0 for no intervals.")


def fewest_groups(*sets: FieldSet) -> int:
    """The number of independent units in the set that has fewest."""
    return min(int(fields.groups.max()) + 1 for fields in sets)


def replicates(
    score: Callable[[FieldSet, FieldSet], float], sets: tuple[FieldSet, FieldSet], resamples: int, seed: int
) -> np.ndarray:
    """A score of resampled sets. One seed resamples the reference alike for every generator, to pair them."""
    if fewest_groups(*sets) < 2:
        raise FieldgenError("A set is a single field or block. Give more fields, or a shorter `block`.")
    first, second = np.random.default_rng(seed).spawn(2)
    return np.array([score(sets[0].resample(first), sets[1].resample(second)) for _ in range(resamples)])


def standard_error(values: np.ndarray, groups: int) -> tuple[float, float]:
    """A score's standard error and its degrees of freedom. NaN if too few replicates are finite."""
    values = values[np.isfinite(values)]
    if min(groups, len(values)) < 2:
        return np.nan, np.nan
    return float(np.std(values, ddof=1) * np.sqrt(groups / (groups - 1))), min(groups, len(values)) - 1


def half_width(values: np.ndarray, groups: int) -> float:
    """Half the width of the interval, from a score's replicates."""
    error, dof = standard_error(values, groups)
    return float(stdtrit(dof, (1 + CONFIDENCE) / 2) * error)
