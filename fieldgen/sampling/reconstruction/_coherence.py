"""Make each member move through consecutive cases as the context's fields do, and let them inform each other.

The members' noise ε comes from the step in time, whose every time is standard normal. Where the cases before
and after saw what a case did not, they inform it. Kriging finds the change δ that each one's observations
make to its noise. If a band of scales has correlations a and b with those two times, the case starts from

    ε + (a (1 − b²) δ_before + b (1 − a²) δ_after) / (1 − a² b²),

which for a first-order process is a draw given both neighbours.
"""

from collections import defaultdict, deque
from functools import cache, partial
from typing import Self

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.sampling.reconstruction._anomalies import Anomalies
from fieldgen.sampling.reconstruction._members import MOST_MEMBERS, Members
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._pieces import Piece
from fieldgen.sampling.sequences.step import State, Step

_FEWEST_PAIRS, _MOST_VALUES = 24, 2**22
"""The step is fitted to the context's last fields, up to this many values."""
_STREAM, _STATES_KEPT = 5, 4
_FARTHEST, _LEAST_NEWS, _MOST_PERSISTENCE = 3, 0.02, 0.99
"""A neighbour lies up to this many steps away, and saw this share of cells more than the case did."""


class Coherence:
    """Each time of each member has its own random generator, so no noise depends on the piece it is in."""

    def __init__(self, step: Step, persistence: Tensor, runs: list[np.ndarray], seed: int) -> None:
        """`persistence` is each latent's correlation from one step to the next."""
        self._step, self._persistence, self._runs, self._seed = step, persistence, runs, seed
        self._places = {
            case: (number, at)
            for number, run in enumerate(runs)
            if len(run) > 1
            for at, case in enumerate(run.tolist())
        }
        self._recent: dict[int, deque[tuple[tuple[int, int], State]]] = defaultdict(
            partial(deque, maxlen=_STATES_KEPT)
        )
        """Where each member's last pieces began, so that the next need not run the step from the start."""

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
        frame, fields = anomalies.prior.gaussian, list(map(anomalies.of, examples))
        with torch.no_grad():
            return cls(Step(frame, fields), _persistence(frame, fields), runs, seed)

    def neighbours(self, cases: dict[int, Rows], observations: Observations) -> dict[int, dict[int, Rows]]:
        """For each case, the nearest one on either side that saw cells which it did not."""
        read, found = cache(observations.case), dict[int, dict[int, Rows]]()
        for case, rows in cases.items():
            if case not in self._places or not rows.averages:
                continue
            (number, at), is_unseen = self._places[case], rows.operator.sum(0) == 0
            run = self._runs[number].tolist()
            for side in (run[:at][::-1], run[at + 1 :]) if is_unseen.any() else ():
                for other in side[:_FARTHEST]:
                    is_seen = read(other).operator.sum(0) > 0
                    if (is_seen & is_unseen).sum() > _LEAST_NEWS * is_seen.sum():
                        found.setdefault(case, {})[other] = read(other)
                        break
        return found

    def moves(self, piece: Piece, members: Members) -> dict[int, Tensor]:
        """What its neighbours add to each member's first noise, by the member's key."""
        found: dict[int, Tensor] = {}
        for case in piece.cases.keys() & piece.neighbours.keys():
            around, at = piece.neighbours[case], self._places[case][1]
            a, b, *_ = *(self._persistence ** abs(self._places[other][1] - at) for other in around), 0
            weights = (one / (1 - (a * b) ** 2) for one in (a * (1 - b**2), b * (1 - a**2)))
            changes = (members.kriged_change(*pair, piece) for pair in around.items())
            total = torch.stack([each * one for each, one in zip(changes, weights, strict=False)]).sum(0)
            found |= zip((case * MOST_MEMBERS + member for member in piece.members), total, strict=True)
        return found

    def noises(self, piece: Piece) -> dict[int, np.ndarray]:
        """On the grid, by each member's key. A case with no neighbour in time has none."""
        found, cases = {}, self._places.keys() & set(piece.cases).union(*piece.neighbours.values())
        for member in piece.members if cases else ():
            known = dict(list(self._recent[member]))
            for case in sorted(cases, key=self._places.__getitem__):
                number, wanted = self._places[case]
                reached = max((at for run, at in known if run == number and at <= wanted), default=-1)
                state = known.get((number, reached))
                for at in range(reached + 1, wanted + 1):
                    random = np.random.default_rng([number, at, member, _STREAM, self._seed])
                    state = self._step.begin(random) if state is None else self._step.advance(state, random)
                assert state is not None
                known[number, wanted] = state
                found[case * MOST_MEMBERS + member] = self._step.noise(state)
            first = min(self._places[case] for case in cases)
            self._recent[member].append((first, known[first]))
        return found


def _persistence(frame: FittedFrame, runs: list[np.ndarray]) -> Tensor:
    """For each latent, the correlation of its band with the time before, in runs (time, channel, y, x)."""
    scales, sums = frame.scales, []
    for run in runs:
        modes = scales.basis.to_modes(frame.encode(torch.from_numpy(run)[None].to(frame.live)))[0]
        sums.append(
            torch.stack([(modes[1:] * modes[:-1]).sum(0), (modes[1:] ** 2 + modes[:-1] ** 2).sum(0) / 2])
        )
    products, squares = scales.bands.sum(torch.stack(sums).sum(0))
    return scales.bands.spread((products / squares.clamp_min(1e-20)).clamp(0, _MOST_PERSISTENCE)).flatten()
