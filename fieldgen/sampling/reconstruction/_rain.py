"""Give drawn rain the context's own dry share and, for kriging, its whole distribution.

Both maps act on anomalies (field, cell), and are fitted to draws with nothing observed.
"""

import numpy as np
from scipy.interpolate import make_interp_spline

from fieldgen.sampling.reconstruction._observations import Rows

_LEVELS = 32
_FEWEST_BEYOND = 4
"""The last knot of a map has this many of the context's values above it."""


class DryThreshold:
    """The model has learned rain's tail, and draws only too much drizzle. Below a threshold, that is dry."""

    def __init__(self, drawn: np.ndarray, true: np.ndarray, is_dry: np.ndarray) -> None:
        """`drawn` and `true` are values of one channel, and `is_dry` says which of the true ones are."""
        self._least = true.min()
        self._threshold = np.quantile(drawn, is_dry.mean()) if is_dry.any() else -np.inf

    def to_drawn(self, values: np.ndarray) -> np.ndarray:
        return values

    def to_true(self, values: np.ndarray) -> np.ndarray:
        return np.where(values <= self._threshold, self._least, values)


class Anamorphosis:
    """true = F_true⁻¹(F_drawn(drawn)), for the two cumulative distributions F: trans-Gaussian kriging.

    The cube of a Gaussian has a heavier tail than rain. The map is linear in the cube root between its knots,
    which crowd towards the upper tail, and goes on beyond the last at the slope of the tail's upper half.
    """

    def __init__(self, drawn: np.ndarray, true: np.ndarray, is_dry: np.ndarray) -> None:
        self._least, wet = min(true.min(), drawn.min()), 1 - is_dry.mean()
        levels = 1 - wet * np.geomspace(1, min(_FEWEST_BEYOND / (wet * true.size), 0.5), _LEVELS)
        knots = self._root(np.stack([np.quantile(one, levels) for one in (drawn, true)]))
        knots += 1e-6 * knots.max() * np.arange(_LEVELS)  # Ties would leave the map with no inverse.
        knots[1, 0] *= not is_dry.any()
        knots = np.column_stack([knots, 2 * knots[:, -1] - knots[:, _LEVELS // 2]])
        self._forward, self._back = (make_interp_spline(*pair, k=1) for pair in (knots, knots[::-1]))

    def _root(self, values: np.ndarray) -> np.ndarray:
        return np.cbrt(np.maximum(values - self._least, 0))

    def to_drawn(self, values: np.ndarray) -> np.ndarray:
        """Dry stands for all that lies below the threshold, and stays at the least value."""
        roots = self._root(values)
        return self._least + np.where(roots > 0, self._back(roots), 0).clip(0) ** 3

    def to_true(self, values: np.ndarray) -> np.ndarray:
        return self._least + self._forward(self._root(values)).clip(0) ** 3


class RainMaps:
    """A map for each channel like rain, which acts in the cells that vary."""

    def __init__(self, maps: list[tuple[np.ndarray, DryThreshold | Anamorphosis]]) -> None:
        self._maps = maps

    def rows(self, rows: Rows) -> Rows:
        """Observations of true values, as observations of drawn ones."""
        values, errors = rows.values.copy(), rows.errors.copy()
        for cells, mapping in self._maps if rows.averages else ():
            own = cells[rows.cells]
            low, values[own], high = mapping.to_drawn(values[own] + np.array([[-1], [0], [1]]) * errors[own])
            errors[own] = (high - low) / 2
        return rows._replace(values=values, errors=errors)

    def fields(self, drawn: np.ndarray) -> np.ndarray:
        fields = drawn.astype(float)
        for cells, mapping in self._maps:
            fields[:, cells] = mapping.to_true(fields[:, cells])
        return fields
