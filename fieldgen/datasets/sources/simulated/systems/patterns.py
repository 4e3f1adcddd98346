"""Patterns that grow from noise. Their rules for the grid are fitted to solvers/results/presets.md."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.ndimage import gaussian_filter

from fieldgen.datasets.sources.simulated.systems._system import System
from fieldgen.datasets.store.symmetries import SYMMETRIES
from fieldgen.solvers import Equation, equations


class Pattern(System):
    """A system with no preferred place or direction, on a square of side `length`."""

    length: PositiveFloat

    def symmetries(self) -> tuple[str, ...]:
        return SYMMETRIES

    def _noise(self, rng: np.random.Generator, spacing: float) -> np.ndarray:
        """White noise with mean 0 and variance 1, at points about `spacing` apart."""
        side = max(8, math.ceil(self.length / spacing))
        noise = rng.standard_normal((side, side))
        return noise - noise.mean()


class KuramotoSivashinsky(Pattern):
    """A wrinkled front, whose cells grow more orderly as `damping` nears 1/4."""

    time: PositiveFloat = 60.0
    length: PositiveFloat = 40.0
    damping: NonNegativeFloat = 0.0
    cfl: PositiveFloat = 2.0
    longest_step: PositiveFloat = 0.25

    def equation(self) -> Equation:
        return equations.kuramoto_sivashinsky(
            self.damping, length=self.length, longest_step=self.longest_step, cfl=self.cfl
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self._noise(rng, 3)

    def points(self) -> float:
        return 1.2 * self.length


class SwiftHohenberg(Pattern):
    """Stripes of wavelength 2π, which give way to spots as `quadratic` rises."""

    time: PositiveFloat = 50.0
    length: PositiveFloat = 32.0
    growth: float = 0.3
    quadratic: float = 0.0
    longest_step: PositiveFloat | None = None

    def equation(self) -> Equation:
        return equations.swift_hohenberg(
            self.growth, self.quadratic, length=self.length, longest_step=self.longest_step
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return 0.2 * self._noise(rng, 2)

    def points(self) -> float:
        return 1.5 * self.length


class CahnHilliard(Pattern):
    """A labyrinth of two phases where `mean` is near 0, and droplets of the rarer one elsewhere."""

    time: PositiveFloat = 60.0
    length: PositiveFloat = 40.0
    mean: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    width: PositiveFloat = 1.0
    mobility: PositiveFloat = 1.0
    longest_step: PositiveFloat | None = None

    def equation(self) -> Equation:
        return equations.cahn_hilliard(
            self.mobility, self.width, length=self.length, longest_step=self.longest_step
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + 0.2 * self._noise(rng, 3 * self.width)

    def points(self) -> float:
        return 1.2 * self.length / self.width


class GrayScott(Pattern):
    """Spots, worms and holes that spread from patches of the activator."""

    time: PositiveFloat = 800.0
    length: PositiveFloat = 0.4
    feed: NonNegativeFloat = 0.04
    kill: NonNegativeFloat = 0.06
    diffusivity_u: PositiveFloat = 2e-5
    diffusivity_v: PositiveFloat = 1e-5
    longest_step: PositiveFloat = 4.0

    def equation(self) -> Equation:
        return equations.gray_scott(
            self.feed,
            self.kill,
            diffusivity_u=self.diffusivity_u,
            diffusivity_v=self.diffusivity_v,
            length=self.length,
            longest_step=self.longest_step,
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        relief = gaussian_filter(self._noise(rng, 2 * self.diffusivity_v**0.5), 4, mode="wrap")
        patches = (1 + np.tanh(3 * relief / relief.std() - 1)) / 2
        return np.stack([1 - patches / 2, patches / 4])

    def points(self) -> float:
        return 0.37 * self.length / min(self.diffusivity_u, self.diffusivity_v) ** 0.5
