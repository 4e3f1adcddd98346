"""Bootstrap intervals: score ± t × its standard deviation over replicates of both sets.

A replicate repeats some fields, which raises every distance between sets. Its percentiles would lie above
the score itself, so only its spread is used. t is Student's, for the smaller number of blocks.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet

CONFIDENCE = 0.95


def half_width(
    score: Callable[[FieldSet, FieldSet], float], sets: tuple[FieldSet, FieldSet], resamples: int, seed: int
) -> float:
    """Half the width of the interval of a score of two sets."""
    count = min(int(fields.groups.max()) + 1 for fields in sets)
    if count < 2:
        raise FieldgenError("A set is a single field or block. Give more fields, or a shorter `block`.")
    random = np.random.default_rng(seed)
    values = [score(sets[0].resample(random), sets[1].resample(random)) for _ in range(resamples)]
    with np.errstate(invalid="ignore"):
        spread = np.std(values, ddof=1) * np.sqrt(count / (count - 1))
    return float(stdtrit(min(count, resamples) - 1, (1 + CONFIDENCE) / 2) * spread)
