"""Gaussian fields with the context's covariance, as they are or mapped onto its values."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import ndtr, ndtri

from fieldgen.evaluation.baselines.examples import read_examples, sits_at_bound

_QUANTILES = 1024


def gaussian(context: ArrayLike, count: int, seed: int = 0, *, periodic: bool | None = None) -> np.ndarray:
    """`count` Gaussian fields that have the context's spectrum in expectation, kept within its bounds.

    On a periodic grid they are stationary, with the context's mean and its power in each Fourier mode. On a
    region, or under a mask, they have its mean map and its covariance between all pixels. As a model's
    samples are, a channel that often sits at its least value is mapped onto the context's values, and one
    that is never negative is cut off at zero.
    """
    examples, valid, periodic = read_examples(context, count, periodic)
    fields, moments = _gaussian_like(examples, count, seed, periodic and bool(valid.all()))
    for at, inside in enumerate(valid):
        values = examples[:, at][:, inside]
        if sits_at_bound(values):
            fields[:, at] = _mapped(fields[:, at], moments[:, at][:, inside], np.sort(values, axis=None))
        elif values.min() >= 0:
            np.maximum(fields[:, at], 0, out=fields[:, at])
    fields[:, ~valid] = np.nan
    return fields.reshape(count, *np.shape(context)[1:])


def gaussian_blends(examples: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Draws from the Gaussian with the examples' mean, and their covariance between all values."""
    mean = examples.mean(axis=0)
    weights = random.standard_normal((count, len(examples))) / np.sqrt(len(examples))
    return mean + np.tensordot(weights, examples - mean, axes=1)


def gaussian_copula(
    context: ArrayLike, count: int, seed: int = 0, *, periodic: bool | None = None
) -> np.ndarray:
    """`count` Gaussian fields with the covariance of the context's normal scores, mapped onto its values.

    The covariance is stationary on a periodic grid, and that between all pixels on a region. Each channel's
    values are pooled over pixels, so rain keeps its share of zeros and is never negative.
    """
    examples, valid, periodic = read_examples(context, count, periodic)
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
