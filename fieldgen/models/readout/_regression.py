"""Ridge regression of the velocity on feature maps, in each band of scales.

The context's fields are known, so when noise is added to them their true velocities are known too. The
regression is fitted there and applied to new fields. This is linear attention over the context's cells.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOST_NEIGHBOURS = 3
_DRAWS_WORTH = 2.0
"""However often a field is noised, it is taken to tell no more than this many independent fields."""


def with_neighbours(features: Tensor, shared: Tensor) -> Tensor:
    """Append to each channel's features the `shared` features of the next few channels."""
    others = [shared.roll(-step, 2) for step in range(1, min(shared.shape[2], MOST_NEIGHBOURS + 1))]
    return torch.cat([features, *others], 3) if others else features


def predict(features: Sequence[Tensor], weights: Tensor) -> Tensor:
    """Each band's features are (episode, field, channel, feature, mode). Weights end in (band, feature)."""
    bands = [
        (one[..., None, :] @ band)[..., 0, :] for band, one in zip(features, weights.unbind(3), strict=True)
    ]
    return torch.cat(bands[::-1], -1)


def regress(
    features: Sequence[Tensor], targets: Sequence[Tensor], guess: Tensor, precision: Tensor, draws: int
) -> tuple[Tensor, Tensor]:
    """The weights for new fields, and for each given field those that are fitted to the others.

    The fields are `draws` runs through the same clean ones. The prior on the weights has mean `guess`.
    """
    joined = [
        torch.cat([band, target[..., None, :]], 3) for band, target in zip(features, targets, strict=True)
    ]
    products = torch.stack([_Gram.apply(band) for band in joined], 3)
    own = products.unflatten(1, (draws, -1)).sum(1) * min(1, _DRAWS_WORTH / draws)
    total = own.sum(1, keepdim=True)
    sums = torch.cat([total, total - own], 1)
    gram, cross = sums[..., :-1, :-1], sums[..., :-1, -1]
    ridge = precision + 1e-4 * gram.diagonal(0, -2, -1).detach()
    weights = torch.linalg.solve_ex(gram + torch.diag_embed(ridge), cross + ridge * guess).result
    # With one field none can be held out. That happens only on grids so large that it cannot overfit.
    held_out = weights[:, 1:] if own.shape[1] > 1 else weights[:, :1]
    return weights[:, :1], held_out.repeat(1, draws, 1, 1, 1)


class _Gram(torch.autograd.Function):
    """X Xᵀ, whose gradient takes one product and not two."""

    @staticmethod
    def forward(state, values: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        state.save_for_backward(values)
        return values @ values.mT

    @staticmethod
    def backward(state, gradient: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        return (gradient + gradient.mT) @ state.saved_tensors[0]
