"""The flows that a family can simulate: each is a domain, a forcing, a start and a rule for its grid."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import fft

from fieldgen.datasets.store.symmetries import SYMMETRIES
from fieldgen.solvers import random_vorticity

if TYPE_CHECKING:
    from fieldgen.datasets.sources.simulated.specification import Specification


@dataclass(frozen=True)
class Flow:
    """`initial` draws on a grid of its own, so that a finer solver or a finer store shows the same start.

    `points` is the side of a grid that resolves a viscosity, fitted to solvers/results/families.md.
    """

    length: float
    forcing: Callable[[np.ndarray, np.ndarray], np.ndarray] | None
    initial: Callable[[Specification, np.random.SeedSequence], np.ndarray]
    points: Callable[[Specification, float], float]
    symmetries: tuple[str, ...]


def _filtered_noise(specification: Specification, seed: np.random.SeedSequence) -> np.ndarray:
    return random_vorticity(
        64 * math.ceil(specification.peak_wavenumber / 3),
        seed=seed,
        top_speed=specification.top_speed,
        peak_wavenumber=specification.peak_wavenumber,
    )


def _matern_noise(_: Specification, seed: np.random.SeedSequence) -> np.ndarray:
    """The start of Li et al. (arXiv 2010.08895): mode variance 2 · 7³ (4π² k² + 49)^(−5/2), and no mean."""
    side = 256
    k_squared = fft.fftfreq(side, 1 / side)[:, None] ** 2 + np.arange(side // 2 + 1) ** 2
    amplitudes = math.sqrt(2 * 7**3) * (4 * np.pi**2 * k_squared + 49) ** -1.25 * (k_squared > 0)
    noise = np.random.default_rng(seed).standard_normal((side, side))
    return fft.irfft2(fft.rfft2(noise) * amplitudes) * side


def _decaying_points(specification: Specification, viscosity: float) -> float:
    peak = specification.peak_wavenumber
    return max(8 * peak + 1.3 * math.sqrt(specification.top_speed * peak / viscosity), 16 * peak)


FLOWS = {
    "decaying": Flow(2 * np.pi, None, _filtered_noise, _decaying_points, SYMMETRIES),
    # A reflection negates the forcing, and so is a symmetry only together with a particular shift.
    "kolmogorov": Flow(
        2 * np.pi,
        lambda x, y: -4 * np.cos(4 * y),
        _filtered_noise,
        lambda specification, viscosity: max(
            6.2 / viscosity**0.5, _decaying_points(specification, viscosity)
        ),
        ("shift_x",),
    ),
    # This forcing is unchanged only by shifts along a diagonal.
    "fno": Flow(
        1.0,
        lambda x, y: 0.1 * (np.sin(2 * np.pi * (x + y)) + np.cos(2 * np.pi * (x + y))),
        _matern_noise,
        lambda _, viscosity: max(0.6 / viscosity**0.5, 48),
        (),
    ),
}
