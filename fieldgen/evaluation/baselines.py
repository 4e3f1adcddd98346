"""Generators that learn nothing: a Gaussian, a Gaussian copula and IAAFT surrogates of the context.

Each takes and returns arrays with axes (sample, [channel,] y, x). They keep the links between channels, and
leave NaN where every context field has it.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import ndtr, ndtri

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation._masks import fill_gaps, steady_map

_IAAFT_ROUNDS = 30
_QUANTILES = 1024
_OFTEN = 0.02


def gaussian(context: ArrayLike, count: int, seed: int = 0, *, periodic: bool = True) -> np.ndarray:
    """`count` Gaussian fields that have the context's spectrum in expectation, kept within its bounds.

    On a periodic grid they are stationary, with the context's mean and its power in each Fourier mode. On a
    region, or under a mask, they have its mean map and its covariance between all pixels. As a model's
    samples are, a channel that often sits at its least value is mapped onto the context's values, and one
    that is never negative is cut off at zero.
    """
    examples, valid = _examples(context, count)
    fields, moments = _gaussian_like(examples, count, seed, periodic and bool(valid.all()))
    for at, inside in enumerate(valid):
        values = examples[:, at][:, inside]
        if sits_at_bound(values):
            fields[:, at] = _mapped(fields[:, at], moments[:, at][:, inside], np.sort(values, axis=None))
        elif values.min() >= 0:
            np.maximum(fields[:, at], 0, out=fields[:, at])
    fields[:, ~valid] = np.nan
    return fields.reshape(count, *np.shape(context)[1:])


def sits_at_bound(channel: np.ndarray) -> bool:
    """Whether one channel's values (sample, ...) are often at their least where they vary, as rain is."""
    varied = channel[:, np.fmax.reduce(channel) > np.fmin.reduce(channel)]
    return bool(varied.size and np.mean(varied == np.nanmin(varied)) > _OFTEN)


