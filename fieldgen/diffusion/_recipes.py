"""Recipes: which noise levels a network trains on, what it is shown, and what it predicts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from fieldgen.diffusion.process import SubVP, per_field

Network = Callable[[Tensor, Tensor], Tensor]
"""Maps fields and a time from 0 to 1, one a field, to a prediction."""


class Recipe(ABC):
    """A way to train a network as a denoiser."""

    sampler: str
    """The sampler that is used unless another is asked for."""

    @abstractmethod
    def angle(self, quantile: Tensor) -> Tensor:
        """The training angle at a quantile of their distribution."""

    @abstractmethod
    def velocity(self, network: Network, noisy: Tensor, angle: Tensor) -> Tensor:
        """Call the network, and express its prediction as a velocity."""

    @abstractmethod
    def error_scale(self, angle: Tensor) -> Tensor:
        """The factor that turns an error in velocity into the error whose square is the loss."""


class VelocityRecipe(Recipe):
    """Predict the velocity. A network that returns zero then samples the standard normal exactly."""

    sampler = "multistep"

    def angle(self, quantile: Tensor) -> Tensor:
        """Tilted towards high noise, where the large structures of a field are decided."""
        return quantile**0.7 * (math.pi / 2)

    def velocity(self, network: Network, noisy: Tensor, angle: Tensor) -> Tensor:
        return network(noisy, angle / (math.pi / 2))

    def error_scale(self, angle: Tensor) -> Tensor:
        return torch.ones_like(angle)


class PaperRecipe(Recipe):
    """Xu et al.: sub-VP diffusion, time uniform on [1e-4, 1], and prediction of the noise."""

    sampler = "euler-maruyama"

    def angle(self, quantile: Tensor) -> Tensor:
        return SubVP.angle(SubVP.FIRST_TIME + (1 - SubVP.FIRST_TIME) * quantile)

    def velocity(self, network: Network, noisy: Tensor, angle: Tensor) -> Tensor:
        time = SubVP.time(angle)
        noise = network(noisy * per_field(torch.hypot(*SubVP.alpha_sigma(time))), time)
        return (noise - per_field(angle.sin()) * noisy) / per_field(angle.cos())

    def error_scale(self, angle: Tensor) -> Tensor:
        return angle.cos()


RECIPES: dict[str, Recipe] = {"velocity": VelocityRecipe(), "paper": PaperRecipe()}
