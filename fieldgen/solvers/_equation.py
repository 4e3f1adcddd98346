"""An equation as data, and the way from a caller's fields to a back end."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.solvers import _backends, _discretise
from fieldgen.solvers._arrays import (
    Fields,
    as_fields,
    as_sides,
    check_not_negative,
    check_positive,
    library_of,
    norm,
)
from fieldgen.solvers._grid import Grid, Wavenumbers
from fieldgen.solvers._scheme import MOST_STEPS, Problem

Mirror = Literal["scalar", "pseudoscalar", "x", "y"]
Length = float | tuple[float, float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Equation:
    """An equation on a periodic rectangle, solved pseudo-spectrally to fourth order in time.

        ∂ŝ/∂t = linear(k) ŝ + outputs(k, FT(pointwise(FT⁻¹(inputs(k, ŝ))))) + FT(forcing)

    `k` holds the `Wavenumbers`, and ∂/∂x is `1j * k.x`. Each function returns one value or a list of them.
    Fields have axes (..., y, x) if there is one channel, and (..., channel, y, x) if there are more.
    The functions are evaluated once for a grid and a `dt`, so make a new equation to change a parameter.

    Parameters
    ----------
    linear
        `linear(k)` gives each channel's growth rate. It may be complex, and is integrated exactly.
    pointwise
        `pointwise(*fields)` gives the nonlinear results. It may use arithmetic, real numbers, and numpy's
        abs, sqrt, exp, log, sin, cos, tanh, minimum, maximum and power. Other numbers need no new compiling.
    inputs
        `inputs(k, *channels)` gives the spectra of the fields for `pointwise`, and is linear in the channels'
        spectra. Without it, those fields are the channels.
    outputs
        `outputs(k, *results)` gives what each channel gains, and is linear in the spectra of the results of
        `pointwise`. Without it, each channel gains one result.
    channels
        Each channel's name, and how it behaves in a mirror: as a "scalar", a "pseudoscalar" such as
        vorticity, or the "x" or "y" component of a vector.
    forcing
        A steady source: an array in the shape of one field, or a function of the arrays `x` and `y`.
    length
        The side of the domain, or its two sides (y, x).
    longest_step
        No step is longer, unless `solve` is given a `dt`.
    advects
        Whether the first two fields for `pointwise` are a velocity (u, v). If so, `cfl` limits the step.
    cfl
        The step times max(|u| kx + |v| ky) at the highest retained wavenumbers. Stable up to 2.8.
    bounded
        The channels whose mean square only the forcing can raise. Growth beyond that is an unstable step.
    name
        What errors call the simulation.
    """

    linear: Callable[[Wavenumbers], Any]
    pointwise: Callable[..., Any]
    inputs: Callable[..., Any] | None = None
    outputs: Callable[..., Any] | None = None
    channels: Mapping[str, Mirror] = field(default_factory=lambda: {"u": "scalar"})
    forcing: Any = None
    length: Length = 2 * math.pi
    longest_step: float | None = None
    advects: bool = False
    cfl: float = 2.0
    bounded: Sequence[str] = ()
    name: str = "the equation"
    _latest: dict[Any, Problem] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        as_sides(self.length)
        check_positive(cfl=self.cfl)
        if self.longest_step is not None:
            check_positive(longest_step=self.longest_step)
        mirrors = get_args(Mirror)
        named = isinstance(self.channels, Mapping) and self.channels
        if not (named and all(mirror in mirrors for mirror in self.channels.values())):
            raise FieldgenError(
                f"channels is {self.channels!r}. Map each name to one of {', '.join(mirrors)}."
            )
        if isinstance(self.bounded, str) or not set(self.bounded) <= set(self.channels):
            raise FieldgenError(f"bounded is {self.bounded!r}. List names from {list(self.channels)}.")
        if getattr(self.forcing, "requires_grad", False):
            raise FieldgenError("Gradients reach the fields but not the forcing. Pass forcing.detach().")

    def solve(self, fields: Fields, time: float, dt: float | None = None) -> Fields:
        """The fields after `time`. An array gives an array, and a tensor a tensor on the same device.

        Each field takes the steps that `longest_step` and `cfl` allow, or equal steps no longer than `dt`.
        float32 stays float32, half precision becomes float32, and all else is solved in float64.
        """
        self._check_steps(time, dt)
        count = len(self.channels)
        fields = as_fields(fields, next(iter(self.channels)) if count == 1 else "state")
        if count > 1 and fields.shape[-3:-2] != (count,):
            raise FieldgenError(
                f"The state has shape {tuple(fields.shape)}. It needs axes (..., channel, y, x), "
                f"with the {count} channels {', '.join(self.channels)}."
            )
        if 0 in fields.shape:
            return fields
        problem = self._problem((fields.shape[-2], fields.shape[-1]), dt)
        start = fields.reshape(-1, count, *problem.grid.shape)
        result = _backends.advance(problem, start, float(time))
        self._check_stable(problem, start, result, time)
        return result.reshape(fields.shape)

    def trajectory(self, fields: Fields, times: Iterable[float], dt: float | None = None) -> Fields:
        """The fields at each of `times`, counted from the start, with axes (..., time, [channel,] y, x)."""
        intervals = np.diff([0.0, *map(float, times)])
        if not (len(intervals) and (intervals >= 0).all()):
            raise FieldgenError("times must hold at least one time, none negative, in rising order.")
        snapshots = []
        for interval in intervals:
            fields = self.solve(fields, interval, dt)
            snapshots.append(fields)
        return library_of(fields).stack(snapshots, -3 if len(self.channels) == 1 else -4)

    def _problem(self, shape: tuple[int, int], dt: float | None) -> Problem:
        if (problem := self._latest.get((shape, dt))) is None:
            problem = _discretise.problem(self, Grid(shape, as_sides(self.length)), dt)
            self._latest.clear()
            self._latest[shape, dt] = problem
        return problem

    def _check_steps(self, time: float, dt: float | None) -> None:
        check_not_negative(time=time)
        if dt is not None:
            check_positive(dt=dt)
        name, step = ("longest_step", self.longest_step) if dt is None else ("dt", dt)
        if step is None and not self.advects:
            raise FieldgenError(
                "Nothing sets the step. Give the equation a longest_step, or give solve a dt."
            )
        if step is not None and time / step >= MOST_STEPS:
            raise FieldgenError(
                f"{name} is {step:g}, so time {time:g} takes {time / step:.0e} steps. Raise {name}."
            )

    def _check_stable(self, problem: Problem, start: Fields, result: Fields, time: float) -> None:
        sizes = norm(result)
        stable = library_of(result).isfinite(sizes).all()
        for index in map(list(self.channels).index, self.bounded):
            supply = time * float(norm(problem.forcing[index]))
            stable = stable and (sizes[:, index] <= 2 * (norm(start[:, index]) + supply)).all()
        if stable:
            return
        fault = "became unstable" if library_of(result).isfinite(result).all() else "stopped being finite"
        limits = [f"cfl from {self.cfl:g}"] if self.advects else []
        limits += [f"longest_step from {self.longest_step:g}"] if self.longest_step else []
        if problem.dt is None:
            remedy = " or ".join(limits)
        else:
            remedy = f"dt from {problem.dt:g}" + (", or leave it out" if limits else "")
        rows, columns = problem.grid.shape
        raise FieldgenError(
            f"The simulation of {self.name} on a {rows}×{columns} grid {fault} before time {time:g}. "
            f"Lower {remedy}."
        )
