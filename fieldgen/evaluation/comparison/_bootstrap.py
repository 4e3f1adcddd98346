"""Bootstrap intervals: score ± t × its standard deviation over replicates of both sets.

A replicate repeats some fields, which raises every distance between sets. Its percentiles would lie above
the score itself, so only its spread is used. t is Student's, for the smaller number of blocks.
"""

from collections.abc import Callable
from functools import cache
from numbers import Integral

import numpy as np
from scipy.special import stdtrit

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.sets.fields import FieldSet

CONFIDENCE = 0.95


def check_resamples(resamples: int) -> None:
    """Refuse a number of replicates that has no spread."""
    if not isinstance(resamples, Integral) or resamples < 0 or resamples == 1:
        raise FieldgenError(f"resamples is {resamples!r}. Give a whole number from 2, or 0 for no intervals.")


def fewest_groups(*sets: FieldSet) -> int:
    """The number of independent units in the set that has fewest."""
    return min(int(fields.groups.max()) + 1 for fields in sets)


class Bootstrap:
    """Resamples each set once, so that every score meets the same replicates and what they remember.

    The reference is resampled alike for every generator, which pairs them.
    """

    def __init__(self, resamples: int, seed: int) -> None:
        self._replicates = cache(lambda fields, stream: fields.replicates(resamples, seed, stream))

    def scores(self, score: Callable[..., float], sets: tuple[FieldSet, FieldSet], most: int) -> np.ndarray:
        """A score of up to `most` replicates of two sets."""
        if fewest_groups(*sets) < 2:
            raise FieldgenError("A set is a single field or block. Give more fields, or a shorter `block`.")
        first, second = (self._replicates(fields, stream)[:most] for stream, fields in enumerate(sets))
        return np.array(list(map(score, first, second)))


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
