"""Generators that learn nothing: the context itself, a Gaussian, a Gaussian copula and IAAFT surrogates.

`iaaft` and `gaussian_copula` take and return arrays with axes (sample, [channel,] y, x). They keep the links
between channels, and leave NaN where every context field has it.
"""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import ndtr, ndtri

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._masks import fill_gaps, steady_map

_IAAFT_ROUNDS = 30
_QUANTILES = 1024


def copies(context: FieldSet, count: int) -> FieldSet:
    """`count` fields that go through the context again and again."""
    return replace(context[np.arange(count) % len(context)], labels=None)


def gaussian(context: FieldSet, count: int, seed: int) -> FieldSet:
    """`count` Gaussian fields that have the context's spectrum in expectation.

    On a periodic grid they are stationary, with the context's mean and its power in each Fourier mode.
    On a region, or under a mask, they have its mean map and its covariance between all pixels.
    """
    examples, random = context.load(), np.random.default_rng(seed)
    if context.grid.periodic and not np.isnan(examples).any():
        mean = examples.mean()
        power = np.mean(np.abs(fft.rfft2(examples - mean, norm="ortho")) ** 2, axis=0)
        noise = random.standard_normal((count, *context.grid.shape))
        fields = mean + fft.irfft2(fft.rfft2(noise) * np.sqrt(power), context.grid.shape)
    else:
        fields = gaussian_blends(examples, count, random)
    return FieldSet(xr.Variable(context.data.dims, fields), context.grid, "Gaussian")


def gaussian_blends(examples: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws from the Gaussian with the examples' mean, and their covariance between all values."""
    mean = examples.mean(axis=0)
    weights = random.standard_normal((count, len(examples))) / np.sqrt(len(examples))
    return mean + np.tensordot(weights, examples - mean, axes=1)


def iaaft(context: ArrayLike, count: int, seed: int = 0, *, periodic: bool = True) -> np.ndarray:
    """`count` surrogates, each with the values and the spectrum of one context field, and random phases.

    The two are imposed in turn, the values last, and all channels turn by one phase (Schreiber and Schmitz
    2000). On a region the spectrum is the cosine transform of the departure from the mean map, over the
    usual size of that departure at each pixel.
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

    fields = np.empty((count, *examples.shape[1:]))
    for at in range(count):
        example = examples[at % len(examples)]
        target = analyse(example)
        values = [np.sort(channel[inside]) for channel, inside in zip(example, valid, strict=True)]
        field = background + spread * random.standard_normal(example.shape)
        for _ in range(_IAAFT_ROUNDS):
            overlap = (analyse(field) * target.conj()).sum(axis=0)
            turn = np.divide(overlap, np.abs(overlap), out=np.ones_like(overlap), where=overlap != 0)
            turn[0, 0] = 1
            field = synthesise(target * turn)
            for channel, inside, ordered in zip(field, valid, values, strict=True):
                channel.flat[np.flatnonzero(inside)[channel[inside].argsort()]] = ordered
        fields[at] = np.where(valid, field, np.nan)
    return fields.reshape(count, *np.shape(context)[1:])


def gaussian_copula(context: ArrayLike, count: int, seed: int = 0, *, periodic: bool = True) -> np.ndarray:
    """`count` Gaussian fields with the covariance of the context's normal scores, mapped onto its values.

    The covariance is stationary on a periodic grid, and that between all pixels on a region. Each channel's
    values are pooled over pixels, so rain keeps its share of zeros and is never negative.
    """
    examples, valid = _examples(context, count)
    random, values = np.random.default_rng(seed), []
    for channel, inside in zip(examples.swapaxes(0, 1), valid, strict=True):
        ordered = np.sort(channel[:, inside], axis=None)
        distinct, below, ties = np.unique(ordered, return_index=True, return_counts=True)
        channel[:] = np.interp(channel, distinct, ndtri((below + ties / 2) / len(ordered)))
        values.append(ordered)
    axes = (0, 2, 3) if periodic else (0,)
    means, spreads = (
        np.broadcast_to(f(examples, axes, keepdims=True)[0], valid.shape) for f in (np.mean, np.std)
    )
    fields = (_stationary_gaussian if periodic else gaussian_blends)(examples, count, random)
    for at, (ordered, inside) in enumerate(zip(values, valid, strict=True)):
        shares = _pooled_shares(fields[:, at], means[at][inside], spreads[at][inside])
        ranks = shares * len(ordered) - 0.5
        fields[:, at] = np.where(inside, np.interp(ranks, np.arange(len(ordered)), ordered), np.nan)
    return fields.reshape(count, *np.shape(context)[1:])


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


def _pooled_shares(fields: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The share of all pixels' values that lies below each value, for Gaussian pixels with these moments."""
    chosen = np.argsort(means)[np.linspace(0, len(means) - 1, min(len(means), _QUANTILES)).astype(int)]
    means, spreads = means[chosen], np.maximum(spreads[chosen], 1e-9)
    levels = np.linspace((means - 6 * spreads).min(), (means + 6 * spreads).max(), _QUANTILES)
    return np.interp(fields, levels, ndtr((levels[:, None] - means) / spreads).mean(axis=1))
