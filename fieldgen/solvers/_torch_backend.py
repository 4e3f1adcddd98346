"""The scheme in torch: any grid, any device, and differentiable.

With a given `dt` the host never waits for the device. Otherwise it waits once a leg, to learn how many
steps are left.
"""

import math
from functools import partial

import torch
from torch import Tensor

from fieldgen.solvers import _scheme
from fieldgen.solvers._scheme import Problem


def advance(problem: Problem, vorticity: Tensor, time: float) -> Tensor:
    """Advance fields (batch, y, x). A field that blows up comes back as NaN."""
    stepper = _Stepper(problem, vorticity)
    state = torch.fft.rfft2(vorticity)
    if problem.dt is not None:
        state = _equal_steps(stepper, state, time, problem.dt)
    else:
        state = _adaptive_steps(stepper, state, time)
    return torch.fft.irfft2(state, problem.grid.shape)


def _equal_steps(stepper: "_Stepper", state: Tensor, time: float, dt: float) -> Tensor:
    count = max(1, math.ceil(time / dt * _scheme.SLACK))
    weights = stepper.weights(torch.tensor(time / count, dtype=torch.float64, device=state.device))
    for _ in range(count):
        state = stepper.step(state, weights)
    return state


def _adaptive_steps(stepper: "_Stepper", state: Tensor, time: float) -> Tensor:
    remaining = torch.full((len(state), 1, 1), time, dtype=torch.float64, device=state.device)
    while True:
        counts = (remaining * stepper.frequency(state) * _scheme.SLACK).ceil().clamp(min=1) * (remaining > 0)
        fewest, most = torch.stack(counts.aminmax()).tolist()
        if not most < _scheme.MOST_STEPS:
            return torch.where(counts < _scheme.MOST_STEPS, state, math.nan)
        step = remaining / counts.clamp(min=1)
        weights = stepper.weights(step)
        for index in range(min(int(most), _scheme.LEG)):
            stepped = stepper.step(state, weights)
            state = stepped if index < fewest else torch.where(index < counts, stepped, state)
        if most <= _scheme.LEG:
            return state
        remaining = step * (counts - _scheme.LEG).clamp(min=0)


class _Stepper:
    """A problem's multipliers, on the device and in the precision of some fields."""

    def __init__(self, problem: Problem, like: Tensor) -> None:
        grid = problem.grid
        self.problem = problem
        self.convert = partial(torch.as_tensor, dtype=like.dtype.to_complex(), device=like.device)
        self.to_velocity = self.convert(grid.to_velocity * grid.retained)[:, None]
        self.to_advection = self.convert(grid.to_advection)
        self.forcing_hat = self.convert(problem.forcing_hat)
        self.linear = torch.as_tensor(problem.linear, device=like.device)

    def velocity(self, state: Tensor) -> Tensor:
        return torch.fft.irfft2(self.to_velocity * state, self.problem.grid.shape)

    def nonlinear(self, state: Tensor) -> Tensor:
        u, v = self.velocity(state)
        normal = torch.fft.rfft2(torch.addcmul(v * v, u, u, value=-1))
        shear = torch.fft.rfft2(u * v)
        return self.forcing_hat.addcmul(self.to_advection[0], normal).addcmul(self.to_advection[1], shear)

    def frequency(self, state: Tensor) -> Tensor:
        """The steps per unit time that each field needs, or NaN once it has blown up."""
        u, v = self.velocity(state.detach())
        last_ky, last_kx = self.problem.grid.last_wavenumbers
        rate = (u.abs() * last_kx + v.abs() * last_ky).amax(dim=(-2, -1), keepdim=True).double()
        return _scheme.step_frequency(rate, self.problem.acceleration, self.problem.cfl)

    def weights(self, step: Tensor) -> list[Tensor]:
        z = self.linear * step
        half = torch.exp(z / 2)
        small = z > -_scheme.SERIES_BELOW
        near, far = _scheme.phi_by_series(z), _scheme.phi_by_recurrence(z, half * half)
        first, second, third = (torch.where(small, a, b) for a, b in zip(near, far, strict=True))
        return [self.convert(weight) for weight in _scheme.step_weights(step, half, (first, second, third))]

    def step(self, state: Tensor, weights: list[Tensor]) -> Tensor:
        half, gain, opening, middle, closing = weights
        decayed = half * state
        at_start = self.nonlinear(state)
        a = decayed.addcmul(gain, at_start)
        at_a = self.nonlinear(a)
        at_b = self.nonlinear(decayed.addcmul(gain, at_a))
        at_c = self.nonlinear((half * a).addcmul(gain, 2 * at_b - at_start))
        return (half * decayed).addcmul(opening, at_start).addcmul(middle, at_a + at_b).addcmul(closing, at_c)
