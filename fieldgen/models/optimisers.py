"""How weights are changed, in training and in tuning: by Muon and Adam, with an average beside them.

Muon (Jordan et al. 2024) is momentum whose singular values are pushed to one before each step.
torch's own version takes only matrices, one at a time, and computes in bfloat16, which most CPUs emulate.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)
_LEAST_MUON_SIDE, _MOST_MUON_SIDE = 16, 128


def optimisers_for(
    model: nn.Module, muon: bool = True, weight_decay: float = 0
) -> list[torch.optim.Optimizer]:
    """Muon takes the real matrices of linear and convolution layers, if it is chosen; Adam takes the rest."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    real = [layer.weight for layer in layers if not layer.weight.is_complex()]
    matrices = [weight for weight in real if min(weight.flatten(1).shape) >= _LEAST_MUON_SIDE]
    fused = not any(weight.is_complex() for weight in model.parameters())
    if not muon:
        return [torch.optim.Adam(model.parameters(), fused=fused)]
    others = [weight for weight in model.parameters() if not any(weight is matrix for matrix in matrices)]
    optimisers: list[torch.optim.Optimizer] = []
    if others:
        optimisers.append(torch.optim.Adam(others, betas=(0.9, 0.99), fused=fused))
    if matrices:
        optimisers.append(Muon(matrices, 0, weight_decay))
    return optimisers


def take_step(model: nn.Module, optimisers: Sequence[torch.optim.Optimizer], rate: float) -> None:
    """Follow the gradients, cut down to unit length, and clear them."""
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()


@torch.no_grad()
def move_average(average: nn.Module, model: nn.Module, share: float) -> None:
    """Move the averaged weights this share of the way to the model's."""
    torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), share)


def orthogonalise(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Five Newton–Schulz steps, which leave the singular vectors and bring the values to about one.

    Each step multiplies X by a polynomial in X Xᵀ. So the steps can be taken on that small square alone,
    and at once for all the matrices whose shorter side is the same.
    """
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    by_side = defaultdict(list)
    for index, matrix in enumerate(wide):
        by_side[len(matrix)].append(index)
    results = list(matrices)
    for indices in by_side.values():
        factors = _inverse_roots(torch.stack([wide[index] @ wide[index].T for index in indices]))
        for index, factor in zip(indices, factors, strict=True):
            matrix = matrices[index]
            results[index] = factor @ matrix if matrix is wide[index] else matrix @ factor.T
    return results


def _inverse_roots(grams: Tensor) -> Tensor:
    """The product of the five polynomials, which is roughly (X Xᵀ)^−½."""
    linear, cubic, quintic = _QUINTIC
    squares = grams.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
    grams, factors = grams / squares, []
    for remaining in reversed(range(5)):
        factor = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic)
        factor.diagonal(0, 1, 2).add_(linear)
        factors.append(factor)
        if remaining:
            grams = factor @ grams @ factor
    return reduce(lambda product, factor: factor @ product, factors) * squares.rsqrt()


class Muon(torch.optim.Optimizer):
    """Steps are scaled to the size of Adam's (Liu et al. 2025), so the two share a learning rate."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                self._step(weights, group["lr"], group["weight_decay"])

    def _step(self, weights: list[Tensor], rate: float, decay: float) -> None:
        for weight in weights:
            if "momentum" not in self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        ahead = torch._foreach_lerp(gradients, momenta, _MOMENTUM)
        updates = orthogonalise([part.flatten(1) for each in ahead for part in _parts(each)])
        torch._foreach_mul_(updates, [0.2 * max(update.shape) ** 0.5 * rate for update in updates])
        torch._foreach_mul_(weights, 1 - rate * decay)
        parts = [part for weight in weights for part in _parts(weight)]
        torch._foreach_sub_(parts, list(map(Tensor.view_as, updates, parts)))


def _parts(weight: Tensor) -> tuple[Tensor, ...]:
    """A large layer's rows are taken in parts, since the cost grows as the cube of the shorter side."""
    return weight.chunk(math.ceil(min(len(weight), weight.numel() // len(weight)) / _MOST_MUON_SIDE))
