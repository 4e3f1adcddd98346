"""Between fields in physical units and the anomalies that the model is shown, cell by cell.

    field = offset + gain × anomaly

The offset and the gain hold the season, the hour and the trend of a case's date. For rain that seldom stops
the left side is the field's cube root, and for a direction it is taken modulo the circle.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fieldgen.sampling.reconstruction._observations import Rows


@dataclass(frozen=True)
class Climatology:
    """That of one date. Arrays run over the cells of a field, flattened from (channel, y, x)."""

    offset: np.ndarray
    gain: np.ndarray
    rooted: np.ndarray
    period: np.ndarray
    """0 in a channel that is not circular."""

    def unwrapped(self, rows: Rows) -> Rows:
        """The rows, with each direction numbered within half a turn of the usual one."""
        if not (rows.averages and self.period.any()):
            return rows
        turned, period = rows.values - rows.observe(self.offset[None])[0], self.period[rows.cells]
        turns = np.round(turned / np.where(period > 0, period, np.inf))
        return rows._replace(values=rows.values - period * turns)

    def observed_anomalies(self, rows: Rows) -> Rows:
        """y' = (y − A offset) / A gain, as observations of the anomalies.

        That is exact if the gain is even within a row. `Bounds.settle` makes up for what remains.
        """
        offset, gain = rows.observe(np.stack([self.offset, self.gain]))
        if not rows.averages:
            scaled = rows.operator.after(sparse.diags_array(self.gain))
            return rows._replace(operator=scaled, values=rows.values - offset)
        values, errors, rooted = rows.values, rows.errors, self.rooted[rows.cells]
        if rooted.any():
            roots = np.cbrt(np.maximum(values + np.array([[-1], [0], [1]]) * errors, 0))
            values, errors = np.where(rooted, [roots[1], (roots[2] - roots[0]) / 2], [values, errors])
        return rows._replace(values=(values - offset) / gain, errors=errors / gain)

    def fields(self, anomalies: np.ndarray) -> np.ndarray:
        """From (field, cell) to the same."""
        fields = self.offset + self.gain * anomalies
        fields[:, self.rooted] **= 3
        return fields
