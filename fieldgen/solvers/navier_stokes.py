"""Incompressible flow on a periodic rectangle, in vorticity form:

∂ω/∂t + u·∇ω = ν ∇²ω − drag ω + f,      ω = ∂v/∂x − ∂u/∂y
"""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldgen._errors import FieldgenError
from fieldgen.solvers._grid import Grid
from fieldgen.solvers._scheme import MOST_STEPS, Problem

# A numpy array or a torch tensor. torch is imported only when it is needed, as that takes seconds.
Fields = Any


@dataclass(frozen=True, eq=False)
class NavierStokes2D:
    """A pseudo-spectral solver with 2/3 dealiasing, exact in viscosity and fourth order in time.

    Fields have axes (..., y, x). An array gives an array and a tensor gives a tensor, on the same device.
    float32 stays float32, half precision becomes float32, and all else is solved in float64.

    Parameters
    ----------
    viscosity
        The kinematic viscosity ν.
    drag
        The rate of linear drag.
    forcing
        The steady source of vorticity f: an array (y, x), or a function of the arrays `x` and `y`.
    length
        The side of the domain, or its two sides (y, x).
    cfl
        The step times max(|u| kx + |v| ky) at the highest retained wavenumbers. Stable up to 2.8.
    """

    viscosity: float = 1e-2
    drag: float = 0.0
    forcing: ArrayLike | Callable[[np.ndarray, np.ndarray], ArrayLike] | None = None
    _: KW_ONLY
    length: float | tuple[float, float] = 2 * math.pi
    cfl: float = 2.0

    def __post_init__(self) -> None:
        _check_number("viscosity", self.viscosity, zero=True)
        _check_number("drag", self.drag, zero=True)
        _check_number("cfl", self.cfl)
        if np.shape(self.length) not in ((), (2,)):
            raise FieldgenError(f"length is {self.length}. Give one side, or two in the order (y, x).")
        for side in np.ravel(self.length):
            _check_number("length", side.item())
        if getattr(self.forcing, "requires_grad", False):
            raise FieldgenError("Gradients reach the vorticity but not the forcing. Pass forcing.detach().")

    def solve(self, vorticity: Fields, time: float, dt: float | None = None) -> Fields:
        """The vorticity after `time`.

        Each field takes the steps that `cfl` allows it, or else equal steps no longer than `dt`.
        """
        _check_number("time", time, zero=True)
        if dt is not None:
            _check_number("dt", dt)
            if time / dt >= MOST_STEPS:
                raise FieldgenError(f"dt is {dt:g}, so time {time:g} takes {time / dt:.0e} steps. Raise dt.")
        fields = _as_fields(vorticity)
        if 0 in fields.shape:
            return fields
        grid = self._grid(fields)
        forcing = self._forcing(grid)
        problem = Problem(grid, self.viscosity, self.drag, np.fft.rfft2(forcing), self.cfl, dt)
        result = _advance(problem, fields.reshape(-1, *grid.shape), float(time)).reshape(fields.shape)
        # Only the forcing can add enstrophy, so growth far beyond that is the scheme's and not the flow's.
        if not (_norm(result) <= 2 * (_norm(fields) + time * float(_norm(forcing)))).all():
            fault = "became unstable" if _library(result).isfinite(result).all() else "stopped being finite"
            remedy = f"cfl from {self.cfl:g}" if dt is None else f"dt from {dt:g}, or leave it out"
            raise FieldgenError(
                f"The simulation at viscosity {self.viscosity:g} on a {grid.shape[0]}×{grid.shape[1]} grid "
                f"{fault} before time {time:g}. Lower {remedy}."
            )
        return result

    def trajectory(self, vorticity: Fields, times: Iterable[float], dt: float | None = None) -> Fields:
        """The vorticity at each of `times`, which count from the start, with axes (..., time, y, x)."""
        intervals = np.diff([0.0, *map(float, times)])
        if not (len(intervals) and (intervals >= 0).all()):
            raise FieldgenError("times must hold at least one time, none negative, in rising order.")
        snapshots = []
        for interval in intervals:
            vorticity = self.solve(vorticity, interval, dt)
            snapshots.append(vorticity)
        return _library(vorticity).stack(snapshots, -3)

    def velocity(self, vorticity: Fields) -> tuple[Fields, Fields]:
        """The velocity (u, v) along x and y, with no mean flow."""
        fields = _as_fields(vorticity)
        grid, library = self._grid(fields), _library(fields)
        spectrum = library.fft.rfft2(fields)
        multipliers = library.asarray(grid.to_velocity, dtype=spectrum.dtype, device=spectrum.device)
        u, v = (library.fft.irfft2(multiplier * spectrum, grid.shape) for multiplier in multipliers)
        return u, v

    def _grid(self, fields: Fields) -> Grid:
        sides = np.ravel(self.length)
        return Grid((fields.shape[-2], fields.shape[-1]), (float(sides[0]), float(sides[-1])))

    def _forcing(self, grid: Grid) -> np.ndarray:
        y, x = np.broadcast_arrays(*grid.coordinates)
        given: Any = self.forcing(x, y) if callable(self.forcing) else self.forcing
        if given is None:
            return np.zeros(grid.shape)
        forcing = np.asarray(given if _library(given) is np else given.cpu(), dtype=float)
        if forcing.shape != grid.shape:
            raise FieldgenError(f"The forcing has shape {forcing.shape}. It needs the grid's, {grid.shape}.")
        if not np.isfinite(forcing).all():
            raise FieldgenError("The forcing holds NaN or infinity. Give finite values.")
        return forcing


