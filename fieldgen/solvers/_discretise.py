"""Evaluate an equation's functions on a grid, and refuse those that do not fit together."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fieldgen.core.arrays import Array, is_tensor, like, on_host
from fieldgen.core.errors import FieldgenError
from fieldgen.solvers._arrays import as_number, library_of
from fieldgen.solvers._forcing import on_grid, takes
from fieldgen.solvers._grid import Grid, Wavenumbers
from fieldgen.solvers._parameters import USE_TORCH, Operand, stacked
from fieldgen.solvers._pointwise import record
from fieldgen.solvers._scheme import Problem

# The symmetry and the linearity of multipliers are checked at these few modes, along y and x.
_PROBED_MODES = np.array([[0, 1, -2, 3]]), np.array([[1, 0, 1, 2]])


def problem(equation: Any, grid: Grid, dt: float | None, steady_forcing: Any) -> Problem:
    """An `Equation` as arrays."""
    channels = len(equation.channels)
    modes = _Modes(_wavenumbers(*grid.wavenumbers), _probes(grid, 1), _probes(grid, -1))
    linear = _symbol(equation.linear, grid, modes, channels)
    to_fields = _multipliers("inputs", equation.inputs, grid, modes, channels)
    if equation.advects and len(to_fields) < 2:
        raise FieldgenError("With advects, inputs must begin with the velocity u, v. It returns one field.")
    _check_signature(
        "pointwise", equation.pointwise, len(to_fields), f"the {len(to_fields)} field(s) of inputs"
    )
    program, constants = record(equation.pointwise, len(to_fields))
    to_terms = _multipliers("outputs", equation.outputs, grid, modes, len(program.results))
    _check_count("outputs" if equation.outputs else "pointwise", len(to_terms), channels)
    if (linear.real[:, ~grid.retained] > 0).any() and to_terms.any():
        raise FieldgenError(
            f"A {grid.shape[0]}×{grid.shape[1]} grid is too coarse for {equation.name}: waves too short for "
            "its nonlinear term would grow without limit. Use a finer grid or a smaller length."
        )
    arrays = {
        "linear": linear,
        "to_fields": to_fields,
        "constants": stacked(constants, (), float),
        "to_terms": to_terms,
        "forcing": on_grid(steady_forcing, grid, channels)[None],
    }
    return Problem(
        grid=grid,
        program=program,
        advects=equation.advects,
        cfl=float(equation.cfl),
        longest_step=float(as_number(equation.longest_step) or math.inf),
        dt=dt,
        tensors={name: array for name, array in arrays.items() if is_tensor(array)},
        **{name: on_host(array) for name, array in arrays.items()},
    )


class _Modes(NamedTuple):
    every: Wavenumbers
    probed: Wavenumbers
    opposite: Wavenumbers


def _symbol(function: Callable[..., Any], grid: Grid, modes: _Modes, channels: int) -> Array:
    """(channel, ky, kx)"""
    _check_signature("linear", function, 1, "the wavenumbers k")
    _check_real("linear", function, modes, [])
    linear = _evaluate("linear", function, modes.every, [])
    _check_count("linear", len(linear), channels)
    # A Nyquist wave cannot travel on the grid.
    linear.imag[:, grid.nyquist] = 0
    return linear if is_tensor(linear) or linear.imag.any() else linear.real


def _multipliers(
    name: str, function: Callable[..., Any] | None, grid: Grid, modes: _Modes, count: int
) -> Array:
    """The dealiased matrix of a linear function of `count` spectra: (returned, given, ky, kx)."""
    units = np.eye(count)
    if function is None:
        return units[:, :, None, None] * grid.retained.astype(complex)
    given = "channel(s)" if name == "inputs" else "result(s) of pointwise"
    _check_signature(name, function, 1 + count, f"the wavenumbers k and the spectra of {count} {given}")
    mixture = np.arange(2, count + 2) + 0.5j
    *parts, whole = (on_host(_evaluate(name, function, modes.probed, each)) for each in (*units, mixture))
    if not _agree(whole, np.stack(parts, axis=-1) @ mixture):
        raise FieldgenError(f"{name} is not linear in its spectra. Move products and constants to pointwise.")
    _check_real(name, function, modes, mixture.real)
    columns = [_evaluate(name, function, modes.every, unit) for unit in units]
    return library_of(columns[0]).stack(columns, 1) * like(grid.retained, columns[0])


def _evaluate(name: str, function: Callable[..., Any], k: Wavenumbers, spectra: Any) -> Array:
    try:
        with np.errstate(all="ignore"):
            returned = function(k, *np.array(spectra)[:, None, None].view(Operand))
    except RuntimeError as error:
        raise FieldgenError(f"{name} failed: {error} {USE_TORCH}") from error
    try:
        values = stacked(
            returned if isinstance(returned, list | tuple) else [returned], k.squared.shape, complex
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise FieldgenError(
            f"{name} must return numbers or arrays made from k, or a list of them: {error}"
        ) from error
    if not (len(values) and np.isfinite(on_host(values)).all()):
        raise FieldgenError(
            f"{name} returned nothing, NaN or infinity. To divide by k², multiply by k.inverse_squared, "
            "which is 0 at k = 0."
        )
    return values


def _wavenumbers(ky: np.ndarray, kx: np.ndarray) -> Wavenumbers:
    return Wavenumbers(x=kx.view(Operand), y=ky.view(Operand))


def _probes(grid: Grid, sign: int) -> Wavenumbers:
    return _wavenumbers(
        *(sign * 2 * np.pi * modes / side for modes, side in zip(_PROBED_MODES, grid.lengths, strict=True))
    )


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(abs(first - second).max() <= 1e-9 * abs(first).max())


def _check_real(name: str, function: Callable[..., Any], modes: _Modes, spectra: Any) -> None:
    here, opposite = (on_host(_evaluate(name, function, k, spectra)) for k in (modes.probed, modes.opposite))
    if not _agree(here, opposite.conj()):
        raise FieldgenError(
            f"{name} would make real fields complex: its value at −k must be the conjugate of that at k. "
            "An odd derivative needs its factor 1j, and noise belongs in a RandomForcing."
        )


def _check_count(name: str, found: int, channels: int) -> None:
    if found != channels:
        raise FieldgenError(
            f"{name} returns {found} value(s) for {channels} channel(s). Return one for each."
        )


def _check_signature(name: str, function: Any, count: int, expected: str) -> None:
    if not callable(function):
        raise FieldgenError(f"{name} is {function!r}. It must be a function of {expected}.")
    if not takes(function, count):
        raise FieldgenError(
            f"{name} cannot be called with {count} argument(s). It must be a function of {expected}."
        )
