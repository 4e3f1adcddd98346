"""What reconstruction needs of a model: the Gaussian of its frame, and its way from noise to latents.

In working units a field is mean + L z, for latents z of about unit variance. Working units are the field's
own, except in a channel like rain, where they are the cube root of its excess over its least value.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.diffusion import Denoiser, Path, integrate
from fieldgen.models import Frame, ScoreOperator
from fieldgen.models.frames import RegionalFrame
from fieldgen.models.frames.regional import find_intermittent
from fieldgen.models.frames.shells import WhiteningFrame
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.models.readout.operator import ReadoutOperator
from fieldgen.models.readout.pilot import STEPS, SamplingPlan

Steer = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""From a step's number, the noisy latents, each one's angle and the model's velocity, to the one to take.
All are (field, latent), and the velocity can be differentiated with respect to the noisy latents."""

_VALUES_AT_ONCE = 2**20


class Prior(ABC):
    """Latents are (field, latent), and fields in working units are (field, cell), from (channel, y, x)."""

    gaussian: FittedFrame | None = None
    """The frame, if a step in time can be fitted to it. Its latents are modes."""

    def __init__(self, frame: Frame, context: Tensor, rooted: Tensor, least: Tensor, free: Tensor) -> None:
        self.shape, self.device = tuple(context.shape[2:]), context.device
        self.size = math.prod(self.shape)
        self.rooted, self.least, self.free = (
            one.expand_as(context[:, :1]).flatten().cpu().numpy() for one in (rooted, least.double(), free)
        )
        self._free = free.expand_as(context[:, :1]).flatten()
        centre = frame.decode(torch.zeros_like(context[:, :1])).flatten().double().cpu().numpy()
        self.mean = self.tensor(np.nan_to_num(self.working(centre)))
        self.is_rooted, self._least = self.tensor(self.rooted), self.tensor(self.least)

    def __getstate__(self) -> dict[str, object]:
        """A record of operations cannot be sent to another process, which makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_traced"}

    def prepare(self) -> object:
        """Do now the work that all of the model's members share."""
        return self._flow

    @cached_property
    def _flow(self) -> tuple[Denoiser, Path]:
        return self._plan()

    @abstractmethod
    def _plan(self) -> tuple[Denoiser, Path]:
        """The model's denoiser, and the path to drive it along."""

    @abstractmethod
    def _shaped(self, latents: Tensor) -> Tensor:
        """Latents with the axes that the denoiser takes."""

    @abstractmethod
    def _colour(self, latents: Tensor) -> Tensor:
        """L z, as (episode, field, channel, y, x)."""

    def integrate(self, noise: Tensor, steer: Steer | None) -> Tensor:
        """Follow the probability flow from noise to clean latents. Unsteered, they are ordinary samples."""
        denoiser, path = self._flow

        def steered(latents: Tensor, time: float) -> Tensor:
            assert steer is not None
            with torch.enable_grad():
                noisy = latents.detach().flatten(2)[0].requires_grad_()
                own = denoiser(self._shaped(noisy), time).reshape(len(noisy), -1)
            angle = path.angle(time).to(self.device).expand_as(latents[:, :1]).flatten()
            return self._shaped(steer(path.times.index(time), noisy, angle, own))

        return integrate(steered if steer else denoiser, lambda: self._shaped(noise), path).flatten(2)[0]

    def working(self, values: np.ndarray, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Values of these cells, in working units."""
        return np.where(self.rooted[cells], np.cbrt(values - self.least[cells]), values)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self.device)

    def physical(self, fields: Tensor) -> Tensor:
        """The inverse of `working`. A negative root is dry."""
        return torch.where(self.is_rooted, self._least + fields.clamp_min(0) ** 3, fields)

    def colour(self, latents: Tensor) -> Tensor:
        """L z. It is zero in cells that are masked or never change."""
        return self._colour(latents).reshape(len(latents), -1).float() * self._free

    def adjoint(self, fields: Tensor) -> Tensor:
        """Lᵀ x."""
        latents, coloured = self._traced(len(fields))
        return torch.autograd.grad(coloured, latents, fields.float().contiguous(), retain_graph=True)[0]

    @cached_property
    def _traced(self) -> Callable[[int], tuple[Tensor, Tensor]]:
        return lru_cache(maxsize=2)(self._trace)

    @torch.enable_grad()
    def _trace(self, fields: int) -> tuple[Tensor, Tensor]:
        """L is linear, so one record of it gives its adjoint at any point."""
        latents = torch.zeros(fields, self.size, device=self.device, requires_grad=True)
        return latents, self.colour(latents)

    def probe(self, draws: int, variance: Tensor, view: Callable[[Tensor], Tensor], size: int) -> Tensor:
        """A `view` of some fixed draws of L z, where the latents have this variance, as (size, draw)."""
        random, most = torch.Generator().manual_seed(0), max(1, _VALUES_AT_ONCE // self.size)
        views = torch.empty(size, draws, device=self.device)
        for start in range(0, draws, most):
            noise = torch.randn(min(most, draws - start), self.size, generator=random).to(self.device)
            views[:, start : start + most] = view(self.colour(noise * variance.sqrt())).T
        return views

    @cached_property
    def anomalies(self) -> Tensor:
        """A few draws of L z, which show how large things are."""
        return self.probe(8, torch.ones((), device=self.device), lambda fields: fields, self.size).T


class _Readout(Prior):
    """Its latents are modes, each with its own angle."""

    def __init__(self, model: ReadoutOperator, context: Tensor, steps: int | None) -> None:
        self._steps, self._reading = steps or STEPS, model.read(context)
        self.gaussian, cells = self._reading.frame, self._reading.frame.cells
        super().__init__(self._reading.frame, context, cells.rooted, cells.least, ~cells.fixed)

    def _shaped(self, latents: Tensor) -> Tensor:
        return latents.reshape(1, len(latents), self.shape[0], -1) * self._reading.frame.live

    def _colour(self, latents: Tensor) -> Tensor:
        frame = self._reading.frame
        return frame.colour(frame.scales.basis.to_cells(self._shaped(latents))) * frame.cells.scale

    def _plan(self) -> tuple[Denoiser, Path]:
        plan = SamplingPlan(self._reading, self._steps, free=False)
        return plan.denoiser, plan.path


class _Whitened(Prior):
    """Its latents are cells, which share one angle."""

    def __init__(self, model: ScoreOperator, context: Tensor, steps: int | None) -> None:
        self._model, self._steps, self._reading = model, steps or STEPS, model.read(context)
        if not isinstance(frame := self._reading.frame, WhiteningFrame):
            raise FieldgenError(
                "This run's model has no Gaussian to weigh observations by, so it cannot reconstruct. Leave "
                "out the run, to use the shipped model, or train the model readout or whitened."
            )
        self._frame = frame
        rooted, least = find_intermittent(context)
        rooted &= isinstance(frame, RegionalFrame) and model.layout.value_range is None
        super().__init__(frame, context, rooted, least, ~context[:, :1].isnan())

    def _shaped(self, latents: Tensor) -> Tensor:
        return latents.reshape(1, -1, *self.shape)

    def _colour(self, latents: Tensor) -> Tensor:
        return self._frame.colour(self._shaped(latents))

    def _plan(self) -> tuple[Denoiser, Path]:
        return self._model.denoiser(self._reading), self._frame.path(self._steps)


@torch.no_grad()
def prior_of(model: ScoreOperator, context: Tensor, steps: int | None) -> Prior:
    """`context` is (1, field, channel, y, x), on the model's device."""
    if isinstance(model, ReadoutOperator):
        return _Readout(model, context, steps)
    return _Whitened(model, context, steps)
