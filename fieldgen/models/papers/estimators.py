"""Models that need no training.

The kernel (Nadaraya–Watson) estimator is the exact score of the context itself. With y = α x + σ ε:

    score = (α G − y) / σ²,        G = Σ w_i x_i,        w = softmax_i(−|y − α x_i|² / 2σ²)
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from fieldgen.core.settings import Settings
from fieldgen.models._base import Reading, ScoreOperator
from fieldgen.models.frames import whitening_frame
from fieldgen.models.frames.standard import StandardFrame


def kernel_mean(noisy: Tensor, context: Tensor, alpha: Tensor, variance: Tensor) -> Tensor:
    """G for rows of `noisy`, from its definition. `alpha` and `variance`, σ², are columns."""
    distances = torch.cdist(noisy / alpha, context) * alpha
    return torch.softmax(-distances.square() / (2 * variance), -1) @ context


def transformer_mean(noisy: Tensor, context: Tensor, alpha: Tensor, variance: Tensor) -> Tensor:
    """G from a transformer whose weights are all 0, 1 or −½ (after Xu et al., arXiv 2610.13690).

    A token is a field and one spare feature: (x_i, 0) for the context, and α (y, α) / σ² for the query.
    A feed-forward layer with a square activation writes −|x_i|² / 2 into the spare feature. In one head of
    softmax attention, with W_Q = W_K = I, the logits are then the kernel's up to a constant; W_V drops
    the spare feature.
    """
    size = context.shape[-1]
    tokens = functional.pad(context, (0, 1))
    query = torch.cat([noisy, alpha], -1) * alpha / variance
    field, spare = (
        functional.pad(context.new_ones(size), (0, 1)),
        functional.pad(context.new_ones(1), (size, 0)),
    )
    tokens = tokens + (tokens.square() @ field)[..., None] * (-spare / 2)
    return functional.scaled_dot_product_attention(query, tokens, tokens * field, scale=1.0)[..., :size]


class KernelSettings(Settings):
    """With no bandwidth, samples are copies of the context."""

    bandwidth: NonNegativeFloat = 0.0
    """Noise that is left in each sample, the theory's σ_min, as a share of the context's deviation."""


class KernelOperator(ScoreOperator):
    """The kernel estimator."""

    settings_type = KernelSettings
    settings: KernelSettings
    _mean = staticmethod(kernel_mean)

    def read(self, context: Tensor) -> Reading:
        frame = StandardFrame(context, self.layout)
        return Reading(frame, tokens=[frame.encode(context).flatten(2).double()])

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        rows, angle = noisy.flatten(2).double(), angle.double()[..., None]
        cos, sin, width = angle.cos(), angle.sin(), self.settings.bandwidth
        variance = (sin.square() + (cos * width).square()).clamp_min(1e-24)
        mean = self._mean(rows, reading.tokens[0], cos, variance)
        score = (cos * mean - rows) / variance
        noise, clean = -sin * score, mean - cos * width**2 * score
        return (cos * noise - sin * clean).reshape(noisy.shape).to(noisy.dtype)


class KernelTransformerOperator(KernelOperator):
    """The same estimator, computed by attention."""

    _mean = staticmethod(transformer_mean)


class GaussianOperator(ScoreOperator):
    """The Gaussian fitted to the context. In its whitening frame it is the standard normal, at rest."""

    def read(self, context: Tensor) -> Reading:
        return Reading(whitening_frame(self.layout)(context, self.layout))

    def velocity(self, noisy: Tensor, angle: Tensor, reading: Reading) -> Tensor:
        return torch.zeros_like(noisy)
