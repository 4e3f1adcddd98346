"""The periodic square on which a kind draws its fields, and what it hands back. Lengths are in cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

from fieldgen.solvers import Equation


@dataclass(frozen=True)
class Scene:
    """Independent periodic fields of one distribution, at one or more stopping times.

    `states` has axes (time, field, component, y, x). `shifts` names the shifts that keep the distribution.
    """

    states: np.ndarray
    parameters: Mapping[str, Any] = field(default_factory=dict)
    shifts: tuple[str, ...] = ("shift_x", "shift_y")


def still(*components: np.ndarray, **parameters: Any) -> Scene:
    """A scene with one time, from components with axes (field, y, x)."""
    return Scene(np.stack(components, 1)[None], parameters)


@dataclass(frozen=True)
class Canvas:
    """`count` fields of `side` cells a side, and the random numbers to draw them with.

    `zoom` is the number of these cells in one cell of the coarsest task that will be cut from them.
    """

    rng: np.random.Generator
    side: int
    count: int
    zoom: float = 1.0

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.count, self.side, self.side

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def signed(self, low: float, high: float) -> float:
        return self.uniform(low, high) * (1 if self.chance(0.5) else -1)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, weights: Mapping[Any, float]) -> Any:
        """One key, with a probability in proportion to its value."""
        shares = np.array(list(weights.values()), float)
        return list(weights)[self.rng.choice(len(shares), p=shares / shares.sum())]

    def length(self, shortest: float, longest: float) -> float:
        """A length within limits that suit 32 cells. Larger canvases also get longer ones."""
        return self.zoom * self.log_uniform(shortest, longest * (self.side / self.zoom / 32) ** 0.5)

    @cached_property
    def kx(self) -> np.ndarray:
        return 2 * np.pi * fft.rfftfreq(self.side)[None]

    @cached_property
    def ky(self) -> np.ndarray:
        return 2 * np.pi * fft.fftfreq(self.side)[:, None]

    @cached_property
    def k(self) -> np.ndarray:
        return np.hypot(self.kx, self.ky)

    def stretch(self, probability: float = 0.3, most: float = 2.5) -> np.ndarray:
        """A matrix that keeps areas: the identity, or with `probability` a stretch in a random direction."""
        if not self.chance(probability):
            return np.eye(2)
        angle = self.uniform(0, np.pi) if self.chance(0.5) else 0.0
        cos, sin, factor = np.cos(angle), np.sin(angle), self.log_uniform(1.1, most) ** 0.5
        return np.array([[cos * factor, sin * factor], [-sin / factor, cos / factor]])

    def wavenumbers(self, stretch: np.ndarray) -> np.ndarray:
        """The length of each wave vector after `stretch`."""
        return np.hypot(*(row[0] * self.kx + row[1] * self.ky for row in stretch))

    def noise(self) -> np.ndarray:
        return self.rng.standard_normal(self.shape, np.float32)

    def gaussian(self, amplitudes: np.ndarray) -> np.ndarray:
        """Gaussian fields with mean 0, variance 1, and Fourier amplitudes in these proportions."""
        fields = filtered(self.noise(), amplitudes / amplitudes.max() * (self.k > 0))
        return fields / fields.std()

    def smooth(self, wavelength: float, stretch: np.ndarray | None = None) -> np.ndarray:
        """Gaussian fields with little that is shorter than `wavelength`."""
        k = self.k if stretch is None else self.wavenumbers(stretch)
        return self.gaussian(np.exp(-0.5 * (k * min(wavelength, 1.5 * self.side) / (2 * np.pi)) ** 2))

    def band(self, wavelength: float, width: float, stretch: np.ndarray | None = None) -> np.ndarray:
        """Gaussian fields around one wavelength. `width` is relative to its wavenumber."""
        k = self.k if stretch is None else self.wavenumbers(stretch)
        return self.gaussian(np.exp(-0.5 * ((k * wavelength / (2 * np.pi) - 1) / width) ** 2))

    def rough(self, wavelength: float, slope: float, stretch: np.ndarray | None = None) -> np.ndarray:
        """Gaussian fields whose amplitudes fall as k to the power −`slope` below `wavelength`."""
        k = self.k if stretch is None else self.wavenumbers(stretch)
        return self.gaussian((1 + (k * wavelength / (2 * np.pi)) ** 2) ** (-slope / 2))

    def source(self, shortest: float = 8, longest: float = 24) -> Callable[[], np.ndarray]:
        """A function that draws Gaussian fields with one random spectrum."""
        stretch, wavelength = self.stretch(), self.length(shortest, longest)
        width, slope = self.uniform(0.15, 0.5), self.uniform(1.8, 4)
        return self.pick(
            {
                lambda: self.smooth(1.3 * wavelength, stretch): 1,
                lambda: self.band(wavelength, width, stretch): 0.7,
                lambda: self.rough(1.5 * wavelength, slope, stretch): 1.3,
            }
        )

    def blurred(self, fields: np.ndarray, radius: float) -> np.ndarray:
        return filtered(fields, np.exp(-0.5 * (self.k * radius) ** 2))

    def gradient(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spectral derivatives along x and y."""
        return filtered(fields, 1j * self.kx), filtered(fields, 1j * self.ky)

    def simulate(self, equation: Equation, start: np.ndarray, times: Iterable[float]) -> np.ndarray:
        """The states (time, field, component, y, x) of an equation, solved in single precision."""
        states = equation.trajectory(start.astype(np.float32), times)
        return states.reshape(*states.shape[:2], -1, self.side, self.side).swapaxes(0, 1)

    def shifted(self, fields: np.ndarray) -> np.ndarray:
        """`fields` (time, field, ..., y, x), each field rolled at random, which makes them homogeneous."""
        shifts = self.rng.integers(self.side, size=(self.count, 2))
        return np.stack([np.roll(fields[:, i], shift, (-2, -1)) for i, shift in enumerate(shifts)], 1)


def filtered(fields: np.ndarray, multiplier: np.ndarray) -> np.ndarray:
    """Periodic fields with each Fourier mode multiplied, in single precision."""
    spectrum = fft.rfft2(fields.astype(np.float32, copy=False))
    return fft.irfft2(spectrum * multiplier.astype(np.complex64), fields.shape[-2:])


def standardised(fields: np.ndarray) -> np.ndarray:
    return (fields - fields.mean()) / fields.std()


def random_map(canvas: Canvas) -> Callable[[np.ndarray], np.ndarray]:
    """A random pointwise function of values with mean 0 and variance 1."""
    gain, level = canvas.log_uniform(1, 4), canvas.uniform(-0.8, 0.8)
    power, skew = canvas.uniform(0.7, 2), canvas.uniform(0.4, 1.1)
    knots, heights = np.linspace(-3, 3, 9), np.cumsum(canvas.rng.exponential(size=9) ** 2)
    return canvas.pick(
        {
            lambda x: np.exp(skew * np.minimum(x, 5)): 2,
            lambda x: np.tanh(gain * (x - level)): 2,
            lambda x: np.maximum(x - level, 0) ** power: 1.5,
            lambda x: np.logaddexp(0, gain * (x - level)): 1,
            lambda x: np.abs(x - level) ** power: 1,
            lambda x: np.sinh(skew * np.clip(x, -5, 5)): 0.5,
            lambda x: np.clip(x, level - 1, level + 1): 0.5,
            lambda x: x + np.sin(2 * gain**0.7 * x) / (2 * gain**0.7): 0.5,
            lambda x: np.interp(x, knots, heights): 1,
        }
    )
