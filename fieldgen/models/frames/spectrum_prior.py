"""Estimate a task's spectrum better than its context alone can, by what training tasks look like.

A field's log spectrum scatters about its task's mean M with covariance W, and M varies from task
to task as N(μ, B). The mean log spectrum G of n context fields then gives

    M̂ = μ + B (B + W/n)⁻¹ (G − μ).

W, and the gap between the mean of logs and the log of the mean, come from the nearest training tasks.
Four hypotheses are averaged by their evidence: the task is like the training tasks; it is, but for a
constant factor; it is unrelated, and the context's own spectrum stands; or the training tasks sweep one
parameter, and M lies on the curve through them, so that the context has only one number to settle.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fieldgen.models._buffers import optional_buffer
from fieldgen.models.frames._sweep import sweep_weights

_LEAST_TASKS = 3
_WORTH_IN_FIELDS = 256
"""The context's own spectrum gets half the weight at this many fields."""
_EXTRA_VARIANCE = torch.tensor([[0.0, 1e-3], [100.0, 1e-3], [100.0, 1.0]], dtype=torch.float64)
"""What each of the first three hypotheses adds to B: in the overall level, and in each shell alone."""
_OFF_THE_CURVE = 3e-4
"""The variance of each shell of M about the curve."""


def _log(power: Tensor) -> Tensor:
    """Logs, with shells that hold only round-off raised to a common floor."""
    return torch.maximum(power, 1e-14 * power.amax(-1, keepdim=True)).clamp_min(1e-300).log()


class SpectrumPrior(nn.Module):
    """Spectra have axes (..., field, channel, shell). Channels are treated apart."""

    means: Tensor
    gaps: Tensor
    scatter: Tensor
    sweep: Tensor
    _extra_variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("means", "gaps", "scatter"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))
        optional_buffer(self, "sweep", torch.empty(0, dtype=torch.float64))
        self.register_buffer("_extra_variance", _EXTRA_VARIANCE, persistent=False)

    def fit(self, tasks: Sequence[Tensor]) -> None:
        """Learn from the spectra of each training task's fields."""
        if len(tasks) < _LEAST_TASKS:
            return
        logs = [_log(spectra) for spectra in tasks]
        self.means = torch.stack([values.mean(0) for values in logs], 1)
        self.gaps = torch.stack([_log(spectra.mean(0)) for spectra in tasks], 1) - self.means
        self.scatter = torch.stack([_covariance(values.transpose(0, 1)) for values in logs], 1)
        self.sweep = torch.stack([sweep_weights(means) for means in self.means])

    def forward(self, spectra: Tensor) -> Tensor:
        """The factor, (episode, channel, shell), by which to correct each context's mean spectrum."""
        own = _log(spectra.mean(1))
        if not self.means.numel():
            return torch.ones_like(own)
        count, observed = spectra.shape[1], _log(spectra).mean(1)
        identity = torch.eye(own.shape[-1], dtype=own.dtype, device=own.device)
        within = torch.einsum("ect,ctij->ecij", self._nearness(observed), self.scatter)
        noise = (within + 1e-3 * identity) / count

        level, alone = self._extra_variance.T[..., None, None, None, None]
        between = _covariance(self.means) + level + alone * identity
        solved, evidence = _weigh((observed - self.means.mean(1))[..., None], between + noise)
        means = self.means.mean(1) + (between @ solved)[:2, ..., 0]
        estimates = [*(means + torch.einsum("hect,cti->heci", self._nearness(means), self.gaps)), own]
        evidences = list(evidence[..., 0])

        if self.sweep.numel():
            offsets = observed[..., None] - (self.sweep @ self.means).mT
            _, by_place = _weigh(offsets, noise + _OFF_THE_CURVE * identity)
            curve = self.sweep @ (self.means + self.gaps)
            estimates.append(torch.einsum("ecp,cpi->eci", by_place.softmax(-1), curve))
            evidences.append(by_place.logsumexp(-1) - math.log(by_place.shape[-1]))

        correction = (torch.stack(evidences).softmax(0)[..., None] * (torch.stack(estimates) - own)).sum(0)
        return torch.exp(correction * _WORTH_IN_FIELDS / (_WORTH_IN_FIELDS + count))

    def _nearness(self, log_spectrum: Tensor) -> Tensor:
        """Weights over training tasks, by inverse squared distance in the shape of the spectrum."""
        weights = 1 / ((log_spectrum[..., None, :] - self.means).var(-1, correction=0) + 1e-3)
        return weights / weights.sum(-1, keepdim=True)


def _weigh(offsets: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """C⁻¹ x, and the log density of N(0, C) at x but for a constant, for each column x of `offsets`."""
    factor = torch.linalg.cholesky_ex(covariance).L
    # `cholesky_solve` may wait for a GPU, to look for errors.
    half = torch.linalg.solve_triangular(factor, offsets, upper=False)
    solved = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solved, -(offsets * solved).sum(-2) / 2 - factor.diagonal(0, -2, -1).log().sum(-1, keepdim=True)


def _covariance(values: Tensor) -> Tensor:
    """Of (channel, draw, shell), over the draws."""
    anomalies = values - values.mean(1, keepdim=True)
    return anomalies.mT @ anomalies / (values.shape[1] - 1)
