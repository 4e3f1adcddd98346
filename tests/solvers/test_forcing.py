"""Forcing that varies in time, and random forcing."""

import numpy as np
import pytest
import torch

from fieldgen import FieldgenError
from fieldgen.solvers import Equation, NavierStokes2D, RandomForcing, equations, random_vorticity

SHAPE = (16, 24)
FLOW = random_vorticity(SHAPE, seed=0)
STIRRING = RandomForcing(0.3, (2, 4), interval=0.05)


def exact(x, y, t):
    """The last wave is too short for the nonlinear term."""
    return np.cos(3 * t) * np.cos(x) + np.sin(2 * t) * np.cos(2 * y) + np.sin(t) * np.cos(10 * x)


def source(x, y, t):
    """∂ω/∂t + u·∇ω − ∇²ω / 10 of `exact`."""
    a, b = np.cos(3 * t), np.sin(2 * t)
    waves = (a / 10 - 3 * np.sin(3 * t)) * np.cos(x) + (2 * np.cos(2 * t) + 0.4 * b) * np.cos(2 * y)
    return waves + (np.cos(t) + 10 * np.sin(t)) * np.cos(10 * x) - 1.5 * a * b * np.sin(x) * np.sin(2 * y)


def test_a_varying_forcing_gives_a_manufactured_solution_to_fourth_order(solve, mesh):
    (y, x), solver, steps = mesh(SHAPE), NavierStokes2D(0.1, forcing=source), [1 / 10, 1 / 20, 1 / 40]
    errors = [abs(solve(solver, exact(x, y, 2), 1, dt, start=2) - exact(x, y, 3)).max() for dt in steps]
    assert errors[-1] < 1e-7
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(4, abs=0.2)


def test_the_time_runs_on_through_a_long_trajectory(mesh):
    (y, x), times = mesh(SHAPE), np.array([0, 0.1, 15.0])
    solver = NavierStokes2D(0.1, forcing=lambda x, y, t: np.cos(3 * t) * np.cos(x))
    # The solution of a′ = cos 3t − a / 10.
    amplitudes = (0.1 * np.cos(3 * times) + 3 * np.sin(3 * times) - 0.1 * np.exp(-times / 10)) / 9.01
    found = solver.trajectory(0 * x, times, dt=0.01)
    np.testing.assert_allclose(found, amplitudes[:, None, None] * np.cos(x + 0 * y), atol=1e-8)


def test_random_forcing_puts_in_energy_at_its_rate(solve):
    solver = NavierStokes2D(0, forcing=STIRRING, length=(5, 7))
    u, v = solver.velocity(solve(solver, np.zeros((128, *SHAPE)), 0.3, seed=0))
    energies = (u**2 + v**2).mean(axis=(1, 2)) / 2
    assert energies.std() / 128**0.5 < 0.025 * energies.mean()
    assert energies.mean() == pytest.approx(0.3 * 0.3, rel=0.07)


def test_each_forced_mode_settles_at_the_variance_of_its_own_langevin_equation():
    forcing = RandomForcing([0, 2], (1, 2), interval=0.1, mean=[3, 0])
    channels = {"a": "scalar", "b": "scalar"}
    equation = Equation(
        linear=lambda k: [-1, -k.squared], pointwise=lambda a, b: [0, 0], channels=channels, forcing=forcing
    )
    a, b = equation.solve(np.zeros((400, 2, *SHAPE)), 2, dt=1, seed=0).swapaxes(0, 1)
    np.testing.assert_allclose(a, 3 * -np.expm1(-2))
    power = (abs(np.fft.fft2(b, norm="forward")) ** 2).mean(axis=0)
    # Twelve modes share the input of mean square, which is twice the rate.
    for mode, decay in {(0, 1): 1, (1, 0): 1, (-1, 1): 2, (2, 0): 4}.items():
        assert power[mode] == pytest.approx(4 / 12 / (2 * decay), rel=0.15)
    assert power[1, 2] < 1e-25


def test_the_noise_depends_on_the_seed_and_not_on_the_batch_or_the_back_end(solve):
    solver, batch = NavierStokes2D(forcing=STIRRING), np.stack([FLOW, FLOW, 3 * FLOW])
    together, own = solve(solver, batch, 0.2, seed=5), solve(solver, batch, 0.2, seed=[7, 5, 9])
    assert abs(together[0] - together[1]).max() > 0.1
    assert abs(together[0] - own[0]).max() > 0.1
    np.testing.assert_allclose(solve(solver, batch[:2], 0.2, seed=5), together[:2], atol=1e-12)
    np.testing.assert_allclose(own[1], together[0], atol=1e-12)
    np.testing.assert_allclose(own[2], solve(solver, batch[2], 0.2, seed=9), atol=1e-12)


def test_the_noise_does_not_depend_on_the_steps_the_snapshots_or_the_grid():
    solver, rest = NavierStokes2D(forcing=RandomForcing(1e-8, (2, 4), interval=0.05)), np.zeros(SHAPE)
    whole = solver.solve(rest, 0.3, seed=1)
    others = (
        solver.solve(rest, 0.3, dt=0.01, seed=1),
        solver.trajectory(rest, [0.01, 0.075, 0.1, 0.175, 0.3], seed=1)[-1],
        solver.solve(solver.solve(rest, 0.1, seed=1), 0.2, start=0.1, seed=1),
        solver.solve(np.zeros((32, 24)), 0.3, seed=1)[::2],
    )
    np.testing.assert_allclose(others, [whole] * 4, atol=1e-4 * abs(whole).max())


def test_the_back_ends_agree_under_both_kinds_of_forcing_at_once():

    solver = NavierStokes2D(forcing=RandomForcing(0.3, interval=0.05, mean=source))
    by_torch = solver.solve(torch.tensor(FLOW, requires_grad=True), 0.2, 0.02, seed=3)
    np.testing.assert_allclose(solver.solve(FLOW, 0.2, 0.02, seed=3), by_torch.detach(), atol=1e-12)


def test_the_tendency_is_the_right_hand_side(mesh):
    y, x = mesh(SHAPE)
    rate = (exact(x, y, 1 + 1e-6) - exact(x, y, 1 - 1e-6)) / 2e-6
    found = equations.navier_stokes(0.1, forcing=source).tendency(exact(x, y, 1), time=1)
    np.testing.assert_allclose(found, rate, atol=1e-8)


@pytest.mark.parametrize(
    ("forcing", "options", "message"),
    [
        (source, {}, "Give a dt"),
        (lambda x, y, t=0.0: t * x, {"dt": 0.1}, "could vary or be held at 0"),
        (lambda x, y, t: np.random.default_rng().normal(size=x.shape), {"dt": 0.1}, "RandomForcing"),
        (lambda x, y, t: x + (np.nan if t > 0.47 else 0), {"dt": 0.1}, "NaN or infinity at time 0.5"),
        (STIRRING, {}, "seed is None"),
        (STIRRING, {"seed": [1, 2]}, "one for each field"),
        (RandomForcing(1, (4, 7), interval=0.1), {"seed": 0}, "grid resolves 1 to 5"),
        (RandomForcing(1, (0.2, 0.5), interval=0.1), {"seed": 0}, "grid resolves 1 to 5"),
        (RandomForcing([1, 1], interval=0.1), {"seed": 0}, r"2 rate\(s\) for 1 channel"),
    ],
)
def test_a_fault_in_a_forcing_is_named(forcing, options, message):
    with pytest.raises(FieldgenError, match=message):
        NavierStokes2D(forcing=forcing).solve(FLOW, 1, **options)
