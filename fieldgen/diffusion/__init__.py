"""Noise schedules, training recipes and samplers.

Every Gaussian diffusion y = α x + σ ε is one process once y is scaled to unit norm:

    z = cos θ · x + sin θ · ε,        θ = atan(σ / α),   from 0 (clean) to π/2 (noise)

A denoiser returns the velocity v = E[cos θ · ε − sin θ · x | z], which is dz/dθ along the
probability flow. So any sampler here drives any model, whatever schedule it was trained with.
"""

from fieldgen.diffusion._recipes import RECIPES, Recipe
from fieldgen.diffusion._samplers import SAMPLERS, Path, euler_maruyama, integrate, multistep
from fieldgen.diffusion.process import Denoiser, Noise, diffuse

__all__ = [
    "RECIPES",
    "SAMPLERS",
    "Denoiser",
    "Noise",
    "Path",
    "Recipe",
    "diffuse",
    "euler_maruyama",
    "integrate",
    "multistep",
]
