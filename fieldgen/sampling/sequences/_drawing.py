"""Run the step, and have a record's generators turn its noise into fields."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fieldgen.sampling._reader import ModelDrawer
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.sampler import Drawer, Samples
from fieldgen.sampling.sequences._fitting import of_model
from fieldgen.sampling.sequences.step import State, Step

_STREAM, _STATES_KEPT = 3, 4
_PILOT_VALUES, _MOST_PAIRS = 2**11, 8
_MOST_SHIFTED, _FORGOTTEN = 48, 0.02


class Start(NamedTuple):
    """What a forecast continues from. Its arrays are (time, channel, y, x)."""

    last: np.ndarray
    """The last of the record's anomalies."""
    past: np.ndarray
    """The step's anomalies."""
    shifts: np.ndarray
    """What is added to the first times of every member. The last one is zero."""

    @classmethod
    def of(cls, fields: np.ndarray, step: Step, drawer: ModelDrawer, length: int) -> Self:
        """`fields` are consecutive anomalies of the record.

        The model does not turn a field's noise back into that very field. So a pilot, in pairs with opposite
        innovations, measures the model's mean forecast, and the members are shifted from it to the step's.
        That is done in full while half of the start's variance is left, and then less and less.
        """
        anomalies, random = step.anomalies, np.random.default_rng(_STREAM)
        past = anomalies.of(drawer.shown(fields))
        pairs = int(np.clip(_PILOT_VALUES // past[0].size, 1, _MOST_PAIRS))
        mean, members = step.after(past, None), [step.after(past, random) for _ in range(pairs)]
        aim, fitted = step.unslowed.after(past, None), step.unslowed
        shifts, size = [], np.square(past[-1]).sum((1, 2), keepdims=True) + 1e-20
        for lead in range(min(length, _MOST_SHIFTED)):
            mean, members = step.advance(mean, None), [step.advance(each, random) for each in members]
            aim = fitted.advance(aim, None)
            expected, noise = fitted.expected([aim])[0], np.stack(list(map(step.noise, members)))
            left = np.minimum(np.square(expected).sum((1, 2), keepdims=True) / size, 1 - lead / _MOST_SHIFTED)
            if left.max() < _FORGOTTEN:
                break
            pilot = drawer.ensemble.from_noise(np.concatenate([noise, 2 * step.noise(mean) - noise]))
            shifts.append(np.minimum(2 * left, 1) * (expected - anomalies.of(pilot).mean(0)))
        return cls(fields[-1], past, np.array([*shifts, np.zeros_like(past[0])], np.float32))


@dataclass(frozen=True)
class Sequences:
    """Endless sequences for any seed, whose fields are numbered one sequence after another.

    Each time of each sequence has its own random generator, so no field depends on the batch it is drawn in.
    """

    samples: Samples
    steps: dict[int, Step]
    """By month, which is 0 for fields with no dates. They differ only in their noise."""
    length: int
    dates: Dates | None
    start: Start | None
    _recent: deque[tuple[tuple[int, int], int, State]] = field(
        default_factory=lambda: deque(maxlen=_STATES_KEPT)
    )
    """Where some batches ended, so that the next need not run the step from the beginning."""

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The fields at `indices`, which are in a row, as (field, channel, y, x)."""
        numbers, times = np.divmod(indices, self.length)
        start, dates = self.start, self.dates[times] if self.dates else None
        noise = np.concatenate(
            [self._noise(seed, int(each), times[numbers == each]) for each in np.unique(numbers)]
        )

        def draw(drawer: Drawer, own: np.ndarray) -> np.ndarray:
            drawn = of_model(drawer).ensemble.from_noise(noise[own])
            if start:
                drawn = self._step(0).anomalies.shifted(drawn, start.shifts.take(times[own], 0, mode="clip"))
            return of_model(drawer).of_sequences(
                drawn, seed, numbers[own].tolist(), start.last if start else None
            )

        return self.samples.finish(self.samples.by_season(dates, np.arange(len(times)), draw), dates)

    def _step(self, time: int) -> Step:
        return self.steps[self.dates.month[time] if self.dates else 0]

    def _noise(self, seed: int, number: int, times: np.ndarray) -> np.ndarray:
        """That of one sequence at some times in a row."""
        step, start, found = self._step(0), self.start, []

        def random(time: int) -> np.random.Generator:
            return np.random.default_rng([number, time + 1, _STREAM, seed])

        earlier = [
            each[1:] for each in list(self._recent) if each[0] == (seed, number) and each[1] < times[0]
        ]
        if earlier:
            reached, state = max(earlier, key=lambda each: each[0])
        else:
            reached, state = -1, step.after(start.past, random(-1)) if start else step.begin(random(-1))
        for time in range(reached + 1, times[-1] + 1):
            state = step.advance(state, random(time))
            if time >= times[0]:
                found.append(self._step(time).noise(state))
        self._recent.append(((seed, number), int(times[-1]), state))
        return np.stack(found)
