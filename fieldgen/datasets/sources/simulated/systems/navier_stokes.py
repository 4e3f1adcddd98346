"""Decaying and forced two-dimensional turbulence."""

import math
import struct
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator
from scipy import fft

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.simulated.systems._system import Presets, System
from fieldgen.datasets.sources.simulated.systems.flow import ViscousFlow
from fieldgen.solvers import Equation, equations

# The viscosity ranges of Xu et al. (arXiv 2610.13690).
_DECAYING = {
    "train": {
        "viscosity": [0.0015, 0.003625, 0.00575, 0.007875, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06],
        "pool": 512,
        "reference": 0,
    },
    "validation": {"viscosity": [0.0045, 0.014, 0.035]},
    "test": {"viscosity": [0.0025, 0.0068, 0.025, 0.045]},
    "ood_low": {"viscosity": [0.001, 0.00115, 0.0013]},
    "ood_mid": {"viscosity": [0.0125, 0.015, 0.0175]},
    "ood_high": {"viscosity": [0.063, 0.067, 0.07]},
}
_KOLMOGOROV = {
    "train": {
        "viscosity": [0.002, 0.0025, 0.0032, 0.004, 0.005, 0.0063, 0.008, 0.01, 0.0125, 0.016],
        "pool": 512,
        "reference": 0,
    },
    "validation": {"viscosity": [0.0036, 0.009]},
    "test": {"viscosity": [0.0028, 0.0056, 0.011]},
    "ood_low": {"viscosity": [0.001, 0.0015]},
    "ood_high": {"viscosity": [0.018, 0.02]},
}
_FNO = {
    "train": {
        "viscosity": [2e-05, 3e-05, 4.5e-05, 7e-05, 0.00012, 0.00016, 0.00022, 0.0003, 0.0004, 0.0005],
        "pool": 512,
        "reference": 0,
    },
    "validation": {"viscosity": [3.7e-05, 0.00026]},
    "test": {"viscosity": [5.5e-05, 0.0001, 0.00035]},
    "ood_low": {"viscosity": [1e-05, 1.5e-05]},
    "ood_high": {"viscosity": [0.0007, 0.001]},
}


class NavierStokes(ViscousFlow):
    """Decaying or forced turbulence, with one task for each viscosity."""

    flow: Literal["decaying", "kolmogorov", "fno"] = "decaying"

    presets: ClassVar[Presets] = {
        "quick": {"splits": _DECAYING},
        "paper": {"resolution": 128, "splits": _DECAYING},
        # The forcing and drag of jax-cfd.
        "kolmogorov": {
            "flow": "kolmogorov",
            "resolution": 64,
            "drag": 0.1,
            "stationary": True,
            "time": 20,
            "splits": _KOLMOGOROV,
        },
        # Taken while it develops. Spun up, this flow becomes periodic or steady.
        "fno": {"flow": "fno", "resolution": 64, "time": 20, "splits": _FNO},
    }
    plurals: ClassVar[Mapping[str, str]] = {"viscosities": "viscosity"}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Any:
        """The system that `flow` names."""
        system = super().parse(values)
        forced: dict[str, type[System]] = {"kolmogorov": KolmogorovFlow, "fno": FourierOperatorFlow}
        return forced[system.flow].parse(values) if cls is NavierStokes and system.flow in forced else system

    def stream(self, name: str, keys: tuple[str, ...]) -> tuple[int, ...]:
        """The bits of the viscosity, where that alone names the task."""
        if keys == ("viscosity",):
            return struct.unpack("<II", struct.pack("<d", self.viscosity))
        return super().stream(name, keys)


class KolmogorovFlow(NavierStokes):
    """Driven by the force (sin 4y, 0)."""

    forcing: NonNegativeFloat = 1.0


class FourierOperatorFlow(NavierStokes):
    """The flow of Li et al. (arXiv 2010.08895), on the unit square."""

    forcing: NonNegativeFloat = 0.1

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        for name in ("top_speed", "peak_wavenumber"):
            if getattr(self, name) != NavierStokes.model_fields[name].default:
                raise FieldgenError(f"{name} has no effect on the flow fno. Leave it out.")
        return self

    def equation(self) -> Equation:
        return equations.navier_stokes(self.viscosity, self.drag, self._source, length=1.0, cfl=self.cfl)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Mode variance 2 · 7³ (4π² k² + 49)^(−5/2), and no mean."""
        side = 256
        k_squared = fft.fftfreq(side, 1 / side)[:, None] ** 2 + np.arange(side // 2 + 1) ** 2
        amplitudes = math.sqrt(2 * 7**3) * (4 * np.pi**2 * k_squared + 49) ** -1.25 * (k_squared > 0)
        return fft.irfft2(fft.rfft2(rng.standard_normal((side, side))) * amplitudes) * side

    def points(self) -> float:
        return max(0.6 / self.viscosity**0.5, 48)

    def symmetries(self) -> tuple[str, ...]:
        return ()  # The forcing is unchanged only by shifts along a diagonal.

    def _damping(self) -> float:
        return self.viscosity * (2 * np.pi) ** 2

    def _source(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.forcing * (np.sin(2 * np.pi * (x + y)) + np.cos(2 * np.pi * (x + y)))
