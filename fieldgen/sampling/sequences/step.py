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
import torch

from fieldgen.models.readout.frame import FittedFrame
from fieldgen.sampling.sequences._autoregression import Autoregression, remember
from fieldgen.sampling.sequences._waves import Waves

_MOST_PATTERNS, _PAIRS_A_PATTERN, _PAIRS_FOR_PATTERNS = 40, 20, 100
"""A pattern's weights rest on one number a time, and a band's on many, so a short context has only bands."""
_SLOW_MEMORIES, _SPANS_FOR_A_MEMORY = (4, 16, 64), 20
_POWER_ITERATIONS = 6


class State(NamedTuple):
    patterns: np.ndarray
    waves: np.ndarray


class Step:
    """Fit it to runs of consecutive latents of a `frame`, each (time, channel, y, x)."""

    def __init__(self, frame: FittedFrame, runs: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(run) for run in runs])
        pairs = int((lengths - 1).sum())
        memories = [1] if 2 * np.maximum(lengths - 2, 0).sum() >= pairs else []
        usual = np.average(lengths, weights=lengths)
        memories += [each for each in _SLOW_MEMORIES if each < min(usual, pairs / _SPANS_FOR_A_MEMORY)]
        shape = runs[0].shape[1:]
        count = min(
            (pairs - _PAIRS_FOR_PATTERNS) // _PAIRS_A_PATTERN, _MOST_PATTERNS, int(frame.live.sum()) // 3
        )
        self._directions, self._shares = _leading_patterns(frame, shape, max(count, 0))
        self._grid = grid = Waves(shape, frame.scales.basis.wraps)

        amplitudes = [self._amplitudes(run) for run in runs]
        waves = [grid.of(run - self._patterns_of(own)) for run, own in zip(runs, amplitudes, strict=True)]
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
        other._patterns = self._patterns and self._patterns.slowed(factors[None] @ self._shares)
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
        rest = self._grid.fields(state.waves[..., 0])
        leading = state.patterns[0, : len(self._directions)]
        return (rest + self._patterns_of(leading - self._amplitudes(rest))).astype(np.float32)

    def after(self, past: np.ndarray, random: np.random.Generator | None) -> State:
        """The state at the last time of some `past` noise, drawn given it. Without `random`, its mean."""
        state = self.begin(random) if random else State(*self._draw(None, 1 + self._bands.memories))
        gains = self._bands.gains(len(past)), self._patterns.gains(len(past)) if self._patterns else []
        for time, known in enumerate(past):
            patterns, waves = state = self.advance(state, random) if time else state
            misfit = known - self.noise(state)
            leading = self._amplitudes(misfit)
            rest = self._grid.of(misfit - self._patterns_of(leading))[..., None]
            state = State(
                self._patterns.corrected(patterns, gains[1][time], leading[None])
                if self._patterns
                else patterns,
                self._bands.corrected(waves, gains[0][time], rest),
            )
        return state

    def _draw(self, random: np.random.Generator | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        normal = random.standard_normal if random else np.zeros
        white = normal((count, self._grid.channels, *self._grid.padded))
        return normal((1, count * len(self._directions))), np.moveaxis(self._grid.of(white), 0, -1)

    def _amplitudes(self, noise: np.ndarray) -> np.ndarray:
        return np.tensordot(noise, self._directions, ((-3, -2, -1), (1, 2, 3)))

    def _patterns_of(self, amplitudes: np.ndarray) -> np.ndarray:
        return np.tensordot(amplitudes, self._directions, 1)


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


@torch.enable_grad()
def _leading_patterns(frame: FittedFrame, shape: Sequence[int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal latents that make the most variance, and the share of each's that is in each channel.

    They are the leading eigenvectors of Lᵀ L, where L colours latents, and are found by subspace iteration.
    """
    if not count:
        return np.zeros((0, *shape), np.float32), np.zeros((shape[0], 0))
    latents = torch.randn(1, count, *shape, generator=torch.Generator().manual_seed(0)).to(frame.live.device)
    for _ in range(_POWER_ITERATIONS):
        latents = torch.linalg.qr(latents[0].flatten(1).T).Q.T.reshape(latents.shape).requires_grad_()
        directions, squares = latents.detach()[0], (frame.colour(latents) * ~frame.cells.fixed).square()
        latents = torch.autograd.grad(squares.sum(), latents)[0]
    variances = squares.detach()[0].sum((2, 3)).T.clamp_min(1e-20)
    return directions.cpu().numpy(), (variances / variances.sum(0)).cpu().numpy()
