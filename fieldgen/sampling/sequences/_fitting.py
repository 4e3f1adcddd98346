"""Fit the step to a record's anomalies, and calibrate it on a pilot of the model."""

import math
from typing import cast

import numpy as np
import torch

from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.fields.cadence import Cadence, check_pairs
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.sampling._reader import ModelDrawer
from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.sampler import Samples
from fieldgen.sampling.record.survey import VALUES_AT_ONCE
from fieldgen.sampling.sequences.step import Step

_MOST_VALUES, _FEWEST_FIELDS = 2**23, 16
"""The step is fitted to the record's last fields, up to this many values."""
_PILOT_VALUES, _FEWEST_IN_PILOT, _MOST_IN_PILOT, _PILOT_RUN = 2**17, 2, 256, 8
_MOST_SLOWING = 2.0
_MOST_COMPARED, _UNLIKE = 256, 0.3
"""Fields are unlike if their anomalies have a lower correlation than this."""
_LEAST_LIKENESS = 0.1
"""The correlation that neighbours need, for fields with no times to be taken as in order."""
_PILOT_SEED = 0


def independent_fields(record: Record, cadence: Cadence) -> int:
    """How many fields of the record lie far enough apart to be unlike each other.

    A model that is shown more takes their likeness for fixed patterns, and its sequences replay the record.
    Fields with no times whose neighbours are unlike are refused, since nothing says that they are in order.
    """
    fields, (order, labels) = record.survey.fields, _in_order(cadence)
    count = int(np.clip(VALUES_AT_ONCE // record.survey.low.size, _FEWEST_FIELDS, _MOST_COMPARED))
    order, labels = order[-count:], labels[-count:]
    values = record.without_cycle(record.survey.read(order), record.dates and record.dates[order])
    values = np.nan_to_num(values - values.mean(0, dtype=float))
    values /= np.sqrt(np.square(values).sum((0, 2, 3), keepdims=True)) + 1e-30
    products = np.tensordot(values, values, ((1, 2, 3), (1, 2, 3)))
    sizes = products.diagonal()
    likeness = 1 - (sizes[:, None] + sizes - 2 * products) * (len(sizes) - 1) / (2 * sizes.sum() + 1e-30)
    by_lag = [likeness.diagonal(lag)[labels[lag:] == labels[:-lag]] for lag in range(1, len(sizes))]
    means = [each.mean() for each in by_lag if each.size]
    if "time" not in fields.coords and means[0] < max(_LEAST_LIKENESS, len(by_lag[0]) ** -0.5):
        raise FieldgenError(
            "The context has no order in time: it has no times, and neighbouring fields are hardly more "
            f"alike than any others (a correlation of {means[0]:.2f}). Give consecutive fields, or a time "
            "coordinate."
        )
    apart = 1 + int(np.argmax(np.append(means, 0) < _UNLIKE))
    return max(2, sum(math.ceil(len(run) / apart) for run in cadence.runs))


def _in_order(cadence: Cadence) -> tuple[np.ndarray, np.ndarray]:
    """The places of the fields that have a neighbour, and the number of each one's run."""
    runs = [run for run in cadence.runs if len(run) > 1]
    return np.concatenate(runs), np.repeat(np.arange(len(runs)), [len(run) for run in runs])


def fit_step(samples: Samples, cadence: Cadence, progress: bool) -> Step:
    """The step of the record's fields in the months that these samples' generators serve."""
    record, fields = samples.record, samples.record.survey.fields
    months = record.dates.month if record.dates else np.zeros(len(fields), int)
    order, labels = _in_order(cadence)
    places = np.flatnonzero(np.isin(months[order], samples.months))
    places = places[-max(_MOST_VALUES // record.survey.low.size, _FEWEST_FIELDS) :]
    breaks = np.flatnonzero((np.diff(places) > 1) | (np.diff(labels[places]) > 0)) + 1
    check_pairs(np.split(places, breaks), "In the months asked for, the context has")
    parts = []
    with progress_bar("Fitting the step", len(places), progress) as advance:
        for chosen in np.array_split(
            order[places], min(1 + 4 * len(places) * record.survey.low.size // VALUES_AT_ONCE, len(places))
        ):
            dates = record.dates[chosen] if record.dates else None
            anomalies = record.without_cycle(record.survey.read(chosen), dates)
            parts.append(
                samples.by_season(dates, anomalies, lambda drawer, own: of_model(drawer).whiten(own))
            )
            advance(len(chosen))
    runs, drawer = np.split(np.concatenate(parts), breaks), of_model(samples.drawer)
    return _calibrated(Step(drawer.ensemble.gaussian, runs), drawer)


def of_model(drawer: object) -> ModelDrawer:
    return cast(ModelDrawer, drawer)


@torch.no_grad()
def _coloured(frame: FittedFrame, latents: np.ndarray) -> np.ndarray:
    """The standardised anomalies that the Gaussian makes of latents."""
    return (
        (frame.colour(torch.from_numpy(latents)[None].to(frame.live.device)) * ~frame.cells.fixed)[0]
        .cpu()
        .numpy()
    )


def _calibrated(step: Step, drawer: ModelDrawer) -> Step:
    """Slow the step by as much as the model speeds it up.

    A nonlinear function of noise, such as rain that is often nothing, changes faster than the noise does. A
    pilot compares the changes in the model's fields with those in the Gaussian's, for the same noise.
    """
    ensemble, frame = drawer.ensemble, drawer.ensemble.gaussian
    random, noise = np.random.default_rng(_PILOT_SEED), []
    count = int(np.clip(_PILOT_VALUES // frame.live.numel(), _FEWEST_IN_PILOT, _MOST_IN_PILOT))
    length = min(_PILOT_RUN, count)
    for _ in range(count // length):
        state = step.begin(random)
        noise += [step.noise(state := step.advance(state, random)) for _ in range(length)]
    drawn = torch.from_numpy(ensemble.from_noise(np.stack(noise)))[None].to(frame.live.device)
    mean = frame.cells.standardise(frame.decode(torch.zeros_like(drawn[:, :1])))
    modelled = ((frame.cells.standardise(drawn) - mean) * ~frame.cells.fixed)[0].cpu().numpy()

    def change(fields: np.ndarray) -> np.ndarray:
        changes = np.diff(fields.reshape(-1, length, *fields.shape[1:]), axis=1)
        return np.square(changes).mean((0, 1, 3, 4)) / (np.square(fields).mean((0, 2, 3)) + 1e-20) + 1e-20

    factors = change(modelled) / change(_coloured(frame, np.stack(noise)))
    return step.slowed(factors.clip(1, _MOST_SLOWING))