def in_turn(examples: int, count: int) -> np.ndarray:
    """Which example each of `count` fields comes from. A round that is cut short still spans a record."""
    rounds, left = divmod(count, examples)
    return np.concatenate([np.tile(np.arange(examples), rounds), np.arange(left) * examples // max(left, 1)])


def gaussian_blends(examples: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws from the Gaussian with the examples' mean, and their covariance between all values."""
    mean = examples.mean(axis=0)
    weights = random.standard_normal((count, len(examples))) / np.sqrt(len(examples))
    return mean + np.tensordot(weights, examples - mean, axes=1)


def iaaft(
    context: ArrayLike,
    count: int,
    seed: int = 0,
    *,
    periodic: bool = True,
    exact: Literal["values", "spectrum"] = "values",
) -> np.ndarray:
    """`count` surrogates, each with the values and the spectrum of one context field, and random phases.

    The two are imposed in turn, and all channels turn by one phase (Schreiber and Schmitz 2000). The `exact`
    one comes last, but a channel that sits at a bound always ends on its values. On a region the spectrum is
    the cosine transform of the departure from the mean map, over the usual size of that departure.
    """
    examples, valid = _examples(context, count)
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


def gaussian_copula(context: ArrayLike, count: int, seed: int = 0, *, periodic: bool = True) -> np.ndarray:
    """`count` Gaussian fields with the covariance of the context's normal scores, mapped onto its values.

    The covariance is stationary on a periodic grid, and that between all pixels on a region. Each channel's
    values are pooled over pixels, so rain keeps its share of zeros and is never negative.
    """
    examples, valid = _examples(context, count)
    values = []
    for channel, inside in zip(examples.swapaxes(0, 1), valid, strict=True):
        ordered = np.sort(channel[:, inside], axis=None)
        distinct, below, ties = np.unique(ordered, return_index=True, return_counts=True)
        channel[:] = np.interp(channel, distinct, ndtri((below + ties / 2) / len(ordered)))
        values.append(ordered)
    fields, moments = _gaussian_like(examples, count, seed, periodic)
    for at, (ordered, inside) in enumerate(zip(values, valid, strict=True)):
        fields[:, at] = _mapped(fields[:, at], moments[:, at][:, inside], ordered)
    fields[:, ~valid] = np.nan
    return fields.reshape(count, *np.shape(context)[1:])


def _gaussian_like(
    examples: np.ndarray, count: int, seed: int, stationary: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian draws, and the mean and standard deviation of their pixels as (2, channel, y, x)."""
    axes = (0, 2, 3) if stationary else (0,)
    moments = np.concatenate([examples.mean(axes, keepdims=True), examples.std(axes, keepdims=True)])
    draw = _stationary_gaussian if stationary else gaussian_blends
    return draw(examples, count, np.random.default_rng(seed)), np.broadcast_to(
        moments, (2, *examples.shape[1:])
    )


def _examples(context: ArrayLike, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A copy of the context as (sample, channel, y, x) with its gaps filled, and where it has any value."""
    examples = np.array(context, dtype=np.float64)
    if examples.ndim not in (3, 4) or not examples.size:
        raise FieldgenError(f"The context has shape {examples.shape}. Give (sample, [channel,] y, x).")
    if count < 1:
        raise FieldgenError(f"count is {count}. Ask for at least 1 field.")
    examples = examples.reshape(len(examples), -1, *examples.shape[-2:])
    examples = examples[~np.any(np.isnan(examples).all(axis=(2, 3)), axis=1)]
    if not len(examples) or np.isinf(examples).any():
        raise FieldgenError(
            "The context holds infinite values, or only NaN. Check the variable and its mask."
        )
    filled = np.stack([fill_gaps(channel) for channel in examples.swapaxes(0, 1)], axis=1)
    return filled, np.any(~np.isnan(examples), axis=0)


def _typical(examples: np.ndarray, valid: np.ndarray, periodic: bool) -> np.ndarray:
    """Each channel's mean: one number on a periodic grid, and on a region the steady part of its mean map."""
    means = np.where(valid, examples.mean(axis=0), np.nan)
    if periodic:
        return np.nanmean(means, axis=(1, 2), keepdims=True)
    moments = zip(means, examples.var(axis=0), strict=True)
    return fill_gaps(np.array([steady_map(mean, variance, len(examples)) for mean, variance in moments]))


def _stationary_gaussian(examples: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws with the examples' mean in each channel, and their cross-spectra in each Fourier mode."""
    mean = examples.mean(axis=(0, 2, 3))[:, None, None]
    modes = fft.rfft2(examples - mean, norm="ortho")
    power, vectors = np.linalg.eigh(np.einsum("nayx,nbyx->yxab", modes, modes.conj()) / len(examples))
    root = (vectors * np.sqrt(np.maximum(power, 0))[..., None, :]) @ vectors.conj().swapaxes(-1, -2)
    fields = random.standard_normal((count, *examples.shape[1:]))
    for field in fields:
        field[:] = mean + fft.irfft2(np.einsum("yxab,byx->ayx", root, fft.rfft2(field)), field.shape[1:])
    return fields


def _mapped(fields: np.ndarray, moments: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Map Gaussian fields, whose pixels have these moments, so that together they take `ordered` values."""
    pixels = moments.shape[1]
    chosen = np.argsort(moments[0])[np.linspace(0, pixels - 1, min(pixels, _QUANTILES)).astype(int)]
    means, spreads = moments[:, chosen]
    spreads = np.maximum(spreads, 1e-9 * (spreads.max() or 1))
    levels = np.quantile(means + spreads * np.linspace(-5, 5, 41)[:, None], np.linspace(0, 1, _QUANTILES))
    below = ndtr((levels[:, None] - means) / spreads).mean(axis=1)
    ranks = np.arange(len(ordered), dtype=float)
    for field in fields:
        field[:] = np.interp(np.interp(field, levels, below) * len(ordered) - 0.5, ranks, ordered)
    return fields
