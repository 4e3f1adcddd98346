"""Distances between whole fields: plain, and at the best shift and reflection on a periodic grid."""

import numpy as np
from scipy import fft

from fieldgen.evaluation.sets.grid import Grid


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """|a − b|² for every row a of `first` and b of `second`. Centre them first, to keep digits."""
    norms = [np.einsum("ij,ij->i", rows, rows) for rows in (first, second)]
    return np.maximum(norms[0][:, None] + norms[1] - 2 * (first @ second.T), 0)


def views(fields: np.ndarray) -> list[np.ndarray]:
    """The fields in each reflection, and on a square grid in each quarter turn too."""
    flips = [fields, fields[:, ::-1], fields[:, :, ::-1], fields[:, ::-1, ::-1]]
    return flips + [flip.swapaxes(1, 2) for flip in flips if fields.shape[1] == fields.shape[2]]


def amplitudes(modes: np.ndarray, grid: Grid) -> np.ndarray:
    """Rows of Fourier amplitudes, scaled so that each has the norm of its field."""
    scaled = np.abs(modes)
    scaled *= np.sqrt(grid.multiplicity / np.prod(grid.shape))
    return scaled.reshape(-1, modes.shape[-2] * modes.shape[-1])


def best_overlaps(products: np.ndarray, grid: Grid) -> np.ndarray:
    """The largest inner product of two fields over all shifts and both signs, given â conj(b̂)."""
    return np.abs(fft.irfft2(products, grid.shape)).max(axis=(1, 2))
