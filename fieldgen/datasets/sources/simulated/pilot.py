"""Run a few trajectories ahead of a task, to learn when to take its fields and how far to trust them.

A stationary task is spun up for a time T and then watched for 2T. It has settled if neither its variance nor
that of its long waves drifts between the halves of that watch. Its decorrelation time is the first lag, up to
T, at which the autocorrelation of the stored fields falls below `DECORRELATED` and does not swing back.
Until both hold, T is tripled.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from scipy import fft

from fieldgen.datasets.sources.simulated.plan import GRIDS, PlannedTask
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.systems.flow import ViscousFlow

DECORRELATED = 0.1
# The share of the variance in the highest fifth of the retained wavenumbers that counts as under-resolved.
LARGEST_TAIL = 1e-2
_TRAJECTORIES = 4
_FRAMES = 64
_ROUNDS = 4
# Each costs about three times as much as the last, and some fields, such as shocks, are never resolved.
_FINER_GRIDS = 3
# The drift allowed in a quiet flow, and in one whose trajectories differ widely.
_DRIFT = 0.05, 0.1
# A correlation that swings back beyond this, with either sign, only passed through zero.
_LARGEST_SWING = 0.3
# A flow is periodic if it comes back this close to itself, and steady if so little of its variance moves.
_RECURRENT = 0.8
_STEADY = 1e-4
# A task fades if any of its pilot's fields keeps less than this of the variance that it started with.
_FADED = 1e-6

Regime = Literal["transient", "chaotic", "periodic", "steady", "unsettled", "faded"]


@dataclass(frozen=True)
class Pilot:
    """`time` is when a trajectory gives its first field, and `watched` is how long the pilot ran.

    A trajectory gives up to `snapshots` fields, `interval` apart.
    """

    regime: Regime
    time: float
    watched: float
    reynolds_number: float | None
    tail: float
    tail_name: str
    decorrelation_time: float = 0.0
    snapshots: int = 1
    interval: float = 0.0

    def lengths(self, task: PlannedTask) -> list[int]:
        """The number of fields from each trajectory. The pool and the reference share no trajectory."""
        return [
            min(self.snapshots, count - start)
            for count in (task.pool, task.reference)
            for start in range(0, count, self.snapshots)
        ]

    def duration(self, task: PlannedTask) -> float:
        """The simulated time that the task takes in all, with its pilot."""
        fields = sum(self.time + (length - 1) * self.interval for length in self.lengths(task))
        return fields + _TRAJECTORIES * self.watched

    def parameters(self) -> dict[str, Any]:
        """What a task records."""
        return {
            "regime": self.regime,
            "time": self.time,
            **({"decorrelation_time": self.decorrelation_time} if self.regime == "chaotic" else {}),
            **({"reynolds_number": float(f"{self.reynolds_number:.3g}")} if self.reynolds_number else {}),
            self.tail_name: float(f"{self.tail:.2g}"),
        }


def resolved_pilot(simulation: Simulation) -> tuple[Simulation, Pilot]:
    """The simulation and its pilot. Unless the user set the grid, one that proves too coarse is refined."""
    pilot = run_pilot(simulation)
    for side in [side for side in GRIDS if side > simulation.task.grid][:_FINER_GRIDS]:
        if simulation.sampling.grid or pilot.tail <= LARGEST_TAIL or pilot.regime == "faded":
            break
        simulation = replace(simulation, task=replace(simulation.task, grid=side))
        pilot = run_pilot(simulation)
    return simulation, pilot


def run_pilot(simulation: Simulation) -> Pilot:
    """Study a task on its own first trajectories."""
    pilot, sampling = _spin_up(simulation), simulation.sampling
    if sampling.interval:
        return replace(pilot, snapshots=sampling.snapshots, interval=sampling.interval)
    return replace(pilot, interval=pilot.decorrelation_time)


def _spin_up(simulation: Simulation) -> Pilot:
    system, stationary = simulation.task.system, simulation.sampling.stationary
    first = max(system.time, system.relaxation()) if stationary else system.time
    fields = simulation.advance(simulation.start(range(_TRAJECTORIES)), first)
    if not stationary:
        return _summary(simulation, "transient", first, first, _measure(fields))
    for spin_up in (first * 3**power for power in range(_ROUNDS)):
        fields, pilot = _watch(simulation, fields, spin_up)
        if pilot.regime != "unsettled":
            break
    return pilot


def autocorrelation(frames: np.ndarray) -> np.ndarray:
    """The correlation of anomalies (trajectory, time, y, x) at each lag up to half their length."""
    anomalies = frames - frames.mean(axis=(0, 1))
    flat = anomalies.reshape(*frames.shape[:2], -1)
    products = (flat @ flat.swapaxes(1, 2)).mean(axis=0)
    covariances = np.array([products.diagonal(lag).mean() for lag in range(len(products) // 2 + 1)])
    return covariances / covariances[0]


def _watch(simulation: Simulation, fields: np.ndarray, spin_up: float) -> tuple[np.ndarray, Pilot]:
    interval, frames, measures = 2 * spin_up / _FRAMES, [], []
    for frame in range(_FRAMES):
        fields = simulation.advance(fields, interval, spin_up + frame * interval)
        frames.append(simulation.stored(fields))
        measures.append(_measure(fields))
    series, movie = np.stack(measures, axis=1), np.stack(frames, axis=1)
    by_channel = np.moveaxis(movie.reshape(*series.shape[:3], *movie.shape[-2:]), 2, 0)
    found = [_classify(each, series[:, :, index, :2]) for index, each in enumerate(by_channel)]
    # The channel that is furthest from chaos decides, and then the slowest.
    regime, lag = max(found, key=lambda each: (get_args(Regime).index(each[0]), each[1]))
    pilot = _summary(simulation, regime, spin_up, 3 * spin_up, series)
    if pilot.regime == "chaotic":
        # Several trajectories, so that an episode can take its context and its queries from different ones.
        snapshots = min(simulation.sampling.snapshots, math.ceil(simulation.task.pool / 4))
        pilot = replace(pilot, decorrelation_time=lag * interval, snapshots=snapshots)
    return fields, pilot


def _classify(frames: np.ndarray, series: np.ndarray) -> tuple[Regime, int]:
    """The regime, and for a chaotic one the lag at which it decorrelates."""
    if frames.var(axis=1).mean() <= _STEADY * np.square(frames).mean():
        return "steady", 0
    early, late = (half.mean(axis=1) for half in np.split(series, 2, axis=1))
    noise = 2 * (late - early).std(axis=0, ddof=1) / math.sqrt(len(series))
    level = late.mean(axis=0)
    if (abs((late - early).mean(axis=0)) / level > np.minimum(_DRIFT[0] + noise / level, _DRIFT[1])).any():
        return "unsettled", 0
    correlation = autocorrelation(frames)
    below = np.flatnonzero(correlation < DECORRELATED)
    rebound = correlation - np.minimum.accumulate(correlation)
    if ((correlation > _RECURRENT) & (rebound > 1 - _RECURRENT)).any():
        return "periodic", 0
    if not len(below) or abs(correlation[below[0] :]).max() > _LARGEST_SWING:
        return "unsettled", 0
    return "chaotic", int(below[0])


def _measure(fields: np.ndarray) -> np.ndarray:
    """For each field and channel, its variance: weighted by 1 / mode², whole, and near the dealiasing limit.

    For vorticity these are the energy, the enstrophy and its tail.
    """
    side = fields.shape[-1]
    power = abs(fft.fft2(fields.reshape(len(fields), -1, side, side), norm="forward")).astype(float) ** 2
    modes = fft.fftfreq(side, 1 / side)
    radius = np.hypot(modes[:, None], modes)
    weights = [np.where(radius > 0, radius, np.inf) ** -2, radius > 0, radius > 0.8 * ((side - 1) // 3)]
    return np.einsum("ncyx,myx->ncm", power, np.stack(weights))


def _summary(
    simulation: Simulation, regime: Regime, time: float, watched: float, series: np.ndarray
) -> Pilot:
    weighted, variance, tail = series.reshape(-1, *series.shape[-2:]).mean(axis=0).T
    has_faded = series[..., 1].sum(axis=-1).min() < _FADED * _measure(simulation.start([0]))[..., 1].sum()
    share = float((tail / np.where(variance > 0, variance, 1)).max())
    system, reynolds_number = simulation.task.system, None
    if isinstance(system, ViscousFlow):
        length = np.max(simulation.solver.length)
        reynolds_number = float(np.sqrt(weighted[0]) * length**2 / (2 * np.pi * system.viscosity))
    tail_name = "enstrophy_tail" if list(simulation.solver.channels) == ["vorticity"] else "variance_tail"
    return Pilot("faded" if has_faded else regime, time, watched, reynolds_number, share, tail_name)
