"""Run the step, and have a record's generators turn its noise into fields."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.sampler import Samples
from fieldgen.sampling.sequences._fitting import of_model
from fieldgen.sampling.sequences.step import State, Step

_STREAM, _STATES_KEPT = 3, 4


class Start(NamedTuple):
    """The fields before a forecast, as (time, channel, y, x)."""

    anomalies: np.ndarray
    noise: np.ndarray
    lacking: np.ndarray
    """What the model's latents of that noise lack. A forecast gets it, until the step forgets it."""


@dataclass(frozen=True)
class Sequences:
    """Endless sequences for any seed, whose fields are numbered one sequence after another.

    Each time of each sequence has its own random generator, so no field depends on the batch it is drawn in.
    """

    samples: Samples
    step: Step
    length: int
    dates: Dates | None
    start: Start | None
    _recent: deque[tuple[tuple[int, int], int, list[State]]] = field(
        default_factory=lambda: deque(maxlen=_STATES_KEPT)
    )
    """Where some batches ended, so that the next need not run the step from the beginning."""

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The fields at `indices`, which are in a row, as (field, channel, y, x)."""
        numbers, times = np.divmod(indices, self.length)
        inputs = np.concatenate(
            [self._inputs(seed, int(each), times[numbers == each]) for each in np.unique(numbers)]
        )
        dates, start = self.dates[times] if self.dates else None, self.start

        def draw(drawer: object, own: np.ndarray) -> np.ndarray:
            shift, last = (inputs[own, 1], start.anomalies[-1]) if start else (None, None)
            return of_model(drawer).from_noise(inputs[own, 0], shift, seed, numbers[own].tolist(), last)

        return self.samples.finish(self.samples.by_season(dates, np.arange(len(times)), draw), dates)

    def _inputs(self, seed: int, number: int, times: np.ndarray) -> np.ndarray:
        """The noise at times in a row, and any start's fading shift, as (time, 1 or 2, channel, y, x)."""
        step, start, found = self.step, self.start, []

        def random(time: int) -> np.random.Generator:
            return np.random.default_rng([number, time + 1, _STREAM, seed])

        earlier = [
            each[1:] for each in list(self._recent) if each[0] == (seed, number) and each[1] < times[0]
        ]
        if earlier:
            reached, states = max(earlier, key=lambda each: each[0])
        elif start:
            reached, states = -1, [step.after(start.noise, random(-1)), step.after(start.lacking, None)]
        else:
            reached, states = -1, [step.begin(random(-1))]
        for time in range(reached + 1, times[-1] + 1):
            states = [
                step.advance(state, source)
                for state, source in zip(states, (random(time), None), strict=False)
            ]
            if time >= times[0]:
                found.append([step.noise(state) for state in states])
        self._recent.append(((seed, number), int(times[-1]), states))
        return np.array(found)
