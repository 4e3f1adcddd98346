"""What patterns that grow from noise share. Their rules for the grid were fitted to their quick presets."""

import math

import numpy as np
from pydantic import PositiveFloat

from fieldgen.datasets.sources.simulated.systems._system import System
from fieldgen.datasets.store.symmetries import SYMMETRIES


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
