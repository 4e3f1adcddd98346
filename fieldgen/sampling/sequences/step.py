"""The step in time, as a process whose every time is standard normal noise for a sampler.

    noise = U q + (I − U Uᵀ) r

The columns of U are the noise that gives the leading patterns (EOFs) of the context's Gaussian. Their
amplitudes q follow one vector autoregression. The remainder r is white noise on the grid, in which each band
of scales has an autoregression of its own, and which one fitted motion carries along.
"""

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from fieldgen.models.readout.frame import FittedFrame
from fieldgen.sampling.sequences._autoregression import Autoregression, remember
from fieldgen.sampling.sequences._patterns import Anomalies, Patterns, along
from fieldgen.sampling.sequences._waves import Waves

_MOST_PATTERNS, _PAIRS_A_PATTERN, _PAIRS_FOR_PATTERNS = 40, 20, 100
"""A pattern's weights rest on one number a time, and a band's on many, so a short context has only bands."""
_SLOW_MEMORIES, _SPANS_FOR_A_MEMORY = (4, 16, 64), 20


class State(NamedTuple):
    patterns: np.ndarray
    waves: np.ndarray


class Step:
    """Fit it to runs of consecutive fields like those of a `frame`, each (time, channel, y, x)."""

    def __init__(self, frame: FittedFrame, runs: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(run) for run in runs])
        pairs = int((lengths - 1).sum())
        memories = [1] if 2 * np.maximum(lengths - 2, 0).sum() >= pairs else []
        usual = np.average(lengths, weights=lengths)
        memories += [each for each in _SLOW_MEMORIES if each < min(usual, pairs / _SPANS_FOR_A_MEMORY)]
        self.unslowed = self
        self.anomalies = anomalies = Anomalies(frame)
        count = min(
            (pairs - _PAIRS_FOR_PATTERNS) // _PAIRS_A_PATTERN, _MOST_PATTERNS, int(frame.live.sum()) // 3
        )
        values, ends = anomalies.of(np.concatenate(runs)), lengths.cumsum()[:-1]
        self._split = Patterns(anomalies, max(count, 0), values)
        self._directions = self._split.directions
        self._grid = grid = Waves(anomalies.shape, frame.scales.basis.wraps)
        leading, rest = self._split.split(values)
        amplitudes, waves = np.split(leading.astype(float), ends), np.split(grid.of(rest), ends)
        cross = sum((after * before.conj()).sum(0) for run in waves for before, after in pairwise(run))
        self.motion = grid.motion(np.asarray(cross))
        """In cells a step, along y and x."""
        self._shift = grid.shift(self.motion)[..., None]
        self._bands = _fit((run[..., None] for run in waves), self._shift, memories, grid.groups)
        self._patterns = (
            _fit((run[:, None] for run in amplitudes), 1, memories, np.zeros(1, int)) if count > 0 else None
        )

    def slowed(self, factors: np.ndarray) -> Self:
        """The same step, with the changes of each channel divided by its factor."""
        other = copy.copy(self)
        other._bands = self._bands.slowed(
            factors.repeat((self._grid.groups.max() + 1) // len(factors))[:, None]
        )
        other._patterns = self._patterns and self._patterns.slowed(factors[None] @ self._split.shares)
        return other

    def serving(self, frame: FittedFrame) -> Self:
        """The same states, with noise for a sampler that has another frame, such as another season's."""
        other = copy.copy(self)
        if self._patterns and frame is not self.anomalies.frame:
            other._directions = self._split.directions_in(frame)
        return other

    def begin(self, random: np.random.Generator) -> State:
        """A state that is drawn from the stationary process."""
        patterns, waves = self._draw(random, 1 + self._bands.memories)
        return State(self._patterns.begin(patterns) if self._patterns else patterns, self._bands.begin(waves))

    def advance(self, state: State, random: np.random.Generator | None) -> State:
        """The next state, or without `random` its mean."""
        patterns, waves = self._draw(random, 1)
        return State(
            self._patterns.advance(state.patterns, patterns) if self._patterns else patterns,
            self._bands.advance(state.waves * self._shift, waves),
        )

    def noise(self, state: State) -> np.ndarray:
        """A state's noise, as (channel, y, x)."""
        (leading, rest), directions = self._values(state), self._directions
        return (rest + np.tensordot(leading - along(directions, rest), directions, 1)).astype(np.float32)

    def after(self, past: np.ndarray, random: np.random.Generator | None) -> State:
        """A state that is drawn given some consecutive anomalies, or without `random` their mean state."""
        state = self.begin(random) if random else State(*self._draw(None, 1 + self._bands.memories))
        gains = self._bands.gains(len(past)), self._patterns.gains(len(past)) if self._patterns else []
        for time, (leading, rest) in enumerate(zip(*self._split.split(past), strict=True)):
            patterns, waves = state = self.advance(state, random) if time else state
            own = self._values(state)
            if self._patterns:
                patterns = self._patterns.corrected(patterns, gains[1][time], (leading - own[0])[None])
            state = State(
                patterns,
                self._bands.corrected(waves, gains[0][time], self._grid.of(rest - own[1])[..., None]),
            )
        return state

    def expected(self, states: Sequence[State]) -> np.ndarray:
        """The anomalies that states stand for. Just `after` some anomalies, that is the last of them."""
        return self._split.join(*map(np.stack, zip(*map(self._values, states), strict=True)))

    def _values(self, state: State) -> tuple[np.ndarray, np.ndarray]:
        return state.patterns[0, : len(self._directions)], self._grid.fields(state.waves[..., 0])

    def _draw(self, random: np.random.Generator | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        normal = random.standard_normal if random else np.zeros
        white = normal((count, self._grid.channels, *self._grid.padded))
        return normal((1, count * len(self._directions))), np.moveaxis(self._grid.of(white), 0, -1)


def _fit(
    runs: Iterable[np.ndarray], shift: np.ndarray | int, memories: Sequence[int], groups: np.ndarray
) -> Autoregression:
    """Runs are (time, *groups.shape, value). A run's first step is left out if it needs a value before it."""
    total, count = np.zeros(()), 0
    for run in runs:
        state = np.concatenate([run[0], *[np.zeros_like(run[0])] * len(memories)], -1)
        for time, values in enumerate(run[1:]):
            state = state * shift
            if time or 1 not in memories:
                row = np.concatenate([state, values], -1)
                total, count = total + (row[..., None] * row[..., None, :].conj()).real, count + 1
            state = remember(state, values, memories)
    products = np.zeros((groups.max() + 1, *total.shape[-2:]))
    np.add.at(products, groups, total)
    return Autoregression.fit(products, count, memories, groups)
