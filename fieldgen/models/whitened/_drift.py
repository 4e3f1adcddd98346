"""Correct the drift of a sampling path's first two moments.

In a whitening frame, fields have zero mean and unit variance in every shell at every noise level, so
the exact velocity has E[v] = 0 and, shell by shell, E[z·v] = 0. A trained network obeys this on noised
true fields, but not on its own imperfect samples, which lose variance on the way. The remedy is an
affine term c(θ, k) z + b(θ) in the velocity, measured along a pilot path. Shells do not stop power
from moving between patterns of one scale, so a few directions of z can be held too, by a matrix M(θ).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.diffusion import Denoiser, multistep
from fieldgen.models._buffers import optional_buffer
from fieldgen.models.frames.shells import WhiteningFrame

STEPS = 16
_STEP = math.pi / 2 / STEPS
_SMOOTHINGS = tuple(product((4, 2, 3, 6), (0.1, 0.003, 0.02, 1.0)))
"""Neighbours and ridge. The first pair serves where the tasks are too few to choose by."""
_TASKS_TO_CHOOSE_BY = 5
_CELLS_A_CALL = 2**15


@dataclass(frozen=True)
class Drift:
    """The rates c, (step, episode, 1, channel, shell), and perhaps the offsets b, one latent a step."""

    rates: Tensor
    offsets: Tensor | None = None
    directions: Tensor | None = None
    """Orthonormal latents, (episode, direction, cell)."""
    couplings: Tensor | None = None
    """M, (step, episode, direction, direction)."""

    def correct(self, denoiser: Denoiser, frame: WhiteningFrame) -> Denoiser:
        def corrected(noisy: Tensor, angle: float) -> Tensor:
            step = min(STEPS - 1, round(STEPS - angle / _STEP))
            velocity = denoiser(noisy, angle) + frame.scale_shells(noisy, self.rates[step])
            if self.directions is not None and self.couplings is not None:
                velocity = velocity + _coupled(noisy, self.directions, self.couplings[step])
            return velocity if self.offsets is None else velocity + self.offsets[step]

        return corrected


def _coupled(noisy: Tensor, directions: Tensor, coupling: Tensor) -> Tensor:
    return (noisy.flatten(2).double() @ directions.mT @ coupling @ directions).float().view_as(noisy)


def _fit_coupling(noisy: Tensor, velocity: Tensor, directions: Tensor) -> Tensor:
    """The M that cancels the velocity's regression on the latents, along the directions."""
    places, speeds = (one.flatten(2).double() @ directions.mT for one in (noisy, velocity))
    return -torch.linalg.solve(places.mT @ places, places.mT @ speeds)


def with_unit_power(noise: Tensor, frame: WhiteningFrame) -> Tensor:
    """Scale noise to its expected power in each shell. The drift that is measured on it scatters less."""
    power = frame.shell_power(noise).mean(1, keepdim=True)
    return frame.scale_shells(noise, torch.where(power > 0, power.rsqrt(), 1))


def measure_drift(
    denoiser: Denoiser,
    frame: WhiteningFrame,
    noise: Tensor,
    hold_mean: bool,
    directions: Tensor | None = None,
) -> Drift:
    """Sample from `noise`, holding its power in each shell, and record what that takes."""

    def power(latents: Tensor) -> Tensor:
        return frame.shell_power(latents).mean(1, keepdim=True) + 1e-9

    def held(noisy: Tensor, angle: float) -> Tensor:
        velocity = torch.cat([denoiser(part, angle) for part in noisy.split(batch, 1)], 1)
        if hold_mean:
            offsets.append(-velocity.mean(1, keepdim=True))
            velocity = velocity + offsets[-1]
        if directions is not None:
            couplings.append(_fit_coupling(noisy, velocity, directions))
            velocity = velocity + _coupled(noisy, directions, couplings[-1])
        along = (power(noisy + velocity) - power(noisy - velocity)) / (4 * power(noisy))
        # The second term takes back, at each step, half of what the integrator's own error has changed.
        rates.append(-along + torch.log(power(noisy) / start) / (4 * _STEP))
        return velocity + frame.scale_shells(noisy, rates[-1])

    rates: list[Tensor] = []
    offsets: list[Tensor] = []
    couplings: list[Tensor] = []
    start, batch = power(noise), max(1, _CELLS_A_CALL // noise.shape[-2:].numel())
    multistep(held, lambda: noise, STEPS)
    offset, coupling = (torch.stack(steps) if steps else None for steps in (offsets, couplings))
    return Drift(torch.stack(rates), offset, directions, coupling)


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
