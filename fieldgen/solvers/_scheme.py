"""The time scheme that both back ends follow.

Each mode obeys dŝ/dt = L ŝ + N(ŝ), where N is the nonlinear term plus the forcing. ETDRK4 (Cox and
Matthews, J. Comput. Phys. 176, 2002) integrates L exactly. With h the step and z = L h:

    a = E ŝ + Q N(ŝ),    b = E ŝ + Q N(a),    c = E a + Q (2 N(b) − N(ŝ)),    E = exp(z/2),  Q = h φ₁(z/2) / 2
    ŝ ← E² ŝ + h (φ₁ − 3 φ₂ + 4 φ₃) N(ŝ) + h (2 φ₂ − 4 φ₃) (N(a) + N(b)) + h (4 φ₃ − φ₂) N(c)

A forcing that varies is taken at the start of the step for ŝ, half way for a and b, and at the end for c.
Every field chooses its own step, once a leg of `LEG` steps, so its result does not depend on its batch.
The functions here use arithmetic alone: they run on tensors, and compile for vectors.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from scipy import fft

from fieldgen.core.arrays import Array, is_tensor, on_host
from fieldgen.solvers._grid import Grid
from fieldgen.solvers._pointwise import Program

LEG = 8
# A flow that needs more steps than this has blown up, or would never finish.
MOST_STEPS = 1e9
# Keeps round-off from adding a step when the step divides the time.
SLACK = 1 - 1e-9
# The φ functions come from their series where |z| is smaller, and are then doubled back up to z.
_SERIES_BELOW = 0.1
_SERIES = tuple(1 / math.factorial(power + 3) for power in reversed(range(9)))

Phi = tuple[Any, Any, Any, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """An equation on a grid, with the rule for its step: `dt` if given, or else `cfl` and `longest_step`."""

    grid: Grid
    linear: np.ndarray  # L: (channel, ky, kx), and real where it can be.
    to_fields: np.ndarray  # (field, channel, ky, kx), dealiased.
    program: Program
    constants: np.ndarray
    to_terms: np.ndarray  # (channel, result, ky, kx), dealiased.
    forcing: np.ndarray  # (time, channel, y, x): one time if steady, and else every half step of the run.
    advects: bool
    cfl: float
    longest_step: float
    dt: float | None
    tensors: dict[str, Any]  # Those of the arrays that were made from tensors, with their gradients.
    _latest: dict[Any, tuple[Any, Any]] = field(default_factory=dict, init=False, repr=False)

    def keep(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(self, *arguments)`, computed again only when the arguments change."""
        latest = self._latest.get(function)
        if latest is None or latest[0] != arguments:
            latest = self._latest[function] = arguments, function(self, *arguments)
        return latest[1]

    def with_gradient(self, name: str) -> Array:
        """One of the arrays, as a tensor if it was made from one."""
        return self.tensors.get(name, getattr(self, name))

    def with_forcing(self, forcing: Array) -> Self:
        """The same problem under a forcing that varies."""
        tensors = self.tensors | ({"forcing": forcing} if is_tensor(forcing) else {})
        return replace(self, forcing=on_host(forcing), tensors=tensors)

    @property
    def forced_steps(self) -> int:
        """The number of steps that a varying forcing spans, or 0 if it is steady."""
        return len(self.forcing) // 2

    @property
    def equal_step(self) -> float | None:
        """The bound on the step, if it does not depend on the fields."""
        return self.dt or (None if self.advects else self.longest_step)

    @cached_property
    def stiffness(self) -> float:
        """The largest |L|."""
        return float(abs(self.linear).max())

    @cached_property
    def forcing_hat(self) -> np.ndarray:
        """The spectrum of the forcing."""
        return fft.rfft2(self.forcing)

    @cached_property
    def acceleration(self) -> float:
        """How fast the forcing alone can raise the advection rate."""
        if not (self.advects and self.forcing.any()):
            return 0.0
        u, v = fft.irfft2((self.to_fields[:2] * self.forcing_hat[0]).sum(axis=1), self.grid.shape)
        last_ky, last_kx = self.grid.last_wavenumbers
        return float((abs(u) * last_kx + abs(v) * last_ky).max())


def step_frequency(rate: Any, acceleration: float, cfl: float) -> Any:
    """1/h such that h (rate + LEG h acceleration) = cfl, for the advection rate max(|u| kx + |v| ky)."""
    return (rate + (rate * rate + 4 * LEG * acceleration * cfl) ** 0.5) / (2 * cfl)


def halvings(largest: float) -> int:
    """How often to halve z, at least once, before the series holds for every |z| up to `largest`."""
    return max(1, math.frexp(largest / _SERIES_BELOW)[1])


def phi_by_series(z: Any) -> Phi:
    """exp(z) − 1, φ₁, φ₂ and φ₃ near zero."""
    third = z * _SERIES[0] + _SERIES[1]
    for coefficient in _SERIES[2:]:
        third = third * z + coefficient
    second = z * third + 0.5
    first = z * second + 1
    return z * first, first, second, third


def phi_doubled(phi: Phi) -> Phi:
    """The same four at 2z. Nothing cancels or is divided, so this holds for any complex z."""
    rise, first, second, third = phi
    mean = rise * 0.5 + 1
    return (
        rise * mean * 2,
        first * mean,
        first * first * 0.25 + second * 0.5,
        third * mean * 0.25 + second * 0.125 + first * 0.0625,
    )


def weights_for(linear: Any, step: Any, largest: float) -> tuple[Any, Any, Any, Any, Any]:
    """The `step_weights` of arrays or tensors, where no |z| exceeds `largest`."""
    count = halvings(largest)
    phi = phi_by_series(linear * (step * 0.5**count))
    for _ in range(count - 1):
        phi = phi_doubled(phi)
    return step_weights(step, phi)


def step_weights(step: Any, at_half: Phi) -> tuple[Any, Any, Any, Any, Any]:
    """E, Q and the three weights of the last line, from the functions at z/2."""
    _, first, second, third = phi_doubled(at_half)
    return (
        at_half[0] + 1,
        at_half[1] * step * 0.5,
        (first - second * 3 + third * 4) * step,
        (second * 2 - third * 4) * step,
        (third * 4 - second) * step,
    )
