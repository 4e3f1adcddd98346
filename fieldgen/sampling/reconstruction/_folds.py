"""Give each case a prior that has not seen it, and calibrate the members on fields that it has not seen.

Where the cases are also the context, as a gappy record's are, a case's own filling would confirm itself. So
the context is dealt into folds, and each case is served by the fields of the other folds.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from fieldgen.core.progress import progress_bar
from fieldgen.fields.subsets import spread_out
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.reconstruction._anomalies import Anomalies
from fieldgen.sampling.reconstruction._calibration import FEWEST_REHEARSALS, Rehearsal, temperature
from fieldgen.sampling.reconstruction._coherence import Coherence
from fieldgen.sampling.reconstruction._members import Members
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._pieces import Piece
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.gaps import FEWEST_TO_SHARE, ORIGIN

_FOLDS, _WHOLE, _STRETCHES = 3, -1, -2
"""Besides the folds, a prior may leave out nothing, or some stretches of the record."""
_REHEARSED_VALUES, _FEWEST_REHEARSED, _MOST_REHEARSED = 2**15, 8, 48
"""They trade the time of the calibration against its precision."""


def left_out(fold: int, count: int) -> np.ndarray:
    """Which fields of a context. Weather lasts, so stretches hold a quarter, out of step with the years."""
    places = np.arange(count)
    return places * 23 // count % 4 == 1 if fold == _STRETCHES else places % _FOLDS == fold


class Folds:
    """`anomalies(fold)` is the model's reading of the context without one fold."""

    def __init__(
        self,
        fit: FittedContext,
        target: Target,
        anomalies: Callable[[int], Anomalies],
        observations: Observations,
        dates: Dates | None,
        seed: int,
        calibrate: bool,
    ) -> None:
        self._fit, self._target, self._anomalies, self._observations = fit, target, anomalies, observations
        self._dates, self.seed, self._calibrate = dates, seed, calibrate
        self.twins = _twins(fit, observations)
        """For each case, the field of the context that is the same, or else -1."""
        self._is_own = (self.twins >= 0).any()
        self._folds = self.twins.clip(0) % _FOLDS if self._is_own else np.full(len(self.twins), _WHOLE)
        self._members = {
            fold: Members(anomalies(fold), dates, seed) for fold in np.unique(self._folds).tolist()
        }
        first = self._members[self._folds[0]]
        self._coherence = Coherence.of(fit.fields, anomalies(int(self._folds[0])), observations, seed)
        self.batch_size, self.device = first.batch_size, first.device
        self.temperatures: dict[bool, np.ndarray] = {}
        """With kriging and without, once they are prepared."""

    def prepare(self, kriging: bool, progress: bool) -> Callable[[Piece], np.ndarray]:
        """Do the work that all pieces of one method share. Return what draws a piece, in any process."""
        if kriging not in self.temperatures:
            with progress_bar("Fitting and calibrating", len(self._members) + 1, progress) as advance:
                for one in self._members.values():
                    one.prepare(kriging)
                    advance()
                self.temperatures[kriging] = self._temperature(kriging)
                advance()
        members = {fold: one.at(self.temperatures[kriging]) for fold, one in self._members.items()}
        return partial(_draw, members, self._folds, self._coherence)

    def neighbours(self, cases: dict[int, Rows]) -> dict[int, dict[int, Rows]]:
        """For each of these cases, those near it in time that can inform it."""
        return self._coherence.neighbours(cases, self._observations) if self._coherence else {}

    def _temperature(self, kriging: bool) -> np.ndarray:
        fold = int(self._folds[0]) if self._is_own else _STRETCHES
        rehearsals = self._rehearsals(fold) if self._calibrate else {}
        if len(rehearsals) < FEWEST_REHEARSALS:
            return np.ones(self._target.shape[0])
        members = Members(self._anomalies(fold), self._dates and self._fit.cellwise.dates, 0)
        members.prepare(kriging)
        return temperature(members, rehearsals, self._target, kriging)

    def _rehearsals(self, fold: int) -> dict[int, Rehearsal]:
        """Of a case's own field only what was really seen is scored, under the gaps of another case."""
        observations, places = self._observations, np.flatnonzero(left_out(fold, len(self._fit.fields)))
        most = np.clip(_REHEARSED_VALUES // self._target.valid.size, _FEWEST_REHEARSED, _MOST_REHEARSED)
        places, cells = places[spread_out(len(places), most)], self._target.valid.sum()
        cases = {case: observations.case(case) for case in spread_out(observations.count, 4 * most).tolist()}
        useful = [rows for rows in cases.values() if len(rows.values) and len(rows.single_cells) < cells]
        rehearsals = {}
        for number, place in enumerate(places.tolist() if useful else ()):
            twin = np.flatnonzero(self.twins == place)
            is_true = ~np.isnan(observations.case(twin[0]).on_grid()) if len(twin) else True
            rows = useful[(number * len(useful) // len(places) + len(useful) // 2) % len(useful)]
            rehearsals[place] = Rehearsal.of(
                self._fit.survey.read(slice(place, place + 1))[0], is_true, rows, place
            )
        return rehearsals


def _twins(fit: FittedContext, observations: Observations) -> np.ndarray:
    """Only a context whose gaps were filled can have any. They are known by their place, or by their time."""
    fields, none = fit.fields, np.full(observations.count, -1)
    if ORIGIN not in fields.coords or len(fields) < FEWEST_TO_SHARE:
        return none
    if fit.options.is_observed:
        return pd.Index(fields[ORIGIN].values).get_indexer(np.arange(observations.count))
    if "time" not in fields.coords or "time" not in observations.labels:
        return none
    places = {str(time): place for place, time in enumerate(fields["time"].to_index())}
    return np.array([places.get(str(time), -1) for time in observations.labels["time"].to_index()])


def _draw(
    members: dict[int, Members], folds: np.ndarray, coherence: Coherence | None, piece: Piece
) -> np.ndarray:
    drawn, noises = dict[int, np.ndarray](), coherence.noises(piece) if coherence else {}
    for fold, one in members.items():
        if cases := {case: rows for case, rows in piece.cases.items() if folds[case] == fold}:
            own, one = replace(piece, cases=cases), one.starting_from(noises)
            moves = coherence.moves(own, one) if coherence else {}
            drawn |= zip(cases, one.draw(own, moves), strict=True)
    return np.array([drawn[case] for case in piece.cases])
