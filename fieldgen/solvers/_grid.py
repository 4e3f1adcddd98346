"""A periodic grid and its wavenumbers, in the layout of `rfft2`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Wavenumbers:
    """What Fourier multipliers are made from. `x` and `y` are arrays that broadcast together."""

    x: np.ndarray
    y: np.ndarray

    @cached_property
    def squared(self) -> np.ndarray:
        """kx² + ky², the multiplier of −∇²."""
        return self.x**2 + self.y**2

    @cached_property
    def norm(self) -> np.ndarray:
        """|k|."""
        return np.sqrt(self.squared)

    @cached_property
    def inverse_squared(self) -> np.ndarray:
        """1 / k², and 0 at k = 0."""
        return 1 / np.where(self.squared == 0, np.inf, self.squared)


@dataclass(frozen=True)
class Grid:
    """`shape` points over a domain with sides `lengths`, both in the order (y, x)."""

    shape: tuple[int, int]
    lengths: tuple[float, float] = (2 * np.pi, 2 * np.pi)

    @cached_property
    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """y as a column and x as a row."""
        y, x = (np.arange(n) * length / n for n, length in zip(self.shape, self.lengths, strict=True))
        return y[:, None], x[None, :]

    @cached_property
    def modes(self) -> tuple[np.ndarray, np.ndarray]:
        """Whole waves across the domain: along y as a column, and along x as a row."""
        rows, columns = self.shape
        return np.fft.ifftshift(np.arange(rows) - rows // 2)[:, None], np.arange(columns // 2 + 1)[None, :]

    @cached_property
    def wavenumbers(self) -> tuple[np.ndarray, np.ndarray]:
        """ky as a column and kx as a row."""
        return self.modes[0] * (2 * np.pi / self.lengths[0]), self.modes[1] * (2 * np.pi / self.lengths[1])

    @cached_property
    def k(self) -> Wavenumbers:
        """The wavenumbers, as equations take them."""
        return Wavenumbers(x=self.wavenumbers[1], y=self.wavenumbers[0])

    @cached_property
    def nyquist(self) -> np.ndarray:
        """Which modes change sign from each cell to the next, along y or x."""
        return (2 * abs(self.modes[0]) == self.shape[0]) | (2 * self.modes[1] == self.shape[1])

    @property
    def last_modes(self) -> tuple[int, int]:
        """The highest modes along y and x whose products cannot alias onto one another: the 2/3 rule."""
        return (self.shape[0] - 1) // 3, (self.shape[1] - 1) // 3

    @property
    def last_wavenumbers(self) -> tuple[float, float]:
        """The wavenumbers of `last_modes`."""
        last_y, last_x = self.last_modes
        return 2 * np.pi * last_y / self.lengths[0], 2 * np.pi * last_x / self.lengths[1]

    @cached_property
    def retained(self) -> np.ndarray:
        """Which modes take part in the nonlinear term."""
        return (abs(self.modes[0]) <= self.last_modes[0]) & (self.modes[1] <= self.last_modes[1])

    @cached_property
    def to_velocity(self) -> np.ndarray:
        """The two multipliers that take ω̂ to û and v̂. A Nyquist wave has no derivative on the grid."""
        ky, kx = (
            np.where(2 * abs(modes) == n, 0, k)
            for n, modes, k in zip(self.shape, self.modes, self.wavenumbers, strict=True)
        )
        return np.stack([1j * ky * self.k.inverse_squared, -1j * kx * self.k.inverse_squared])

    def velocity(self, vorticity_hat: np.ndarray) -> np.ndarray:
        """u and v, along a new axis before y."""
        return np.fft.irfft2(self.to_velocity * vorticity_hat[..., None, :, :], self.shape)
