"""Let a baseline know what a trained model knows: the spectra of the tasks that it learned from.

The context's log spectrum is a noisy reading of the true one. Its prior is Gaussian, with the mean and the
covariance of the known log spectra, a free level, and a smooth departure whose size the context chooses.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.scores.transforms import shell_power
from fieldgen.evaluation.sets.grid import Grid

_DEPARTURES = np.geomspace(1e-4, 1e2, 13)  # variances of the log spectrum
_ROUGH_SHARE = 1e-3
_FREE_LEVEL = 100  # a variance so large that the context alone sets the level
_FAINTEST = 1e-13  # of the strongest shell: below it lies round-off


def with_expected_spectrum(examples: np.ndarray, prior: ArrayLike, grid: Grid) -> np.ndarray:
    """Periodic (sample, channel, y, x) fields, filtered so that their spectrum is the posterior's mean."""
    known, shape = np.asarray(prior, float), (examples.shape[1], grid.shells.max() + 1)
    if known.ndim < 2 or known.shape[-1] != shape[1] or known[0].size != np.prod(shape):
        raise FieldgenError(
            f"The prior has shape {known.shape}. Give (task, [channel,] k) with {shape[1]} shells: the "
            "energy_spectrum of each known task, on this grid."
        )
    gains = [
        _gains(np.array([shell_power(field[None], grid, False) for field in fields]), spectra)
        for fields, spectra in zip(
            examples.swapaxes(0, 1), known.reshape(-1, *shape).swapaxes(0, 1), strict=True
        )
    ]
    return fft.irfft2(fft.rfft2(examples) * np.array(gains)[:, grid.shells], grid.shape)


def _gains(powers: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The factor on each shell's amplitude, given each field's spectrum and each known task's."""
    mean, gains = powers.mean(axis=0), np.ones(powers.shape[1])
    every = np.vstack([mean, known])
    shells = 1 + np.flatnonzero((every > _FAINTEST * every.max(axis=1, keepdims=True)).all(axis=0)[1:])
    if len(shells) < 2 or len(powers) < 2:
        return gains
    logs, count = np.log(known[:, shells]), len(powers)
    noise = np.cov(powers[:, shells] / mean[shells], rowvar=False) / count
    trust = count / (count + len(shells))  # few fields cannot tell how shells vary together
    noise = trust * noise + np.diag((1 - trust) * np.diag(noise) + 1e-10)
    smooth = np.exp(-(np.subtract.outer(np.log(shells), np.log(shells)) ** 2) / 2)
    smooth += _ROUGH_SHARE * np.eye(len(shells))
    base = noise + np.cov(logs, rowvar=False, ddof=0) + _FREE_LEVEL
    surprise = np.log(mean[shells]) - logs.mean(axis=0)
    covariance = min(
        (base + size * smooth for size in _DEPARTURES),
        key=lambda each: surprise @ np.linalg.solve(each, surprise) + np.linalg.slogdet(each)[1],
    )
    gains[shells] = np.exp(-noise @ np.linalg.solve(covariance, surprise) / 2)
    return gains
