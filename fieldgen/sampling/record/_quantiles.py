"""Map a generator's values onto the record's, so that rain is as often dry and as heavy."""

import numpy as np

_BODY = np.linspace(0.01, 0.99, 491)
_TAIL = 12
"""The number of levels beyond each end of the body."""
_RAREST, _FEWEST_BEYOND = 1e-4, 10
_ROOM = 0.25
"""Beyond the record, an excess of this share of its range is cut by about a third."""


class QuantileMap:
    """A rising map from the values that were `drawn` to `true` ones, whose record runs from `low` to `high`.

    Past the rarest quantile it goes on at the tail's slope, and past the record as a logarithm. So new
    extremes are possible, and wild ones are not.
    """

    def __init__(self, drawn: np.ndarray, true: np.ndarray, low: float, high: float) -> None:
        rarest = np.clip(_FEWEST_BEYOND / min(drawn.size, true.size), _RAREST, _BODY[0] / 2)
        tail = np.geomspace(rarest, _BODY[0], _TAIL, endpoint=False)
        levels = np.concatenate([tail, _BODY, 1 - tail[::-1]])
        self._source, self._target = (np.quantile(values, levels) for values in (drawn, true))
        self._low, self._high = low, high

    def __call__(self, values: np.ndarray) -> np.ndarray:
        source, target, room = self._source, self._target, _ROOM * (self._high - self._low)
        mapped = np.interp(values, source, target)
        for end, inner, record, sign in ((0, _TAIL, self._low, -1), (-1, -1 - _TAIL, self._high, 1)):
            run = source[end] - source[inner]
            slope = (target[end] - target[inner]) / run if run else 0
            mapped += sign * slope * np.maximum(sign * (values - source[end]), 0)
            excess = np.maximum(sign * (mapped - record), 0)
            mapped += sign * (room * np.log1p(excess / room) - excess)
        return mapped
