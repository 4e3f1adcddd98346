"""How far apart a record's fields must lie to be unlike each other.

A model that is shown near neighbours takes their likeness for patterns that are tied to places. Its samples
are then blends of the record, without its structure, and its sequences replay it.
"""

import math

import numpy as np

from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.survey import VALUES_AT_ONCE

UNLIKE = 0.3
"""Fields are unlike if their anomalies have a lower correlation than this."""
_OVERSAMPLED = 0.85
"""Weather that is less alike than this from one field to the next was sampled better with none left out."""
_FEWEST_COMPARED, _MOST_COMPARED, _FEWEST_KEPT, _FEWEST_OF_A_REGION = 16, 256, 4, 12


def likeness(record: Record, order: np.ndarray, runs: np.ndarray) -> tuple[list[float], int]:
    """The correlation at each lag from 1, and the number of pairs at the first.

    They are of the last fields in this `order`. No pair spans two of the `runs`, which has each one's number.
    """
    count = int(np.clip(VALUES_AT_ONCE // record.survey.low.size, _FEWEST_COMPARED, _MOST_COMPARED))
    order, runs = order[-count:], runs[-count:]
    values = record.without_cycle(record.survey.read(order), record.dates and record.dates[order])
    values = np.nan_to_num(values - values.mean(0, dtype=float))
    values /= np.sqrt(np.square(values).sum((0, 2, 3), keepdims=True)) + 1e-30
    products = np.tensordot(values, values, ((1, 2, 3), (1, 2, 3)))
    sizes = products.diagonal()
    alike = 1 - (sizes[:, None] + sizes - 2 * products) * (len(sizes) - 1) / (2 * sizes.sum() + 1e-30)
    by_lag = [alike.diagonal(lag)[runs[lag:] == runs[:-lag]] for lag in range(1, len(sizes))]
    return [each.mean() for each in by_lag if each.size], len(by_lag[0])


def stride_for(record: Record, by_lag: list[float], fewest: int = _FEWEST_KEPT) -> int:
    """The steps between unlike fields. They are kept out of step with the hours and the months."""
    stride = 1 + int(np.argmax(np.append(by_lag, 0) < UNLIKE))
    while math.gcd(stride, 6) > 1:
        stride += 1
    return max(1, min(stride, len(record.survey.fields) // fewest))


def usual_stride(record: Record, periodic: bool) -> int:
    """Which fields to show for independent samples: on a region all, unless they are nearly the same."""
    order = np.arange(len(record.survey.fields))
    if len(order) < 2 * _FEWEST_KEPT:
        return 1
    by_lag, pairs = likeness(record, order, 0 * order)
    # A few fields with one strong pattern can be alike by chance.
    if by_lag[0] <= (max(UNLIKE, 2 / math.sqrt(pairs)) if periodic else _OVERSAMPLED):
        return 1
    return stride_for(record, by_lag, _FEWEST_KEPT if periodic else _FEWEST_OF_A_REGION)
