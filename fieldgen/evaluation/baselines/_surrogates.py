"""Fields that each stand for one context field: its copy, or an IAAFT surrogate of it."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from fieldgen.evaluation.baselines.examples import in_turn, read_examples, sits_at_bound
from fieldgen.evaluation.sets.masks import fill_gaps, steady_map

_IAAFT_ROUNDS = 30  # more rounds bring the spectrum closer, at a cost in proportion


def copies(context: np.ndarray, count: int, seed: int = 0, *, periodic: bool | None = None) -> np.ndarray:
    """The context's own fields, in turn."""
    return context[in_turn(len(context), count)]


def iaaft(
    context: ArrayLike,
    count: int,
    seed: int = 0,
    *,
    periodic: bool | None = None,
    exact: Literal["values", "spectrum"] = "values",
) -> np.ndarray:
    """`count` surrogates, each with the values and the spectrum of one context field, and random phases.

    The two are imposed in turn, and all channels turn by one phase (Schreiber and Schmitz 2000). The `exact`
    one comes last, but a channel that sits at a bound always ends on its values. On a region the spectrum is
    the cosine transform of the departure from the mean map, over the usual size of that departure.
    """
    examples, valid, periodic = read_examples(context, count, periodic)
    random, shape = np.random.default_rng(seed), examples.shape[2:]
    background = _typical(examples, valid, periodic)
    spread = _typical(np.abs(examples - background), valid, periodic)
    spread = np.where(spread > 0, spread, 1)

    def analyse(field: np.ndarray) -> np.ndarray:
        scaled = (field - background) / spread
        return fft.rfft2(scaled) if periodic else fft.dctn(scaled, axes=(1, 2))

    def synthesise(modes: np.ndarray) -> np.ndarray:
        return background + spread * (fft.irfft2(modes, shape) if periodic else fft.idctn(modes, axes=(1, 2)))

    ends_on_values = [exact == "values" or sits_at_bound(channel) for channel in examples.swapaxes(0, 1)]
    fields = np.empty((count, *examples.shape[1:]))
    for at, index in enumerate(in_turn(len(examples), count)):
        example = examples[index]
        target = analyse(example)
        values = [np.sort(channel[inside]) for channel, inside in zip(example, valid, strict=True)]
        field = background + spread * random.standard_normal(example.shape)
        for left in reversed(range(_IAAFT_ROUNDS)):
            overlap = (analyse(field) * target.conj()).sum(axis=0)
            turn = np.divide(overlap, np.abs(overlap), out=np.ones_like(overlap), where=overlap != 0)
            turn[0, 0] = 1
            field = synthesise(target * turn)
            for channel, inside, ordered, last in zip(field, valid, values, ends_on_values, strict=True):
                if left or last:
                    channel.flat[np.flatnonzero(inside)[channel[inside].argsort()]] = ordered
        fields[at] = np.where(valid, field, np.nan)
    return fields.reshape(count, *np.shape(context)[1:])


def _typical(examples: np.ndarray, valid: np.ndarray, periodic: bool) -> np.ndarray:
    """Each channel's mean: one number on a periodic grid, and on a region the steady part of its mean map."""
    means = np.where(valid, examples.mean(axis=0), np.nan)
    if periodic:
        return np.nanmean(means, axis=(1, 2), keepdims=True)
    moments = zip(means, examples.var(axis=0), strict=True)
    return fill_gaps(np.array([steady_map(mean, variance, len(examples)) for mean, variance in moments]))
