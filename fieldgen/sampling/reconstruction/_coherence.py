"""Make each member move through consecutive cases as the context's fields do, in what is not observed.

The members' noise comes from the step in time, whose every time is standard normal. So each case has the
members that it might have had alone.
"""

from collections import defaultdict, deque
from functools import partial
from typing import Self

import numpy as np
import torch
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.sampling.reconstruction._anomalies import Anomalies
from fieldgen.sampling.reconstruction._members import MOST_MEMBERS
from fieldgen.sampling.reconstruction._observations import Observations
from fieldgen.sampling.reconstruction._pieces import Piece
from fieldgen.sampling.sequences.step import State, Step

_FEWEST_PAIRS, _MOST_VALUES = 24, 2**22
"""The step is fitted to the context's last fields, up to this many values."""
_STREAM, _STATES_KEPT = 5, 4


class Coherence:
    """Each time of each member has its own random generator, so no noise depends on the piece it is in."""

    def __init__(self, step: Step, runs: list[np.ndarray], seed: int) -> None:
        self._step, self._seed = step, seed
        self._places = {
            case: (number, at)
            for number, run in enumerate(runs)
            if len(run) > 1
            for at, case in enumerate(run.tolist())
        }
        self._recent: dict[int, deque[tuple[tuple[int, int], State]]] = defaultdict(
            partial(deque, maxlen=_STATES_KEPT)
        )
        """Where each member's last pieces ended, so that the next need not run the step from the start."""

    @classmethod
    def of(
        cls, context: xr.DataArray, anomalies: Anomalies, observations: Observations, seed: int
    ) -> Self | None:
        """None unless some dated cases follow each other by the step of a context that has enough pairs."""
        labels = {name: ("sample", one.values) for name, one in observations.labels.items()}
        cases = xr.DataArray(np.arange(observations.count), labels, "sample")
        if anomalies.prior.gaussian is None or len(cases) < 2:
            return None
        if not (has_dates(cases) and has_dates(context)) or cases["time"].isnull().any():
            return None
        try:
            cadence = Cadence.of(context)
        except FieldgenError:
            return None
        runs, room, examples = (
            cadence.runs_of(cases),
            max(_MOST_VALUES // context[0].size, 2 * _FEWEST_PAIRS),
            [],
        )
        for run in reversed(cadence.runs):
            if len(run) > 1 and room > 1:
                examples.append(run[-room:])
                room -= len(run)
        if len(runs) == len(cases) or sum(len(run) - 1 for run in examples) < _FEWEST_PAIRS:
            return None
        with torch.no_grad():
            return cls(Step(anomalies.prior.gaussian, list(map(anomalies.of, examples))), runs, seed)

    def noises(self, piece: Piece) -> dict[int, np.ndarray]:
        """On the grid, by each member's key. A case with no neighbour in time has none."""
        found, cases = {}, [case for case in piece.cases if case in self._places]
        for member in piece.members if cases else ():
            known = dict(list(self._recent[member]))
            for case in sorted(cases, key=self._places.__getitem__):
                number, wanted = self._places[case]
                reached = max((at for run, at in known if run == number and at <= wanted), default=-1)
                state = known.pop((number, reached), None)
                for at in range(reached + 1, wanted + 1):
                    random = np.random.default_rng([number, at, member, _STREAM, self._seed])
                    state = self._step.begin(random) if state is None else self._step.advance(state, random)
                assert state is not None
                known[number, wanted] = state
                found[case * MOST_MEMBERS + member] = self._step.noise(state)
            self._recent[member].append(((number, wanted), known[number, wanted]))
        return found
