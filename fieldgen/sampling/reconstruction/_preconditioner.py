"""The inverse of the covariance of some observations: exact for a few, and else sparse (Vecchia 1988).

In a random order, each observation is regressed on the nearest of those before it. What the regressions leave
is nearly white. They are fitted to random draws, so they serve any covariance, footprint and set of channels.
"""

from functools import partial

import numpy as np
import scipy
import torch
from scipy import sparse
from torch import Tensor

from fieldgen.sampling.reconstruction._linear import Linear, Map
from fieldgen.sampling.reconstruction._observations import Rows

_NEIGHBOURS_A_CHANNEL, _MOST_NEIGHBOURS = 16, 48
_ROWS_AT_ONCE = {"cpu": 2**8, "cuda": 2**14}


def neighbours_for(channels: int) -> int:
    """Channels share the nearest places, so more of them need more neighbours to reach as far."""
    return min(_NEIGHBOURS_A_CHANNEL * channels, _MOST_NEIGHBOURS)


def draws_for(neighbours: np.ndarray) -> int:
    """How many draws the regressions on these neighbours need."""
    return 64 + 4 * max(neighbours.shape[1] - 1, _NEIGHBOURS_A_CHANNEL)


def earlier_neighbours(rows: Rows, shape: tuple[int, ...], wraps: tuple[bool, bool]) -> np.ndarray:
    """For each row, the rows that it is regressed on and then itself. It also fills any spare place."""
    count = len(rows.values)
    if not rows.averages:
        return np.arange(count, dtype=np.int32)[:, None]
    order = np.random.default_rng(0).permutation(count)
    places = np.stack(np.unravel_index(rows.cells[order], shape), 1) * [1 / shape[0], 1, 1]
    box = [2, *(side * (1 if wrap else 2) for side, wrap in zip(shape[1:], wraps, strict=True))]
    wanted = neighbours_for(len(np.unique(places[:, 0])))
    found = np.arange(count, dtype=np.int32)[:, None].repeat(wanted + 1, 1)
    start = 0
    while start < count:
        stop = min(count, max(3 * start // 2, 2 * wanted))
        near = scipy.spatial.KDTree(places[:stop], boxsize=box).query(places[start:stop], 2 * wanted)[1]
        later = near >= np.arange(start, stop)[:, None]
        nearest = np.argsort(later, axis=1, kind="stable")[:, :wanted]
        near, later = (np.take_along_axis(one, nearest, 1) for one in (near, later))
        found[order[start:stop], :-1] = order[np.where(later, np.arange(start, stop)[:, None], near)]
        start = stop
    return found


def whitener(draws: Tensor, variances: Tensor, neighbours: np.ndarray) -> sparse.csr_array:
    """U, for which Uᵀ U is near the inverse of the covariance of `draws` (row, draw) plus their noise's."""
    weights, most = variances.new_empty(neighbours.shape), _ROWS_AT_ONCE[draws.device.type]
    parts = torch.from_numpy(neighbours).to(draws.device).split(most), weights.split(most)
    for chosen, part in zip(*parts, strict=True):
        filled = chosen != chosen[:, -1:]
        filled[:, -1] = True
        near = draws[chosen].double().mul_(filled[..., None])
        covariance = near @ near.mT / draws.shape[1]
        covariance.diagonal(0, 1, 2).mul_(1 + 1e-12).add_(variances[chosen])
        last = torch.zeros_like(covariance[..., :1])
        last[:, -1] = 1
        part[:] = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance).mT, last, upper=True)[
            ..., 0
        ]
    count, width = neighbours.shape
    starts = np.arange(count + 1, dtype=np.int32) * width
    return sparse.csr_array((weights.cpu().numpy().ravel(), neighbours.ravel(), starts), (count, count))


def sparse_inverse(draws: Tensor, variances: Tensor, neighbours: np.ndarray) -> Map:
    """From `whitener`'s arguments."""
    return partial(_twice, Linear.of(whitener(draws, variances, neighbours)))


def _twice(matrix: Linear, vectors: Tensor) -> Tensor:
    return matrix.back(matrix.there(vectors))


def dense_inverse(covariance: Tensor) -> Map:
    identity = torch.eye(len(covariance)).to(covariance)
    root = torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), identity, upper=False)
    return lambda vectors: vectors @ root.T @ root
