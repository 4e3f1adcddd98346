"""Known answers for the equations beside Navier–Stokes. All share one rectangle, and so compile once."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.special import ellipj, ellipk

from fieldgen import FieldgenError
from fieldgen.solvers import NavierStokes2D, equations, random_vorticity, resample

SHAPE = (16, 24)
FLOW, OTHER = (resample(resample(random_vorticity(SHAPE, seed=seed), 8), SHAPE) for seed in (0, 1))
# Each equation with a start, and a time by which its nonlinear term has changed that start.
CASES = {
    "beta_plane": (equations.navier_stokes(0.02, beta=3), FLOW, 0.5),
    "passive_scalar": (equations.passive_scalar(0.02, 0.03, gradient=1), np.stack([FLOW, OTHER]), 0.5),
    "sqg": (equations.sqg(0.02), FLOW / 2, 0.5),
    "kuramoto_sivashinsky": (equations.kuramoto_sivashinsky(length=(20, 28)), FLOW / 2, 1.0),
    "gray_scott": (
        equations.gray_scott(length=(0.2, 0.3)),
        np.stack([0.5 + FLOW / 20, 0.3 + OTHER / 20]),
        20,
    ),
    "swift_hohenberg": (equations.swift_hohenberg(0.3, 0.5, length=(20, 28)), FLOW / 4, 1.0),
    "cahn_hilliard": (equations.cahn_hilliard(length=(20, 28)), FLOW / 6, 1.0),
}
each_equation = pytest.mark.parametrize(("equation", "start", "time"), CASES.values(), ids=CASES)


@each_equation
def test_the_order_in_time_is_four(equation, start, time):
    converged, steps = equation.solve(start, time, time / 1024), time / np.array([32, 64, 128])
    errors = [np.linalg.norm(equation.solve(start, time, dt) - converged) for dt in steps]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(4, abs=0.2)


@each_equation
def test_torch_agrees_with_the_kernel_and_its_gradient_with_a_difference(equation, start, time):
    tensor, direction = torch.tensor(start, requires_grad=True), 1e-6 * np.roll(start, 3, -1)
    np.testing.assert_allclose(equation.solve(tensor, time).detach(), equation.solve(start, time), atol=1e-11)
    (gradient,) = torch.autograd.grad(equation.solve(tensor, time, time / 8).pow(4).sum(), tensor)
    above, below = (
        (equation.solve(start + each, time, time / 8) ** 4).sum() for each in (direction, -direction)
    )
    assert (gradient.numpy() * direction).sum() == pytest.approx((above - below) / 2, rel=1e-5)


@pytest.mark.gpu
@each_equation
def test_cuda_agrees_with_the_kernel(equation, start, time):
    on_gpu = equation.solve(torch.tensor(start, device="cuda"), time)
    np.testing.assert_allclose(on_gpu.cpu(), equation.solve(start, time), atol=1e-10)


@each_equation
def test_an_unstable_step_is_named(equation, start, time):
    with pytest.raises(
        FieldgenError, match=rf"{equation.name} on a 16×24 grid .* Lower dt from {4 * time:g}"
    ):
        equation.solve(10 * start, 80 * time, dt=4 * time)


def test_a_rossby_wave_travels_west_at_beta_over_k_squared(solve, mesh):
    y, x = mesh(SHAPE)
    final = solve(NavierStokes2D(0.01, beta=3), np.cos(2 * x + y), 2.0)
    np.testing.assert_allclose(final, np.exp(-0.1) * np.cos(2 * (x + 2 * 3 / 5) + y), atol=1e-13)


def test_a_scalar_that_starts_as_the_vorticity_follows_it(solve):
    vorticity, scalar = solve(equations.passive_scalar(0.02, 0.02), np.stack([FLOW, FLOW]), 1.0)
    np.testing.assert_allclose([vorticity, scalar], [NavierStokes2D(0.02).solve(FLOW, 1.0)] * 2, atol=1e-11)


def test_a_jet_draws_the_scalar_down_its_gradient(solve, mesh):
    _, x = mesh(SHAPE)
    # The vorticity cos x has v = sin x, so ∂θ/∂t = −2 sin x − θ / 10.
    _, scalar = solve(equations.passive_scalar(0, 0.1, gradient=2), np.stack([np.cos(x), 0 * x]), 3.0)
    np.testing.assert_allclose(scalar, 20 * np.expm1(-0.3) * np.sin(x), atol=1e-12)


def test_sqg_keeps_its_variance_and_its_energy():
    final = equations.sqg(0).solve(FLOW, 1, dt=1e-3)
    assert np.linalg.norm(final - FLOW) > 0.5 * np.linalg.norm(FLOW)
    k = np.hypot(*np.meshgrid(*(np.fft.fftfreq(side, 1 / side) for side in SHAPE), indexing="ij")).clip(1)
    for weight in (1, 1 / k):
        before, after = ((weight * abs(np.fft.fft2(field)) ** 2).sum() for field in (FLOW, final))
        assert after == pytest.approx(before, rel=1e-8)


def test_sqg_advects_with_its_own_velocity(mesh):
    y, x = mesh(SHAPE)
    # The stream function sin x + cos(2y) / 2 has u = −sin 2y and v = −cos x.
    buoyancy = np.sin(x) + np.cos(2 * y)
    rate = (equations.sqg(0).solve(buoyancy, 1e-6) - buoyancy) / 1e-6
    np.testing.assert_allclose(rate, -np.cos(x) * np.sin(2 * y), atol=1e-5)


@pytest.mark.parametrize(
    ("equation", "level", "rate"),
    [
        (equations.kuramoto_sivashinsky(0.05, length=(20, 28)), 0, lambda k2: k2 - k2**2 - 0.05),
        (equations.swift_hohenberg(0.3, 0.5, length=(20, 28)), 0, lambda k2: 0.3 - (1 - k2) ** 2),
        (equations.cahn_hilliard(2, 0.9, length=(20, 28)), 0.2, lambda k2: 2 * k2 * (1 - 0.12 - 0.81 * k2)),
    ],
    ids=["kuramoto_sivashinsky", "swift_hohenberg", "cahn_hilliard"],
)
def test_a_small_wave_grows_at_the_linear_rate(mesh, equation, level, rate):
    (y, x), ky, kx = mesh(SHAPE, (20, 28)), 2 * np.pi * 2 / 20, 2 * np.pi * 2 / 28
    wave = 1e-7 * np.cos(ky * y + kx * x)
    final = equation.solve(level + wave, 2.0, dt=0.01)
    np.testing.assert_allclose(final - level, wave * np.exp(2 * rate(ky**2 + kx**2)), atol=1e-12)


def test_a_flame_front_steepens_by_half_its_squared_slope(mesh):
    _, x = mesh(SHAPE)
    # At wavenumber 1 the linear terms cancel, and −½ sin² x less its mean is left.
    rate = (equations.kuramoto_sivashinsky(length=2 * np.pi).solve(np.cos(x), 1e-7) - np.cos(x)) / 1e-7
    np.testing.assert_allclose(rate, np.cos(2 * x) / 4, atol=1e-6)


def test_weak_stripes_saturate_at_landaus_amplitude(mesh):
    _, x = mesh(SHAPE)
    final = equations.swift_hohenberg(0.03, length=2 * np.pi).solve(0.1 * np.cos(x), 300)
    np.testing.assert_allclose(final, np.sqrt(4 * 0.03 / 3) * np.cos(x), atol=1e-4)


def test_a_mixture_keeps_its_mean_and_settles_on_jacobis_layers(mesh):
    # c³ − c = c″ has the solutions √(2m / (1 + m)) sn(x / √(1 + m) | m), which tend to the tanh interface.
    m = 0.8
    period = 4 * ellipk(m) * (1 + m) ** 0.5
    equation, (_, x) = equations.cahn_hilliard(length=(5, period)), mesh(SHAPE, (5, period))
    assert equation.solve(0.2 + FLOW / 6, 30).mean() == pytest.approx(0.2, abs=1e-13)
    layers = (2 * m / (1 + m)) ** 0.5 * ellipj(x / (1 + m) ** 0.5, m)[0]
    np.testing.assert_allclose(equation.solve(np.sin(2 * np.pi * x / period) / 2, 100), layers, atol=3e-4)


def test_a_stirred_gray_scott_reactor_follows_its_ode(solve):
    def reaction(_, state):
        u, v = state
        return [-u * v**2 + 0.04 * (1 - u), u * v**2 - 0.1 * v]

    expected = solve_ivp(reaction, (0, 20), [0.5, 0.25], rtol=1e-11, atol=1e-13).y[:, -1:, None]
    final = solve(equations.gray_scott(), np.ones(SHAPE) * [[[0.5]], [[0.25]]], 20, dt=0.25)
    np.testing.assert_allclose(final, expected * np.ones(SHAPE), atol=1e-7)


def test_each_gray_scott_channel_has_its_own_diffusivity(mesh):
    wave = 1e-7 * np.cos(2 * np.pi * mesh(SHAPE, (0.1, 0.1))[1] / 0.1)
    u, v = equations.gray_scott(length=0.1).solve(np.stack([1 + wave, wave]), 10, dt=0.25)
    k_squared = (2 * np.pi / 0.1) ** 2
    np.testing.assert_allclose(u - 1, wave * np.exp(-10 * (2e-5 * k_squared + 0.04)), atol=1e-12)
    np.testing.assert_allclose(v, wave * np.exp(-10 * (1e-5 * k_squared + 0.1)), atol=1e-12)


def test_an_equation_keeps_nothing_from_another_grid_step_or_parameter():
    equation, start, _ = CASES["sqg"]
    first = equation.solve(start, 0.5)
    assert equation.solve(start[:15], 0.5).shape == (15, 24)
    assert 0 < abs(equation.solve(start, 0.5, dt=0.01) - first).max() < 0.01
    np.testing.assert_array_equal(equation.solve(start, 0.5), first)
    np.testing.assert_array_equal(
        replace(equation, cfl=1).solve(start, 1), equations.sqg(0.02, cfl=1).solve(start, 1)
    )


def test_an_equation_keeps_nothing_from_another_time_or_precision():
    noise, used = np.random.default_rng(0).standard_normal((16, 24)), equations.sqg(0.02)
    for time, dtype in ((0.1, np.float32), (0.2, np.float32), (0.2, np.float64)):
        start = noise.astype(dtype)
        np.testing.assert_array_equal(used.solve(start, time), equations.sqg(0.02).solve(start, time))
