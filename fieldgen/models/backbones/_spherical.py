"""A block as a state estimator on the sphere, after Racioppo, "RT-Transformer" (arXiv 2605.11007).

The equations are a reconstruction from the abstract, not the author's. A token z = m u is a direction u,
and a longer token is a surer one:

    κ_ij = 1 / (s / m_j² + γ² / m_i²)
    logit_ij = ln κ_ij − κ_ij |u_i − u_j|² / 2
               or, robustly, ln κ − (ν + d) / d · ln(1 + κ |u_i − u_j|² / ν)
    b_i = Σ_j softmax_j(logit) u_j,     ξ_i = b_i − (u_i·b_i) u_i,     u_i ← (u_i + r ξ_i) / |u_i + r ξ_i|
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models.backbones._attention_only import UntiedBlock


def direction(tokens: Tensor) -> Tensor:
    return functional.normalize(tokens, dim=-1)


def precision_weights(
    queries: Tensor, keys: Tensor, key_noise: Tensor, query_noise: Tensor, freedom: Tensor | None = None
) -> Tensor:
    """softmax_j(logit_ij). The noises are s and γ², and `freedom` is ν for the robust form."""
    query_square, key_square = (x.square().sum(-1, keepdim=True) + 1e-12 for x in (queries, keys))
    variance = key_noise / key_square.mT + query_noise / query_square
    misfit = (2 - 2 * direction(queries) @ direction(keys).mT).clamp_min(0) / variance
    size = queries.shape[-1]
    penalty = misfit / 2 if freedom is None else (freedom + size) / size * torch.log1p(misfit / freedom)
    return (-variance.log() - penalty).softmax(-1)


def tangent(directions: Tensor, evidence: Tensor) -> Tensor:
    """ξ: the part of the evidence that is tangent to the sphere."""
    return evidence - (directions * evidence).sum(-1, keepdim=True) * directions


def tangent_step(directions: Tensor, evidence: Tensor, rate: Tensor | float) -> Tensor:
    """Step along ξ, and retract to the sphere."""
    return direction(directions + rate * tangent(directions, evidence))


class SphericalBlock(UntiedBlock):
    """Each head weighs its own projections of the tokens. Attention, then an MLP, each give one step.

    The stream is kept at radius √width, so that its features have unit variance.
    """

    def __init__(self, width: int, robust: bool = False) -> None:
        super().__init__(width)
        self.log_noises = nn.Parameter(torch.full((2, self.heads, 1, 1), -1.0))
        self.log_freedom = nn.Parameter(torch.zeros(self.heads, 1, 1)) if robust else None
        self.rates = nn.Parameter(torch.full((2,), 0.5))
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))

    def forward(self, stream: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        radius = stream.shape[-1] ** 0.5
        moved = tangent_step(direction(stream), self._attend(queries, keys) / radius, self.rates[0])
        return radius * tangent_step(moved, self.feed_forward(radius * moved) / radius, self.rates[1])

    def _pool(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        key_noise, query_noise = self.log_noises.exp()
        freedom = None if self.log_freedom is None else self.log_freedom.exp()
        return precision_weights(queries, keys, key_noise, query_noise, freedom) @ values
