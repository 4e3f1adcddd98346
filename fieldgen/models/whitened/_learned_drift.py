"""Predict a new context's drift from those that were measured on the training tasks."""

import math
from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.diffusion.drift import Drift
from fieldgen.models._buffers import optional_buffer
from fieldgen.models.frames.shells import WhiteningFrame

_SMOOTHINGS = tuple(product((4, 2, 3, 6), (0.1, 0.003, 0.02, 1.0)))
"""Neighbours and ridge. The first pair serves where the tasks are too few to choose by."""
_TASKS_TO_CHOOSE_BY = 5


def _resample(values: Tensor, size: int) -> Tensor:
    """Linear interpolation along the last axis."""
    rows = values.reshape(1, -1, values.shape[-1])
    return functional.interpolate(rows, size, mode="linear", align_corners=True).reshape(
        *values.shape[:-1], size
    )


def _local_linear(known: Tensor, wanted: Tensor, neighbours: float, ridge: float) -> Tensor:
    """Weights (wanted, known) of a ridge regression that favours each wanted point's nearest neighbours."""
    squares = (known - wanted[:, None]).square().sum(-1)
    bandwidth = squares.sort().values[:, : int(neighbours)][:, -1:] + 1e-6
    nearness = torch.softmax(-squares / bandwidth, -1)
    centre = nearness @ known
    spread = known - centre[:, None]
    moments = spread.mT @ (nearness[..., None] * spread)
    penalty = ridge * moments.diagonal(0, 1, 2).sum(-1) + 1e-3
    moments = moments + penalty[:, None, None] * torch.eye(known.shape[1], device=known.device)
    return nearness * (1 + (spread @ torch.linalg.solve(moments, (wanted - centre)[..., None]))[..., 0])


def _best_smoothing(known: Tensor, values: Tensor) -> tuple[int, float]:
    """The one that best predicts the `values` (task, ...) of a task that is left out."""

    def error(smoothing: tuple[int, float]) -> float:
        total = 0.0
        for left in torch.eye(len(known), dtype=torch.bool, device=known.device):
            guess = _local_linear(known[~left], known[left], *smoothing) @ values[~left].flatten(1)
            total += float((guess - values[left].flatten(1)).square().sum())
        return total

    return min(_SMOOTHINGS, key=error) if len(known) >= _TASKS_TO_CHOOSE_BY else _SMOOTHINGS[0]


class LearnedDrift(nn.Module):
    """Rates that were measured on the training tasks, regressed locally on the shape of their spectra."""

    summaries: Tensor
    rates: Tensor
    smoothing: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("summaries", torch.empty(0))
        self.register_buffer("rates", torch.empty(0))
        optional_buffer(self, "smoothing", torch.tensor(_SMOOTHINGS[0], dtype=torch.float64))

    def fit(self, frames: Sequence[WhiteningFrame], drifts: Sequence[Drift]) -> None:
        """A brief calibration is noisy and needs much smoothing, which would blur a long one."""
        self.summaries = torch.cat([frame.summary for frame in frames])
        self.rates = torch.cat([_resample(drift.rates, frames[0].shells.count) for drift in drifts], 1)
        # The shells in the grid's corners hold few modes and little power, so they get no say.
        totals = self.rates.sum(0)[..., 1 : int(self.rates.shape[-1] / math.sqrt(2))]
        best = _best_smoothing(self.summaries.double(), totals.double())
        self.smoothing = self.smoothing.new_tensor(best)

    def forward(self, frame: WhiteningFrame) -> Drift:
        """The drift to expect for new contexts. It is extrapolated only a little past the training tasks."""
        known = self.summaries.double()
        least, greatest = known.aminmax(dim=0)
        reach = (greatest - least) / 4
        wanted = frame.summary.double().clamp(least - reach, greatest + reach)
        weights = _local_linear(known, wanted, *self.smoothing.tolist())
        rates = torch.einsum("et,st...->se...", weights, self.rates.double())
        return Drift(_resample(rates.float(), frame.shells.count))
