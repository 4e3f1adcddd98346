"""Square roots of small matrices."""

import torch
from torch import Tensor

_ITERATIONS = 14
"""Enough for round-off to be the only error, up to a condition number of 10¹⁰."""


def square_roots(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """A^½ and A^−½, for positive definite matrices whose least eigenvalue is not far from one.

    On a GPU, `eigh` makes the host wait. So there they are found by the Denman–Beavers iteration.
    """
    if matrices.is_cpu:
        values, vectors = torch.linalg.eigh(matrices)
        roots = values.sqrt()[..., None, :]
        return vectors * roots @ vectors.mT, vectors / roots @ vectors.mT
    scale = torch.linalg.matrix_norm(matrices, keepdim=True).sqrt()
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    pair = torch.stack([matrices / scale, identity.expand_as(matrices)])
    for _ in range(_ITERATIONS):
        pair = pair.lerp(torch.linalg.inv_ex(pair).inverse.flip(0), 0.5)
    return pair[0] * scale.sqrt(), pair[1] / scale.sqrt()
