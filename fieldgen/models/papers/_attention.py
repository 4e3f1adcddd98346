"""Attention as a denoising step (Rosu, Carin and Cheng, "From Softmax to Score", NeurIPS 2025).

Tokens are whole flattened fields, held as rows. One layer is the kernel-weighted update

    z_j ← (1 − a − g) z_j + g Σ_i κ_ij z_i,        κ_·j = softmax_i(−|z_i − z_j|² / 2s²)

which is attention with W_Q = W_K = I / s, W_V = g I and a skip weight of 1 − a − g. With a variance s²
and a gain g for each pixel it is the anisotropic layer.
"""

from typing import Literal

import torch
from torch import Tensor

Attention = Literal["rbf", "dot-product"]


def attend(
    queries: Tensor, keys: Tensor, variance: Tensor, attention: Attention = "rbf", *, mask_own: bool = False
) -> Tensor:
    """Σ κ z over the keys. `variance` broadcasts against the queries.

    Dot-product attention leaves out the keys' squared norms, so the two agree when those are equal.
    `mask_own` is for queries that are themselves the keys.
    """
    # The logits are small differences of large sums, which bfloat16 would lose.
    with torch.autocast(queries.device.type, enabled=False):
        precision = torch.atleast_2d(1 / variance)
        logits = (queries * precision) @ keys.mT
        if attention == "rbf":
            squares = keys.square() if precision.shape[-1] > 1 else keys.square().sum(-1, keepdim=True)
            logits = logits - precision @ squares.mT / 2
        if mask_own:
            logits.diagonal(dim1=-2, dim2=-1).fill_(-torch.inf)
        # Weights far below round-off would be subnormal numbers, which slow a CPU a hundredfold.
        return torch.threshold(logits.softmax(-1), 1e-20, 0) @ keys


def kernel_update(tokens: Tensor, attended: Tensor, gain: Tensor | float, decay: float = 0) -> Tensor:
    """One layer, given what `attend` returned. The gain is g, and the decay is a."""
    return (1 - decay - gain) * tokens + gain * attended


def flow_gain(variance: Tensor, next_variance: Tensor) -> Tensor:
    """The gain that makes a layer one Euler step, in s², of the variance-exploding flow."""
    return (variance - next_variance) / (2 * variance)
