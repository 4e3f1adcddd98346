"""∂u/∂t = Dᵤ ∇²u − u v² + feed (1 − u) and ∂v/∂t = Dᵥ ∇²v + u v² − (feed + kill) v."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.ndimage import gaussian_filter

from fieldgen.datasets.sources.simulated.systems._system import Presets
from fieldgen.datasets.sources.simulated.systems.pattern import Pattern
from fieldgen.solvers import Equation, equations

# Spots, worms and holes at 32×32. Below a feed of about 0.03, many starts die out on so small a domain.
_SPLITS = {
    "train": {
        "feed": [0.034, 0.034, 0.038, 0.038, 0.046, 0.046],
        "kill": [0.058, 0.062, 0.059, 0.063, 0.061, 0.064],
        "reference": 0,
    },
    "validation": {"feed": [0.036], "kill": [0.06]},
    "test": {"feed": [0.04, 0.042], "kill": [0.06, 0.063]},
    "ood_low": {"feed": [0.03], "kill": [0.056]},
    "ood_high": {"feed": [0.058], "kill": [0.063]},
}


class GrayScott(Pattern):
    """The Gray–Scott reaction, as two channels.

    Spots, worms and holes that spread from patches of the activator.
    """

    time: PositiveFloat = 800.0
    length: PositiveFloat = 0.4
    feed: NonNegativeFloat = 0.04
    kill: NonNegativeFloat = 0.06
    diffusivity_u: PositiveFloat = 2e-5
    diffusivity_v: PositiveFloat = 1e-5
    longest_step: PositiveFloat = 4.0

    presets: ClassVar[Presets] = {"quick": {"splits": _SPLITS}}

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
