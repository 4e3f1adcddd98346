"""Two generators that learn nothing: the context itself, and a Gaussian fitted to it."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import fft

from fieldgen.evaluation._fields import FieldSet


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
