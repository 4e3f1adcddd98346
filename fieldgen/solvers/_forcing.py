"""The three kinds of forcing: steady, varying in time, and random."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy import fft

from fieldgen.core.arrays import Array, is_tensor, like, on_host, root
from fieldgen.core.errors import FieldgenError
from fieldgen.solvers._arrays import check_constant, check_not_negative, check_positive, tracking
from fieldgen.solvers._grid import Grid
from fieldgen.solvers._parameters import USE_TORCH, Operand, stacked
from fieldgen.solvers._scheme import SLACK, Problem

Seed = int | Sequence[int] | np.ndarray | None
# A forcing that varies is evaluated ahead for as many steps as fit in this many points: 8 MB.
_POINTS_AHEAD = 2**20


@dataclass(frozen=True, eq=False)
class RandomForcing:
    """A Gaussian force that is white in time, to be passed as an equation's `forcing`.

    At each time (n + ½) `interval`, the fields gain a new random field whose mean energy is `rate` ×
    `interval`. A kick is independent of the state, so the mean input of energy is exactly `rate`. It depends
    on the seed and on n, and not on the steps or the back end, nor on the grid if the band is finite.

    Parameters
    ----------
    rate
        The energy put in per unit time, or one rate for each channel. The energy is ½⟨u² + v²⟩ for a channel
        that makes the velocity of a flow, such as vorticity, and half the mean square for any other.
    wavenumbers
        The lowest and the highest |k| that are forced, all with one variance. By default, every mode but the
        mean that takes part in the nonlinear term.
    interval
        The time between kicks, which no step exceeds. Keep it short beside the forced modes' own times: one
        that decays at the rate λ has λ `interval` / sinh(λ `interval`) of its variance under white noise.
    mean
        A forcing that is not random, to act as well.
    """

    rate: Any
    wavenumbers: tuple[float, float] = (0, math.inf)
    _: KW_ONLY
    interval: float
    mean: Any = None

    def __post_init__(self) -> None:
        for rate in self.rates:
            check_not_negative(rate=rate)
        check_constant(interval=self.interval)
        check_positive(interval=self.interval)
        if np.shape(self.wavenumbers) != (2,) or not 0 <= self.wavenumbers[0] <= self.wavenumbers[1]:
            raise FieldgenError(f"wavenumbers is {self.wavenumbers}. Give the lowest and the highest.")

    @property
    def rates(self) -> list[Any]:
        """One rate for each channel."""
        return list(self.rate) if isinstance(self.rate, list | tuple) else [self.rate]


class Kicks:
    """A random forcing on a grid, for a batch of fields whose axes are `batch`."""

    def __init__(self, forcing: RandomForcing, problem: Problem, seed: Seed, batch: tuple[int, ...]) -> None:
        self.interval, self.grid, self.streams = forcing.interval, problem.grid, _streams(seed, batch)
        self.band, channels = _band(forcing.wavenumbers, problem.grid), len(problem.linear)
        if len(forcing.rates) != channels:
            raise FieldgenError(
                f"The random forcing has {len(forcing.rates)} rate(s) for {channels} channel(s). "
                "List one for each, with 0 for a channel that is not forced."
            )
        # A mode with the coefficient a + i b, and its opposite, hold the energy weight × (a² + b²).
        velocities = problem.with_gradient("to_fields")[: 2 * problem.advects][..., self.band]
        weights = [(abs(velocities[:, c]) ** 2).sum() or self.band.sum() for c in range(channels)]
        energies = stacked([*forcing.rates, *weights], (1, 1), float)
        self.amplitudes = root(energies[:channels] / energies[channels:] * (self.interval / 2))

    def schedule(self, start: float, time: float) -> Iterator[tuple[float, float, int | None]]:
        """Each stretch between kicks: its start, its length, and the number of the kick that ends it."""
        first, stop = (math.floor(at / self.interval + 0.5 + (1 - SLACK)) for at in (start, start + time))
        now = start
        for number in range(first, stop):
            kicked = min((number + 0.5) * self.interval, start + time)
            yield now, kicked - now if number == first else self.interval, number
            now = kicked
        yield now, max(0.0, start + time - now), None

    def add(self, fields: Array, number: int) -> Array:
        """The fields (batch, channel, y, x) after a kick."""
        fields, shape = tracking(fields, [self.amplitudes]), (fields.shape[1], self.band.sum(), 2)
        draws = [np.random.default_rng([*stream, number]).standard_normal(shape) for stream in self.streams]
        spectra = np.zeros((*fields.shape[:2], *self.band.shape), complex)
        spectra[..., self.band] = np.stack(draws).view(complex)[..., 0]
        spectra[..., 0] *= 2  # The inverse transform supplies the opposite mode only where kx > 0.
        kicks = like(fft.irfft2(spectra, self.grid.shape, norm="forward"), fields)
        if is_tensor(fields):
            return fields + kicks * like(self.amplitudes, fields)
        return fields + (kicks * on_host(self.amplitudes)).astype(fields.dtype)


def _streams(seed: Seed, batch: tuple[int, ...]) -> list[tuple[int, int]]:
    """The key to each field's random numbers."""
    seeds = np.asarray(seed)
    if seeds.dtype.kind not in "iu" or seeds.shape not in ((), batch) or seeds.min() < 0:
        raise FieldgenError(
            f"The forcing is random, and seed is {seed!r}. Give a whole number ≥ 0, or one for each field, "
            f"in the shape {batch}."
        )
    if seeds.ndim:
        return [(each, 0) for each in seeds.ravel().tolist()]
    return [(seeds.item(), index) for index in range(math.prod(batch))]


