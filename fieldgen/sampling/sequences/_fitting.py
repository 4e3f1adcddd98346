"""Fit the step to a record's anomalies, and calibrate it on a pilot of the model."""

import math
from typing import cast

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.fields import has_dates
from fieldgen.fields.cadence import Cadence, check_pairs
from fieldgen.sampling._reader import ModelDrawer
from fieldgen.sampling.record.likeness import UNLIKE, likeness, stride_for
from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.sampler import Samples
from fieldgen.sampling.sequences.step import State, Step

_MOST_VALUES, _FEWEST_FIELDS = 2**23, 16
"""The step is fitted to the record's last fields, up to this many values."""
_PILOT_VALUES, _FEWEST_IN_PILOT, _MOST_IN_PILOT, _PILOT_RUN = 2**17, 3, 256, 8
_MOST_SLOWING, _MOST_PILOTS, _FAR_APART = 3.0, 3, 1.15
_LEAST_LIKENESS = 0.1
"""The correlation that neighbours need, for fields with no times to be taken as in order."""
_JUMP = 5
"""Times the median change. A lower bound would cut real steps out of a record of showers."""
_PILOT_SEED = 0


def stride_of(record: Record, cadence: Cadence) -> int:
    """The steps between fields that are unlike each other, which are all that a model may be shown.

    Fields with no times whose neighbours are unlike are refused, since nothing says that they are in order.
    """
    by_lag, pairs = likeness(record, *_in_order(cadence))
    if "time" not in record.survey.fields.coords and by_lag[0] < max(_LEAST_LIKENESS, pairs**-0.5):
        raise FieldgenError(
            "The context has no order in time: it has no times, and neighbouring fields are hardly more "
            f"alike than any others (a correlation of {by_lag[0]:.2f}). Give consecutive fields, or a time "
            "coordinate."
        )
    return stride_for(record, by_lag)


def _in_order(cadence: Cadence) -> tuple[np.ndarray, np.ndarray]:
    """The places of the fields that have a neighbour, and the number of each one's run."""
    runs = [run for run in cadence.runs if len(run) > 1]
    return np.concatenate(runs), np.repeat(np.arange(len(runs)), [len(run) for run in runs])


def fit_step(samples: Samples, cadence: Cadence, progress: bool) -> dict[int, Step]:
    """One step for all the months that these samples' generators serve, with noise for each month's."""
    record, fields = samples.record, samples.record.survey.fields
    months = record.dates.month if record.dates else np.zeros(len(fields), int)
    order, labels = _in_order(cadence)
    places = np.flatnonzero(np.isin(months[order], samples.months))
    places = places[-max(_MOST_VALUES // record.survey.low.size, _FEWEST_FIELDS) :]
    breaks = np.flatnonzero((np.diff(places) > 1) | (np.diff(labels[places]) > 0)) + 1
    check_pairs(np.split(places, breaks), "In the months asked for, the context has")
    chosen, drawer = order[places], of_model(samples.drawer)
    with progress_bar("Fitting the step", None, progress):
        anomalies = record.without_cycle(record.survey.read(chosen), record.dates and record.dates[chosen])
        breaks = breaks if has_dates(fields) else np.union1d(breaks, _jumps(anomalies))
        step = _calibrated(Step(drawer.ensemble.gaussian, np.split(drawer.shown(anomalies), breaks)), drawer)
    frames = {month: of_model(samples.drawer_of(month)).ensemble.gaussian for month in samples.months}
    serving = {frame: step.serving(frame) for frame in set(frames.values())}
    return {month: serving[frame] for month, frame in frames.items()}


def _jumps(anomalies: np.ndarray) -> np.ndarray:
    """Where trajectories were joined without labels: fields that are unlike, among close ones."""
    values = np.nan_to_num(anomalies - anomalies.mean(0))
    sizes = np.square(values).sum((2, 3)) + 1e-30
    changes = (np.square(np.diff(values, axis=0)).sum((2, 3)) / (sizes[1:] + sizes[:-1])).mean(1)
    return np.flatnonzero(changes > max(_JUMP * np.median(changes), 1 - UNLIKE)) + 1


def of_model(drawer: object) -> ModelDrawer:
    return cast(ModelDrawer, drawer)


def _calibrated(step: Step, drawer: ModelDrawer) -> Step:
    """Slow the step by as much as the model speeds it up.

    A nonlinear function of noise, such as rain that is often nothing, changes faster than the noise does. A
    pilot compares the changes in the model's fields with those that the step meant. It falls short where the
    two are far apart, so then it is run again with the slowed step.
    """
    count = int(np.clip(_PILOT_VALUES // math.prod(step.anomalies.shape), _FEWEST_IN_PILOT, _MOST_IN_PILOT))
    length = min(_PILOT_RUN, count)

    def states(own: Step) -> list[State]:
        random, found = np.random.default_rng(_PILOT_SEED), []
        for _ in range(count // length):
            state = own.begin(random)
            found += [state := own.advance(state, random) for _ in range(length)]
        return found

    def change(fields: np.ndarray, lag: int) -> np.ndarray:
        runs, size = fields.reshape(-1, length, *fields.shape[1:]), np.square(fields).mean((0, 2, 3))
        return np.square(runs[:, lag:] - runs[:, :-lag]).mean((0, 1, 3, 4)) / (size + 1e-20) + 1e-20

    meant = step.expected(states(step))
    # The mean square change goes as the speed if fields are rough in time, and as its square if smooth.
    power = np.log2(change(meant, 2) / change(meant, 1)).clip(1, 2)
    slowed, factors = step, np.ones(len(power))
    for _ in range(_MOST_PILOTS):
        drawn = drawer.ensemble.from_noise(np.stack(list(map(slowed.noise, states(slowed)))))
        excess = (change(step.anomalies.of(drawn), 1) / change(meant, 1)) ** (1 / power)
        factors = (factors * excess).clip(1, _MOST_SLOWING)
        slowed = step.slowed(factors)
        if excess.max() < _FAR_APART:
            break
    return slowed
