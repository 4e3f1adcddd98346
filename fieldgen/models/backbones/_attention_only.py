"""Blocks with no MLP (Wang et al., "Attention-Only Transformers via Unrolled Subspace Denoising", 2025).

Multi-head subspace self-attention has one basis U_k a head, as query, key, value and output alike:

    Z ← Z + η Σ_k U_k U_kᵀ Z φ(Zᵀ U_k U_kᵀ Z)
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones._transformer import from_heads, head_shape, to_heads

_softmax_attention = partial(functional.scaled_dot_product_attention, scale=1.0)


def subspace_attention(
    queries: Tensor, keys: Tensor, bases: Tensor, attend: Callable[..., Tensor] = _softmax_attention
) -> Tensor:
    """The sum over heads, with tokens as rows. `bases` holds each U_kᵀ, and `attend` applies φ."""
    stacked = bases.flatten(0, 1)
    queries, keys = (to_heads(tokens @ stacked.T, len(bases)) for tokens in (queries, keys))
    return from_heads(attend(queries, keys, keys)) @ stacked


class SubspaceBlock(nn.Module):
    """AoT-MSSA."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shape = head_shape(width)
        self.bases = nn.Linear(width, self.shape[0] * self.shape[1], bias=False)
        self.step = nn.Parameter(torch.tensor(0.5))

    def forward(self, stream: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        return stream + self.step * subspace_attention(
            queries, keys, self.bases.weight.unflatten(0, self.shape)
        )


class UntiedBlock(nn.Module):
    """AoT-MHSA: ordinary attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads, head_width = head_shape(width)
        inner = self.heads * head_width
        self.query, self.key, self.value = (nn.Linear(width, inner, bias=False) for _ in range(3))
        self.output = nn.Linear(inner, width)

    def forward(self, stream: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        return stream + self._attend(queries, keys)

    def _attend(self, queries: Tensor, keys: Tensor) -> Tensor:
        projected = self.query(queries), self.key(keys), self.value(keys)
        return self.output(from_heads(self._pool(*(to_heads(part, self.heads) for part in projected))))

    def _pool(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(queries, keys, values)