def _advance(problem: Problem, fields: Fields, time: float) -> Fields:
    """Use the compiled kernel where it applies, and torch elsewhere."""
    from fieldgen.solvers import _kernel

    library = _library(fields)
    if _kernel.supports(problem.grid):
        if library is np:
            return _kernel.advance(problem, fields, time)
        if fields.device.type == "cpu" and not _is_tracked(fields):
            return library.from_numpy(_kernel.advance(problem, fields.detach().numpy(), time))

    import torch

    from fieldgen.solvers import _torch_backend

    if library is np:
        return _torch_backend.advance(problem, torch.from_numpy(fields.copy()), time).numpy()
    return _torch_backend.advance(problem, fields, time)


def _norm(fields: Fields) -> Fields:
    """The root of the sum of squares of each field."""
    return _library(fields).einsum("...yx,...yx->...", fields, fields) ** 0.5


def _is_tracked(tensor: Fields) -> bool:
    """Whether autograd follows a tensor, backwards or forwards."""
    torch = _library(tensor)
    backwards = tensor.requires_grad and torch.is_grad_enabled()
    return backwards or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def _library(fields: Fields) -> Any:
    """torch for a tensor, and numpy for all else."""
    torch = sys.modules.get("torch")
    return torch if isinstance(fields, getattr(torch, "Tensor", ())) else np


def _as_fields(vorticity: Fields) -> Fields:
    library = _library(vorticity)
    if library is np:
        fields: Fields = np.asarray(
            np.ma.filled(vorticity, np.nan) if np.ma.is_masked(vorticity) else vorticity
        )
        real, floating = fields.dtype.kind in "biuf", fields.dtype.kind == "f"
    else:
        fields, real, floating = vorticity, not vorticity.is_complex(), vorticity.is_floating_point()
    if not real:
        raise FieldgenError(f"The vorticity has type {fields.dtype}. It must hold real numbers.")
    if fields.ndim < 2 or min(fields.shape[-2:]) < 4:
        raise FieldgenError(
            f"The vorticity has shape {tuple(fields.shape)}. It needs axes (..., y, x), at least 4×4."
        )
    if not library.isfinite(fields).all():
        raise FieldgenError("The vorticity holds NaN or infinity. Give finite values.")
    dtype = library.float32 if floating and fields.dtype.itemsize <= 4 else library.float64
    return fields.astype(dtype, copy=False) if library is np else fields.to(dtype)


def _check_number(name: str, value: Any, zero: bool = False) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and (float(value) > 0 or (zero and value == 0))):
        raise FieldgenError(f"{name} is {value!r}. It must be a finite number {'≥' if zero else '>'} 0.")
