"""Shells of wavenumber on a grid of Fourier or cosine modes."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from fieldgen.diffusion import Path
from fieldgen.diffusion.drift import Groups
from fieldgen.models._base import Frame

SUMMARY_POINTS = 8


@dataclass(frozen=True)
class Shells:
    """Modes, grouped by wavenumber to the nearest whole number."""

    count: int
    along_y: Tensor
    along_x: Tensor
    weight: Tensor
    """How many modes each entry stands for: a real transform leaves out the conjugates."""
    wavenumber: Tensor
    index: Tensor
    members: Tensor
    """The flat indices of each shell's modes, (shell, member), padded with some that have no weight."""
    member_weights: Tensor

    def mean(self, values: Tensor, live: Tensor) -> Tensor:
        """The mean of `values` (..., y, x) over the live modes of each shell, or zero where it has none."""
        return self._sum(values * live) / self._sum(live.to(values.dtype)).clamp_min(1)

    def _sum(self, values: Tensor) -> Tensor:
        """Unlike `index_add`, this adds in a fixed order on a GPU too."""
        members = values.flatten(-2).gather(-1, self.members.flatten().expand(*values.shape[:-2], -1))
        return (members.unflatten(-1, self.members.shape) * self.member_weights).sum(-1)

    def spread(self, power: Tensor, live: Tensor) -> Tensor:
        """A power for each live mode that follows the spectrum's slope, and has shell means `power`."""
        slope = torch.gradient(power.clamp_min(1e-300).log(), dim=-1)[0]
        # The mean, in shell 0, and an empty shell say nothing of the slope beside them.
        slope = torch.where(slope.abs() < 10, slope, 0).clamp(-3, 3)
        slope[..., :2] = 0
        return self.match(torch.exp(slope[..., self.index] * (self.wavenumber - self.index)), power, live)

    def match(self, shape: Tensor, power: Tensor, live: Tensor) -> Tensor:
        """Scale `shape`, shell by shell, to have the shell means `power`."""
        return shape * live * (power / self.mean(shape, live).clamp_min(1e-300))[..., self.index]


def _shells(along_y: Tensor, along_x: Tensor, weight: Tensor, device: torch.device) -> Shells:
    wavenumber = torch.hypot(along_y[:, None], along_x)
    index = (wavenumber + 0.5).long()
    sizes = index.flatten().bincount()
    members = pad_sequence(list(index.flatten().argsort(stable=True).split(sizes.tolist())), True)
    member_weights = weight[members % len(weight)] * (torch.arange(members.shape[1]) < sizes[:, None])
    parts = along_y[:, None], along_x, weight, wavenumber, index, members, member_weights
    return Shells(len(sizes), *(part.to(device) for part in parts))


@lru_cache(maxsize=16)
def fourier_shells(height: int, width: int, device: torch.device) -> Shells:
    """Shells of a real Fourier transform, as wide as the coarser fundamental."""
    side = min(height, width)
    along_y = torch.fft.fftfreq(height, 1 / side, dtype=torch.float64)
    along_x = torch.fft.rfftfreq(width, 1 / side, dtype=torch.float64)
    doubled = 2 * torch.arange(len(along_x)) % width != 0
    return _shells(along_y, along_x, 1 + doubled.float(), device)


@lru_cache(maxsize=16)
def cosine_shells(height: int, width: int, device: torch.device) -> Shells:
    """Shells of a cosine transform."""
    side = min(height, width)
    along_y, along_x = (torch.arange(n, dtype=torch.float64) * side / n for n in (height, width))
    return _shells(along_y, along_x, torch.ones(width), device)


def summarise(power: Tensor) -> Tensor:
    """The shape of spectra (episode, channel, shell), free of their units and of the grid's size."""
    share = power[..., 1:] / power[..., 1:].mean(-1, keepdim=True).clamp_min(1e-300)
    points = functional.adaptive_avg_pool1d(share.clamp_min(1e-12).log().float(), SUMMARY_POINTS)
    return torch.asinh(points / 2).flatten(1)


class WhiteningFrame(Frame):
    """A frame in which the Gaussian fitted to the context is the standard normal."""

    shape: torch.Size
    shells: Shells
    live: Tensor
    """The modes in which the context has any power."""
    path = Path.even

    @property
    def groups(self) -> Groups:
        """The shells, for a correction of the drift."""
        return Groups(self.shell_power, self.scale_shells)

    @abstractmethod
    def colour(self, latents: Tensor) -> Tensor:
        """The linear part of `decode`: the anomalies that latents stand for."""

    @abstractmethod
    def shell_power(self, latents: Tensor) -> Tensor:
        """Each field's power by shell, relative to the Gaussian's: (episode, field, channel, shell)."""

    @abstractmethod
    def scale_shells(self, latents: Tensor, gains: Tensor) -> Tensor:
        """Multiply the shells of the fields that the latents stand for."""
