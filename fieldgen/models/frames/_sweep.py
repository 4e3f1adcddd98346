"""A smooth curve through tasks that differ in one parameter, found without being told the parameter."""

import torch
from torch import Tensor

_PLACES = 1024
_REACH = 0.3
"""How far the curve runs past each end, as a share of its length between the outermost tasks."""
_PENALTIES = torch.logspace(-6, 0, 13, dtype=torch.float64)


def sweep_weights(points: Tensor) -> Tensor:
    """Weights (place, task) that turn any quantity of the tasks into its values along the curve.

    The tasks' `points`, (task, feature), are put in order by their first principal component. The curve is
    a cubic smoothing spline, so it runs straight past the ends. Its stiffness best predicts a task left out.
    """
    centred = points - points.mean(0)
    order = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[0]
    known = _REACH + (order - order.min()) / (order.max() - order.min() + 1e-12)
    places = torch.linspace(0, 1 + 2 * _REACH, _PLACES, dtype=torch.float64)
    inverses = torch.linalg.inv(_kernel(known, known) + _PENALTIES[:, None, None] * torch.eye(len(known)))
    left_out = inverses @ centred / inverses.diagonal(0, 1, 2)[..., None]
    weights = _kernel(places, known) @ inverses[left_out.abs().mean((1, 2)).argmin()]
    return weights + (1 - weights.sum(1, keepdim=True)) / len(known)


def _kernel(first: Tensor, second: Tensor) -> Tensor:
    """The covariance of integrated Brownian motion, plus that of an almost free straight line."""
    low, high = torch.minimum(first[:, None], second), torch.maximum(first[:, None], second)
    return low**2 * (3 * high - low) / 6 + 1e3 * (1 + low * high)
