"""Evaluate an equation's functions on a grid, and refuse those that do not fit together."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.solvers._arrays import library_of
from fieldgen.solvers._grid import Grid, Wavenumbers
from fieldgen.solvers._pointwise import record
from fieldgen.solvers._scheme import Problem

# The symmetry and the linearity of multipliers are checked at these few modes, along y and x.
_PROBED_MODES = np.array([[0, 1, -2, 3]]), np.array([[1, 0, 1, 2]])


def problem(equation: Any, grid: Grid, dt: float | None) -> Problem:
    """An `Equation` as arrays."""
    channels = len(equation.channels)
    linear = _symbol(equation.linear, grid, channels)
    to_fields = _multipliers("inputs", equation.inputs, grid, channels)
    if equation.advects and len(to_fields) < 2:
        raise FieldgenError("With advects, inputs must begin with the velocity u, v. It returns one field.")
    _check_signature(
        "pointwise", equation.pointwise, len(to_fields), f"the {len(to_fields)} field(s) of inputs"
    )
    program, constants = record(equation.pointwise, len(to_fields))
    to_terms = _multipliers("outputs", equation.outputs, grid, len(program.results))
    _check_count("outputs" if equation.outputs else "pointwise", len(to_terms), channels)
    if (linear.real[:, ~grid.retained] > 0).any() and to_terms.any():
        raise FieldgenError(
            f"A {grid.shape[0]}×{grid.shape[1]} grid is too coarse for {equation.name}: waves too short for "
            "its nonlinear term would grow without limit. Use a finer grid or a smaller length."
        )
    return Problem(
        grid=grid,
        linear=linear,
        to_fields=to_fields,
        program=program,
        constants=constants,
        to_terms=to_terms,
        forcing=_forcing(equation.forcing, grid, channels),
        advects=equation.advects,
        cfl=float(equation.cfl),
        longest_step=float(equation.longest_step or math.inf),
        dt=dt,
    )


def _symbol(function: Callable[..., Any], grid: Grid, channels: int) -> np.ndarray:
    """(channel, ky, kx)"""
    _check_signature("linear", function, 1, "the wavenumbers k")
    _check_real("linear", function, grid, [])
    linear = _evaluate("linear", function, grid.k, [])
    _check_count("linear", len(linear), channels)
    # A Nyquist wave cannot travel on the grid.
    linear.imag[:, grid.nyquist] = 0
    return linear if linear.imag.any() else linear.real


def _multipliers(name: str, function: Callable[..., Any] | None, grid: Grid, count: int) -> np.ndarray:
    """The dealiased matrix of a linear function of `count` spectra: (returned, given, ky, kx)."""
    units = np.eye(count)
    if function is None:
        return units[:, :, None, None] * grid.retained.astype(complex)
    given = "channel(s)" if name == "inputs" else "result(s) of pointwise"
    _check_signature(name, function, 1 + count, f"the wavenumbers k and the spectra of {count} {given}")
    mixture = np.arange(2, count + 2) + 0.5j
    probes = _probes(grid, 1)
    parts = np.stack([_evaluate(name, function, probes, unit) for unit in units], axis=-1)
    if not _agree(_evaluate(name, function, probes, mixture), parts @ mixture):
        raise FieldgenError(f"{name} is not linear in its spectra. Move products and constants to pointwise.")
    _check_real(name, function, grid, mixture.real)
    return np.stack([_evaluate(name, function, grid.k, unit) for unit in units], axis=1) * grid.retained


def _evaluate(name: str, function: Callable[..., Any], k: Wavenumbers, spectra: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        returned = function(k, *spectra)
    entries = returned if isinstance(returned, list | tuple) else [returned]
    values = np.empty((len(entries), *k.squared.shape), complex)
    try:
        for index, entry in enumerate(entries):
            values[index] = entry
    except (TypeError, ValueError) as error:
        raise FieldgenError(
            f"{name} must return numbers or arrays made from k, or a list of them: {error}"
        ) from error
    if not (len(values) and np.isfinite(values).all()):
        raise FieldgenError(
            f"{name} returned nothing, NaN or infinity. To divide by k², multiply by k.inverse_squared, "
            "which is 0 at k = 0."
        )
    return values


def _probes(grid: Grid, sign: int) -> Wavenumbers:
    ky, kx = (
        sign * 2 * np.pi * modes / side for modes, side in zip(_PROBED_MODES, grid.lengths, strict=True)
    )
    return Wavenumbers(x=kx, y=ky)


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(abs(first - second).max() <= 1e-9 * abs(first).max())


def _check_real(name: str, function: Callable[..., Any], grid: Grid, spectra: Any) -> None:
    here, opposite = (_evaluate(name, function, _probes(grid, sign), spectra) for sign in (1, -1))
    if not _agree(here, opposite.conj()):
        raise FieldgenError(
            f"{name} would make real fields complex: its value at −k must be the conjugate of that at k. "
            "An odd derivative needs its factor 1j."
        )


def _check_count(name: str, found: int, channels: int) -> None:
    if found != channels:
        raise FieldgenError(
            f"{name} returns {found} value(s) for {channels} channel(s). Return one for each."
        )


def _check_signature(name: str, function: Any, count: int, expected: str) -> None:
    if not callable(function):
        raise FieldgenError(f"{name} is {function!r}. It must be a function of {expected}.")
    if isinstance(function, np.ufunc):
        fits = function.nin == count
    else:
        try:
            fits = bool(inspect.signature(function).bind(*range(count)))
        except TypeError:
            fits = False
        except ValueError:  # Some built-in functions tell no signature.
            fits = True
    if not fits:
        raise FieldgenError(
            f"{name} cannot be called with {count} argument(s). It must be a function of {expected}."
        )


def _forcing(given: Any, grid: Grid, channels: int) -> np.ndarray:
    """(channel, y, x)"""
    if callable(given):
        _check_signature("forcing", given, 2, "the arrays x and y, such as lambda x, y: np.cos(4 * y)")
        y, x = np.broadcast_arrays(*grid.coordinates)
        given = given(x, y)
    if given is None:
        return np.zeros((channels, *grid.shape))
    if channels > 1 and isinstance(given, list | tuple):
        given = [np.full(grid.shape, entry) if np.isscalar(entry) else entry for entry in given]
    try:
        forcing = np.asarray(given if library_of(given) is np else given.cpu())
        forcing = forcing.astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise FieldgenError(f"The forcing must be an array of real numbers: {error}") from error
    expected = grid.shape if channels == 1 else (channels, *grid.shape)
    if forcing.shape != expected:
        raise FieldgenError(f"The forcing has shape {forcing.shape}. It needs that of one field, {expected}.")
    if not np.isfinite(forcing).all():
        raise FieldgenError("The forcing holds NaN or infinity. Give finite values.")
    return forcing.reshape(channels, *grid.shape)
