"""Measure whether members spread as far as they err, and find the size of noise at which they do.

Fields of the context that the prior was not shown are observed as the cases are, and reconstructed twice.
With d half the difference of the two members and e the error of their mean, the spread over the error is

    r = √(3 ⟨d²⟩ / ⟨e²⟩),

which is 1 for a reliable ensemble. Members start from noise that is multiplied by a temperature near 1 / r.
For kriging that scales the spread exactly, and leaves the mean and the agreement with the observations.
"""

from typing import NamedTuple

import numpy as np

from fieldgen.sampling.reconstruction._members import Members
from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._pieces import Piece
from fieldgen.sampling.reconstruction._target import Target

FEWEST_REHEARSALS = 5
_NEGLIGIBLE, _LEAST_RESPONSE = 0.05, 0.2
_TEMPERATURES = (0.7, 1.5)
"""Beyond these the network would be far from the noise that it was trained on."""


class Rehearsal(NamedTuple):
    """A field of the context, and what one of the cases would have seen of it."""

    rows: Rows
    truth: np.ndarray
    """Flattened, with NaN in what is not to be scored."""

    @classmethod
    def of(cls, field: np.ndarray, is_true: np.ndarray | bool, rows: Rows, place: int) -> "Rehearsal":
        noise = np.random.default_rng(place).standard_normal(len(rows.values))
        truth = np.where(is_true, field.ravel(), np.nan)
        truth[rows.single_cells] = np.nan
        return cls(
            rows._replace(values=rows.observe(field[None])[0] + rows.errors * noise, versions=None), truth
        )


def temperature(
    members: Members, rehearsals: dict[int, Rehearsal], target: Target, kriging: bool
) -> np.ndarray:
    """For each channel. It departs from 1 only by as much of log r as stands out from its sampling error."""
    piece = Piece({place: one.rows for place, one in rehearsals.items()}, range(2), kriging)
    truth = np.stack([one.truth for one in rehearsals.values()]).astype(float)

    def log_ratio(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log r, and its variance over the fields."""
        errors = members.at(trial).draw(piece) - truth[:, None]
        terms = np.stack([3 * (np.diff(errors, axis=1)[:, 0] / 2) ** 2, errors.mean(1) ** 2])
        sums = np.nansum(terms.reshape(2, len(truth), target.shape[0], -1), -1)
        spread, error = sums.mean(1)
        variance = (sums[0] / spread - sums[1] / error).var(0, ddof=1) / (4 * len(truth))
        return np.log(spread / error) / 2, variance

    with np.errstate(divide="ignore", invalid="ignore"):
        found, variance = log_ratio(np.ones(target.shape[0]))
        change = -found * (1 - 2 * variance / found**2).clip(0)
        is_due = (
            np.isfinite(change) & (abs(change) > _NEGLIGIBLE) & [not one.period for one in target.channels]
        )
        if not is_due.any():
            return np.ones(target.shape[0])
        # The spread of rain, or of a network's members, does not grow in proportion, so try it once.
        trial = np.exp(np.where(is_due, change, 0)).clip(*_TEMPERATURES)
        response = (log_ratio(trial)[0] - found) / np.log(trial)
        return np.exp(np.where(is_due & (response > _LEAST_RESPONSE), change / response, 0)).clip(
            *_TEMPERATURES
        )
