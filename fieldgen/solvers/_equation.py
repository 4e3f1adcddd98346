"""An equation as data, and the way from a caller's fields to a back end."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.solvers import _backends, _discretise
from fieldgen.solvers._arrays import (
    Fields,
    as_fields,
    as_number,
    as_sides,
    check_constant,
    check_not_negative,
    check_positive,
    library_of,
    norm,
    tracking,
)
from fieldgen.solvers._forcing import Kicks, RandomForcing, Seed, is_unsteady, legs, on_grid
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
    A parameter may also be a tensor with no axes. It is then read at every call, and gradients reach it.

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
        An array in the shape of one field, a function of the arrays `x` and `y`, a function of those and the
        time `t`, or a `RandomForcing`.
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
        check_constant(cfl=self.cfl)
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

    def solve(
        self, fields: Fields, time: float, dt: float | None = None, *, start: float = 0.0, seed: Seed = None
    ) -> Fields:
        """The fields after `time`. An array gives an array, and a tensor a tensor on the same device.

        If a parameter needs a gradient, an array gives a tensor too. float32 stays float32, half precision
        becomes float32, and all else is solved in float64.

        Parameters
        ----------
        fields
            One field or many.
        time
            How long to solve for.
        dt
            Take equal steps no longer than this, and not those that `longest_step` and `cfl` allow. A flow
            whose forcing is a function of time needs it.
        start
            The time of the given fields, for a forcing that varies or is random.
        seed
            For a `RandomForcing`. With one number, a field's noise depends on that and on its place in the
            batch. With one for each field, each gets the noise that it would get alone with its own.
        """
        self._check_steps(time, dt, start)
        fields = self._as_fields(fields)
        if 0 in fields.shape:
            return fields
        problem = self._problem((fields.shape[-2], fields.shape[-1]), dt)
        state = fields.reshape(-1, len(self.channels), *problem.grid.shape)
        if not isinstance(self.forcing, RandomForcing):
            return self._advance(problem, state, start, float(time)).reshape(fields.shape)
        kicks = Kicks(self.forcing, problem, seed, tuple(fields.shape[: -self._axes]))
        for now, span, number in kicks.schedule(start, float(time)):
            state = self._advance(problem, state, now, span)
            state = state if number is None else kicks.add(state, number)
        return state.reshape(fields.shape)

    def trajectory(
        self,
        fields: Fields,
        times: Iterable[float],
        dt: float | None = None,
        *,
        start: float = 0.0,
        seed: Seed = None,
    ) -> Fields:
        """The fields at each of `times` after `start`, with axes (..., time, [channel,] y, x)."""
        moments = [0.0, *map(float, times)]
        if not (len(moments) > 1 and (np.diff(moments) >= 0).all()):
            raise FieldgenError("times must hold at least one time, none negative, in rising order.")
        snapshots = []
        for earlier, later in pairwise(moments):
            fields = self.solve(fields, later - earlier, dt, start=start + earlier, seed=seed)
            snapshots.append(fields)
        library = library_of(fields)  # The first snapshots may be arrays, if no parameter has acted yet.
        return library.stack([tracking(each, [fields]) for each in snapshots], -1 - self._axes)

    def tendency(self, fields: Fields, time: float = 0.0) -> Fields:
        """∂/∂t of the fields at `time`, without the random part of the forcing."""
        fields = self._as_fields(fields)
        problem = self._problem((fields.shape[-2], fields.shape[-1]), None)
        if self.unsteady:
            forcing = on_grid(self._mean_forcing, problem.grid, len(self.channels), time)
            problem = problem.with_forcing(forcing[None])
        state = fields.reshape(-1, len(self.channels), *problem.grid.shape)
        return _backends.tendency(problem, state).reshape(fields.shape)

    @cached_property
    def unsteady(self) -> bool:
        """Whether the forcing, or the mean of a random one, is a function of time."""
        return is_unsteady(self._mean_forcing)

    @property
    def _mean_forcing(self) -> Any:
        return self.forcing.mean if isinstance(self.forcing, RandomForcing) else self.forcing

    @property
    def _axes(self) -> int:
        """The axes of one field."""
        return 2 if len(self.channels) == 1 else 3

    def _as_fields(self, fields: Fields) -> Fields:
        count = len(self.channels)
        fields = as_fields(fields, next(iter(self.channels)) if count == 1 else "state")
        if count > 1 and fields.shape[-3:-2] != (count,):
            raise FieldgenError(
                f"The state has shape {tuple(fields.shape)}. It needs axes (..., channel, y, x), "
                f"with the {count} channels {', '.join(self.channels)}."
            )
        return fields

    def _advance(self, problem: Problem, fields: Fields, start: float, time: float) -> Fields:
        parts = legs(self._mean_forcing, problem, start, time) if self.unsteady else [(problem, time)]
        for part, span in parts:
            before, fields, start = fields, _backends.advance(part, fields, span), start + span
            self._check_stable(part, tracking(before, [fields]), fields, span, start)
        return fields

    def _problem(self, shape: tuple[int, int], dt: float | None) -> Problem:
        if (problem := self._latest.get((shape, dt))) is None:
            grid, steady = Grid(shape, as_sides(self.length)), None if self.unsteady else self._mean_forcing
            problem = _discretise.problem(self, grid, dt, steady)
            self._latest.clear()
            if not problem.tensors:  # An optimiser changes them in place, and a backward pass uses them up.
                self._latest[shape, dt] = problem
        return problem

    def _check_steps(self, time: float, dt: float | None, start: float) -> None:
        check_constant(time=time, dt=dt, start=start)
        check_not_negative(time=time, start=start)
        if dt is None and self.advects and self.unsteady:
            raise FieldgenError(
                "The forcing varies in time, and cfl cannot tell how fast. Give a dt that resolves both the "
                "forcing and the flow: to solve, or from a System's fixed_step."
            )
        if dt is not None:
            check_positive(dt=dt)
        name, step = ("longest_step", as_number(self.longest_step)) if dt is None else ("dt", dt)
        if step is None and not self.advects:
            raise FieldgenError(
                "Nothing sets the step. Give the equation a longest_step, or give solve a dt."
            )
        if step is not None and time / step >= MOST_STEPS:
            raise FieldgenError(
                f"{name} is {step:g}, so time {time:g} takes {time / step:.0e} steps. Raise {name}."
            )

    def _check_stable(self, problem: Problem, start: Fields, result: Fields, time: float, end: float) -> None:
        sizes = norm(result)
        stable = library_of(result).isfinite(sizes).all()
        for index in map(list(self.channels).index, self.bounded):
            supply = time * float(norm(problem.forcing[:, index]).max())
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
            f"The simulation of {self.name} on a {rows}×{columns} grid {fault} before time {end:g}. "
            f"Lower {remedy}."
        )
