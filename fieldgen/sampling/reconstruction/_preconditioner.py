"""A sparse approximation to the inverse of the covariance of some observations (Vecchia 1988).

In a random order, each observation is regressed on the nearest of those before it. What the regressions leave
is nearly white. They are fitted to random draws, so they serve any covariance, footprint and set of channels.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree

from fieldgen.sampling.reconstruction._observations import Rows

DRAWS = 128
_NEIGHBOURS = 16
_ROWS_AT_ONCE = 2**10


def earlier_neighbours(rows: Rows, shape: tuple[int, ...], wraps: tuple[bool, bool]) -> np.ndarray:
    """For each row, the rows that it is regressed on and then itself. A place that is not filled has −1."""
    count = len(rows.values)
    if not rows.averages:
        return np.arange(count)[:, None]
    order = np.random.default_rng(0).permutation(count)
    places = np.stack(np.unravel_index(rows.cells[order], shape), 1) * [1 / shape[0], 1, 1]
    box = [2, *(side * (1 if wrap else 2) for side, wrap in zip(shape[1:], wraps, strict=True))]
    found = np.full((count, _NEIGHBOURS + 1), -1)
    found[order, -1] = order
    start = 0
    while start < count:
        stop = min(count, max(3 * start // 2, 2 * _NEIGHBOURS))
        near = KDTree(places[:stop], boxsize=box).query(places[start:stop], 2 * _NEIGHBOURS)[1]
        later = near >= np.arange(start, stop)[:, None]
        nearest = np.argsort(later, axis=1, kind="stable")[:, :_NEIGHBOURS]
        near, later = (np.take_along_axis(one, nearest, 1) for one in (near, later))
        found[order[start:stop], :-1] = np.where(later, -1, order[np.minimum(near, count - 1)])
        start = stop
    return found


def whitener(draws: np.ndarray, errors: np.ndarray, neighbours: np.ndarray) -> sparse.csr_array:
    """U, for which Uᵀ U is near the inverse of the covariance of `draws` (draw, row) plus their noise's."""
    series, variances = torch.from_numpy(draws).T.contiguous(), torch.from_numpy(errors**2)
    parts = []
    for chosen in torch.from_numpy(neighbours).split(_ROWS_AT_ONCE):
        near = series[chosen].double().mul_((chosen >= 0)[..., None])
        covariance = near @ near.mT / len(draws)
        covariance.diagonal(0, 1, 2).mul_(1 + 1e-12).add_(variances[chosen])
        last = torch.zeros_like(covariance[..., :1])
        last[:, -1] = 1
        parts.append(torch.linalg.solve_triangular(torch.linalg.cholesky(covariance).mT, last, upper=True))
    count, width = neighbours.shape
    weights, columns = torch.cat(parts).numpy().ravel(), np.maximum(neighbours, 0).ravel()
    return sparse.csr_array((weights, columns, np.arange(count + 1) * width), (count, count))