def _band(wavenumbers: tuple[float, float], grid: Grid) -> np.ndarray:
    """One of each pair of opposite modes in the band."""
    (low, high), (rows, columns) = wavenumbers, grid.modes
    band = (grid.k.norm >= low * SLACK) & (grid.k.norm * SLACK <= high) & ((columns > 0) | (rows > 0))
    if not (band & grid.retained).any() or (high < math.inf and (band & ~grid.retained).any()):
        raise FieldgenError(
            f"The random forcing's wavenumbers are {low:g} to {high:g}, and a {grid.shape[0]}×"
            f"{grid.shape[1]} grid resolves {2 * np.pi / max(grid.lengths):g} to "
            f"{min(grid.last_wavenumbers):g}. Choose a band that holds some of those and none beyond, or a "
            "finer grid."
        )
    return band & grid.retained


def is_unsteady(forcing: Any) -> bool:
    """Whether a forcing is a function that needs the time as well as x and y."""
    if not callable(forcing):
        return False
    if takes(forcing, 2):
        if getattr(forcing, "__defaults__", None) == (0,) and list(inspect.signature(forcing).parameters)[
            2:
        ] in (["t"], ["time"]):
            raise FieldgenError(
                "The time in forcing has the default 0, so it could vary or be held at 0. Remove the default "
                "if it varies, or the argument if it is steady."
            )
        return False
    if not takes(forcing, 3):
        raise FieldgenError(
            "forcing must be a function of the arrays x and y, such as lambda x, y: np.cos(4 * y), or of "
            "x, y and the time t."
        )
    return True


def takes(function: Any, count: int) -> bool:
    """Whether a function can be called with that many arguments."""
    if isinstance(function, np.ufunc):
        return function.nin == count
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions tell no signature.
        pass
    return True


def on_grid(given: Any, grid: Grid, channels: int, *time: float) -> Array:
    """A forcing that is not random, as (channel, y, x). One that is unsteady takes the time."""
    if callable(given):
        y, x = (each.view(Operand) for each in np.broadcast_arrays(*grid.coordinates))
        try:
            given = given(x, y, *time)
        except RuntimeError as error:
            raise FieldgenError(f"forcing failed: {error} {USE_TORCH}") from error
    if given is None:
        return np.zeros((channels, *grid.shape))
    listed = channels > 1 and (isinstance(given, list | tuple) or np.ndim(given) == 3)
    try:
        entries = [each if is_tensor(each) else np.asarray(each) for each in (given if listed else [given])]
        for entry in entries:
            on_host(entry).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise FieldgenError(
            f"The forcing must be an array of real numbers, or one RandomForcing for all channels: {error}"
        ) from error
    shapes = [tuple(entry.shape) for entry in entries]
    if len(entries) != channels or set(shapes) - {grid.shape, ()}:
        raise FieldgenError(
            f"The forcing has shape {' and '.join(map(str, shapes))}. It needs that of one field, "
            f"{grid.shape if channels == 1 else (channels, *grid.shape)}."
        )
    forcing = stacked(entries, grid.shape, float)
    if not np.isfinite(on_host(forcing)).all():
        when = f" at time {time[0]:g}" if time else ""
        raise FieldgenError(f"The forcing holds NaN or infinity{when}. Give finite values.")
    return forcing


def legs(forcing: Any, problem: Problem, start: float, time: float) -> Iterator[tuple[Problem, float]]:
    """Problems that follow one another, and how long each lasts. Each holds the forcing at its half steps."""
    assert problem.equal_step
    shape, count = problem.forcing.shape[1:], max(1, math.ceil(time / problem.equal_step * SLACK))

    def at(half_steps: int) -> Array:
        return on_grid(forcing, problem.grid, shape[0], start + time * (half_steps / (2 * count)))

    if not np.allclose(on_host(at(1)), on_host(at(1)), rtol=1e-5, atol=0):
        raise FieldgenError(
            "forcing gives other values each time it is called with one t, so its effect would depend on the "
            "step. For noise, use RandomForcing."
        )
    size = max(1, _POINTS_AHEAD // (2 * math.prod(shape)))
    for first in range(0, count, size):
        steps = min(size, count - first)
        values = stacked([at(2 * first + index) for index in range(2 * steps + 1)], shape, float)
        yield problem.with_forcing(values), time * steps / count
