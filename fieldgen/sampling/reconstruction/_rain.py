"""Give drawn rain the context's own dry share, and keep kriged rain's tail from outgrowing the context's."""

import numpy as np
import scipy

from fieldgen.sampling.reconstruction._observations import Rows

_TAIL_SHARE, _KNOTS, _FEWEST_BEYOND = 0.1, 16, 4
"""The tail is this share of the wet values. Its last knot has a few of the context's values above it."""


class RainMap:
    """A rising map from one channel's anomalies, as they are drawn with nothing observed, to true ones.

    Below the quantile of the dry share, a value is dry. With `lighten`, a value x in the tail becomes

        min(x, F_true⁻¹(F_drawn(x))),

    for the two cumulative distributions F, since a Gaussian's cube can have a far heavier tail than rain.
    That map is linear in the cube root between its knots, and goes on at the slope of their upper half.
    Mapping the lighter values too raised kriging's CRPS on daily rain in Provence by 5 to 7%.
    """

    def __init__(self, drawn: np.ndarray, true: np.ndarray, is_dry: np.ndarray, lighten: bool) -> None:
        self._least = float(true.min() if is_dry.any() else min(true.min(), drawn.min()))
        self._threshold = np.quantile(drawn, is_dry.mean()) if is_dry.any() else -np.inf
        knots = np.array([[0.0, 1.0], [0.0, 1.0]])
        if lighten and (tail := _TAIL_SHARE * (1 - is_dry.mean())) > _FEWEST_BEYOND / true.size:
            levels = 1 - np.geomspace(tail, _FEWEST_BEYOND / true.size, _KNOTS)
            ours, theirs = (self._root(np.quantile(one, levels)) for one in (drawn, true))
            knots = np.stack([ours, np.minimum(ours, theirs)])
            knots += 1e-6 * knots.max() * np.arange(1, _KNOTS + 1)  # Ties would leave it with no inverse.
            knots = np.column_stack([[0, 0], knots, 2 * knots[:, -1] - knots[:, _KNOTS // 2]])
        self._forward, self._back = (
            scipy.interpolate.make_interp_spline(*pair, k=1) for pair in (knots, knots[::-1])
        )

    def _root(self, values: np.ndarray) -> np.ndarray:
        return np.cbrt(values.astype(float) - self._least)

    def to_drawn(self, values: np.ndarray) -> np.ndarray:
        return self._least + self._back(self._root(values)) ** 3

    def to_true(self, values: np.ndarray) -> np.ndarray:
        return self._least + np.where(values <= self._threshold, 0, self._forward(self._root(values))) ** 3


class RainMaps:
    """A map for each channel like rain, which acts in the cells that vary."""

    def __init__(self, maps: list[tuple[np.ndarray, RainMap]]) -> None:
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
