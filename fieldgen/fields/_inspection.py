"""Look at some of the values of a record of any length."""

import math
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.subsets import spread_out

_TAIL = 32
_TAIL_STEPS = 12
_GAP_TO_A_CODE, _GAP_TO_A_RARE_VALUE, _GAP_TO_ANY_VALUE = 3, 10, 100
_CODES = np.r_[99, 99.9, 999, 999.9, 8888, 9999, 9999.9, 99999, 999999, 32767, 65535, np.logspace(3, 38, 36)]
_OFTEN = 0.05


def some_fields(fields: Any, most_values: int) -> np.ndarray:
    """Two or more fields from all along the first axis, in float64 with NaN for infinity. No more is read."""
    most = max(2, most_values // math.prod(fields.shape[1:]))
    values = np.asarray(fields if len(fields) <= most else fields[spread_out(len(fields), most)], float)
    return np.where(np.isinf(values), np.nan, values)


def find_outlier(values: np.ndarray) -> float | None:
    """A value so far beyond all the others that no tail leads to it, or None.

    With d₁ > d₂ > … the distinct distances from the median, the spacings k log(dₖ / dₖ₊₁) of a tail are
    about exponential, with one mean γ however heavy it is (Hill's estimator). An outlier lies beyond a gap
    of over 12 γ, which chance leaves once in e¹² times, and of over a factor 10; or of 100, if it is in
    more than 1% of the cells. For a usual code for missing values, such as 9999 or 1e4, a factor 3 is enough.
    """
    values = values[np.isfinite(values)]
    if values.size < 2 * _TAIL:
        return None
    centre = np.median(values)
    distinct = np.unique(values)
    if len(distinct) > _TAIL and distinct[0] <= -1 and distinct[1] == 0 and (values == 0).mean() > _OFTEN:
        return float(distinct[0])  # Such as -1 among amounts of rain.
    ends = np.unique(np.concatenate([distinct[:_TAIL], distinct[-_TAIL:]]))
    ends = ends[ends != centre]
    ends = ends[np.argsort(-np.abs(ends - centre))][:_TAIL]
    if len(ends) < _TAIL // 2:
        return None
    gaps = -np.diff(np.log(np.abs(ends - centre)))
    usual = np.median(np.arange(1, len(ends)) * gaps) / math.log(2)
    for rank, (value, gap) in enumerate(zip(ends[: _TAIL // 4], gaps, strict=False), 1):
        if gap > math.log(_GAP_TO_A_CODE) and np.isclose(abs(value), _CODES, rtol=1e-6).any():
            return float(value)
        if gap > max(math.log(_GAP_TO_A_RARE_VALUE), _TAIL_STEPS * usual):
            is_rare = np.isin(values, ends[:rank]).mean() < 0.01
            if is_rare or gap > math.log(_GAP_TO_ANY_VALUE):
                return float(ends[0])
    return None


def refuse_outliers(values: np.ndarray, name: str) -> None:
    """Stop at a value of one channel that is plainly a code for missing, or a blunder."""
    if (outlier := find_outlier(values)) is None:
        return
    rest = values[np.isfinite(values) & (values != outlier)]
    raise FieldgenError(
        f"The outlier {outlier:g} is in {np.count_nonzero(values == outlier):,} cell(s) of {name}, far from "
        f"the other values, which run from {rest.min():.4g} to {rest.max():.4g}. If it stands for a missing "
        "value, set it to NaN. Otherwise mend or drop the fields that hold it."
    )
