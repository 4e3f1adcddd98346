"""Muon (Jordan et al. 2024): momentum whose singular values are pushed to one before each step.

torch's own version takes only matrices, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton–Schulz steps, which leave the singular vectors and bring the values to about one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of Adam's (Liu et al. 2025), so the two share a learning rate."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=0.2 * max(update.shape) ** 0.5 * group["lr"])
