"""Find observed values that the context rules out: codes for missing, blunders, and other units.

Distances are in widths of the context's range. They trade the blunders that pass against the true extremes
that are stopped, for the range of a few fields is much narrower than the climate's.
"""

import warnings
from collections.abc import Callable

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._target import Target

_FAR, _IMPOSSIBLE = 1, 3
_NINES = [10.0**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01, 0.001)]
_CODES = np.array([*_NINES, 888, 998, 6999, 7777, 8888, 9998, 32766, 32767, 32768, 65535])
_SMALL_CODES = np.array([-9, -9.9, -9.99, -9.999])
"""These are ordinary values too, so they count only below a variable's bound."""
_HUGE = 1e19


def is_code(written: np.ndarray, values: np.ndarray, channel: int, target: Target) -> np.ndarray:
    """Whether each is written like a code for missing, and is no likely value: 999 hPa is a pressure.

    `values` are the `written` ones in the context's units.
    """
    own, low, high = target.channels[channel], target.low[channel], target.high[channel]
    beyond = (values < own.least) | (values > own.greatest)
    far = (values < low - _FAR * (high - low)) & np.isinf(own.least)
    far |= (values > high + _FAR * (high - low)) & np.isinf(own.greatest)
    found = beyond | far
    odd = written[found, None]
    is_small = np.isclose(odd, _SMALL_CODES, 1e-6).any(1) & beyond[found]
    found[found] = np.isclose(abs(odd), _CODES, 1e-6).any(1) | (abs(odd[:, 0]) > _HUGE) | is_small
    return found


def screen(observations: Observations, target: Target, advance: Callable[[], None]) -> None:
    """Read every case. Refuse a value that cannot be like the context's, and tell of doubtful ones."""
    found: dict[str, tuple[int, str]] = {}
    for case in range(observations.count):
        if len((rows := observations.case(case)).values):
            distance, beyond, describe = _judged(rows, target)
            if (distance > _IMPOSSIBLE).any():
                raise FieldgenError(
                    f"In case {case}, {describe(distance.argmax())}. If that stands for a missing value, "
                    "set it to NaN, or in a table name it with --missing. If it is in other units, state "
                    "them. If it is true, give a context of fields like it."
                )
            faults = {
                "far outside the context's range, so the members around it are extrapolated": distance > _FAR,
                "beyond the variable's bounds, and taken as the bound": beyond,
            }
            for fault, wrong in faults.items():
                if wrong.any():
                    count, first = found.get(fault, (0, f"in case {case}: {describe(wrong.argmax())}"))
                    found[fault] = count + wrong.sum(), first
        advance()
    for fault, (count, first) in found.items():
        warnings.warn(
            f"{count:,} observed value{'s are' if count > 1 else ' is'} {fault}. The first is {first}.",
            stacklevel=4,
        )


def _judged(rows: Rows, target: Target) -> tuple[np.ndarray, np.ndarray, Callable[[np.intp], str]]:
    """How far each row lies outside the context's range, whether it is out of bounds, and how to say so."""
    if rows.averages:
        channels = rows.cells // target.valid[0].size
        low, high = target.low[channels], target.high[channels]
        least, greatest = np.array([(one.least, one.greatest) for one in target.channels])[channels].T
    else:
        seen = rows.observe(target.values)
        # A few fields show little of one row's range, so the widest row's counts for all.
        low, high = seen.mean(0) + np.array([[-0.5], [0.5]]) * np.ptp(seen, axis=0).max()
        least, greatest = -np.inf, np.inf

    def describe(row: np.intp) -> str:
        name = target.names[channels[row]] if rows.averages else f"row {row}"
        return f"{name} is {rows.values[row]:.6g}, and the context spans {low[row]:.6g} to {high[row]:.6g}"

    width = np.where(high > low, high - low, np.inf)
    slack = 3 * rows.errors + 1e-3 * (high - low)
    below, above = (low - rows.values - slack) / width, (rows.values - high - slack) / width
    # An amount has a long upper tail, so a flood is judged by its root.
    above = np.where(np.isfinite(least) & np.isinf(greatest), np.sqrt(1 + above.clip(0)) - 1, above)
    beyond = np.maximum(least - rows.values, rows.values - greatest) > slack
    return np.maximum(below, above), beyond, describe
