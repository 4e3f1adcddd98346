"""The scheme in torch: any grid, any device, and differentiable.

With equal steps the host never waits for the device. Otherwise it waits once a leg, to learn how many
steps are left.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fieldgen.solvers import _scheme
from fieldgen.solvers._pointwise import apply
from fieldgen.solvers._scheme import Problem


def advance(problem: Problem, fields: Tensor, time: float) -> Tensor:
    """Advance fields (batch, channel, y, x). A field that blows up comes back as NaN."""
    stepper = _Stepper(problem, fields)
    state = torch.fft.rfft2(fields)
    if problem.equal_step:
        state = _equal_steps(stepper, state, time, problem.equal_step)
    else:
        state = _adaptive_steps(stepper, state, time)
    return torch.fft.irfft2(state, problem.grid.shape)


def _equal_steps(stepper: "_Stepper", state: Tensor, time: float, dt: float) -> Tensor:
    varies = stepper.problem.forced_steps
    count = varies or max(1, math.ceil(time / dt * _scheme.SLACK))
    weights = stepper.weights(
        torch.tensor(time / count, dtype=torch.float64, device=state.device), time / count
    )
    for index in range(1, count + 1):
        forcings = stepper.forcings[2 * index - 2 : 2 * index + 1] if varies else stepper.forcings * 3
        state = stepper.step(state if index % _scheme.LEG else stepper.kept_real(state), weights, forcings)
    return state


def _adaptive_steps(stepper: "_Stepper", state: Tensor, time: float) -> Tensor:
    remaining = torch.full((len(state), 1, 1, 1), time, dtype=torch.float64, device=state.device)
    while True:
        counts = (remaining * stepper.frequency(state) * _scheme.SLACK).ceil().clamp(min=1) * (remaining > 0)
        step = remaining / counts.clamp(min=1)
        fewest, most, longest = (one.item() for one in (*counts.aminmax(), step.max()))
        if not most < _scheme.MOST_STEPS:
            return torch.where(counts < _scheme.MOST_STEPS, state, math.nan)
        weights = stepper.weights(step, longest)
        for index in range(min(int(most), _scheme.LEG)):
            stepped = stepper.step(state, weights, stepper.forcings * 3)
            state = stepped if index < fewest else torch.where(index < counts, stepped, state)
        if most <= _scheme.LEG:
            return state
        state, remaining = stepper.kept_real(state), step * (counts - _scheme.LEG).clamp(min=0)


def _multiply(matrix: list[dict[int, Tensor]], spectra: Sequence[Tensor]) -> list[Tensor]:
    sums = []
    for row in matrix:
        (first, multiplier), *rest = row.items()
        total = multiplier * spectra[first]
        for column, multiplier in rest:
            total = total.addcmul(multiplier, spectra[column])
        sums.append(total)
    return sums


class _Stepper:
    """A problem's multipliers, on the device and in the precision of some fields."""

    def __init__(self, problem: Problem, like: Tensor) -> None:
        self.problem = problem
        self.convert = partial(torch.as_tensor, dtype=like.dtype.to_complex(), device=like.device)
        self.to_fields, self.to_terms = self._sparse("to_fields"), self._sparse("to_terms")
        self.constants = torch.as_tensor(problem.with_gradient("constants")).to(like).unbind()
        forcing = problem.tensors.get("forcing")
        self.forcings = self.convert(
            problem.forcing_hat if forcing is None else torch.fft.rfft2(forcing)
        ).unbind()
        self.grows = bool((problem.linear.real > 0).any())
        self.linear = torch.as_tensor(problem.with_gradient("linear"), device=like.device)

    def _sparse(self, name: str) -> list[dict[int, Tensor]]:
        """For each row of a matrix, its multipliers that are not zero, or else its first."""
        matrix = self.problem.with_gradient(name)
        if isinstance(matrix, Tensor):  # A multiplier that is zero may still have a gradient.
            return [dict(enumerate(row)) for row in self.convert(matrix)]
        used = [np.flatnonzero(row.any(axis=(1, 2))).tolist() or [0] for row in matrix]
        return [{j: self.convert(row[j]) for j in columns} for row, columns in zip(matrix, used, strict=True)]

    def fields(self, state: Tensor, count: int | None = None) -> list[Tensor]:
        spectra = _multiply(self.to_fields[:count], state.unbind(1))
        return [torch.fft.irfft2(spectrum, self.problem.grid.shape) for spectrum in spectra]

    def nonlinear(self, state: Tensor, forcing: Tensor) -> Tensor:
        fields = self.fields(state)
        results = self.problem.program.run(fields, self.constants, partial(apply, torch))
        terms = _multiply(self.to_terms, [torch.fft.rfft2(result.expand_as(fields[0])) for result in results])
        return forcing + (torch.stack(terms, 1) if len(terms) > 1 else terms[0][:, None])

    def frequency(self, state: Tensor) -> Tensor:
        """The steps per unit time that each field needs, or NaN once it has blown up."""
        problem = self.problem
        u, v = self.fields(state.detach(), 2)
        last_ky, last_kx = problem.grid.last_wavenumbers
        rate = (u.abs() * last_kx + v.abs() * last_ky).amax(dim=(-2, -1)).double().view(-1, 1, 1, 1)
        return _scheme.step_frequency(rate, problem.acceleration, problem.cfl).clamp(
            min=1 / problem.longest_step
        )

    def weights(self, step: Tensor, longest: float) -> list[Tensor]:
        weights = _scheme.weights_for(self.linear, step, longest * self.problem.stiffness)
        return [self.convert(weight) for weight in weights]

    def kept_real(self, state: Tensor) -> Tensor:
        """Round-off gives a field an imaginary part, which no nonlinear term sees and so none keeps small."""
        return torch.fft.rfft2(torch.fft.irfft2(state, self.problem.grid.shape)) if self.grows else state

    def step(self, state: Tensor, weights: list[Tensor], forcings: Sequence[Tensor]) -> Tensor:
        half, gain, opening, middle, closing = weights
        early, halfway, late = forcings
        decayed = half * state
        at_start = self.nonlinear(state, early)
        a = decayed.addcmul(gain, at_start)
        at_a = self.nonlinear(a, halfway)
        at_b = self.nonlinear(decayed.addcmul(gain, at_a), halfway)
        at_c = self.nonlinear((half * a).addcmul(gain, 2 * at_b - at_start), late)
        return (half * decayed).addcmul(opening, at_start).addcmul(middle, at_a + at_b).addcmul(closing, at_c)
