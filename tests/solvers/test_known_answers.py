import numpy as np
import pytest

from fieldgen.solvers import NavierStokes2D, random_vorticity, resample

SHAPE = (32, 48)


def energy(solver, vorticity):
    u, v = solver.velocity(vorticity)
    return (u**2 + v**2).mean() / 2


def band_limited(seed=0):
    """A flow that lies wholly in the retained modes of SHAPE."""
    return resample(resample(random_vorticity(SHAPE, seed=seed), 16), SHAPE)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 3e-6)])
def test_taylor_green_decays_exactly_on_a_rectangle(solve, mesh, dtype, tolerance):
    y, x = mesh(SHAPE, (3.0, 5.0))
    ky, kx = 2 * np.pi / 3, 4 * np.pi / 5
    initial = np.sin(ky * y) * np.cos(kx * x)
    final = solve(NavierStokes2D(0.02, 0.1, length=(3, 5)), initial.astype(dtype), 2.0)
    assert final.dtype == dtype
    np.testing.assert_allclose(final, initial * np.exp(-2 * (0.02 * (kx**2 + ky**2) + 0.1)), atol=tolerance)


@pytest.mark.parametrize("wavenumber", [4, 14], ids=["retained", "dealiased"])
def test_laminar_kolmogorov_flow_spins_up_from_rest(solve, mesh, wavenumber):
    y, _ = mesh(SHAPE)
    solver = NavierStokes2D(0.2, 0.1, lambda x, y: -4 * np.cos(wavenumber * y))
    rate = 0.2 * wavenumber**2 + 0.1
    for time in (0.3, 20.0):
        expected = -4 * np.cos(wavenumber * y) * -np.expm1(-rate * time) / rate
        np.testing.assert_allclose(solve(solver, np.zeros(SHAPE), time), expected, atol=1e-13)


def test_a_manufactured_steady_state_balances_advection(solve, mesh):
    y, x = mesh(SHAPE)
    # The stream function sin x + cos 2y has u = −2 sin 2y and v = −cos x.
    vorticity = np.sin(x) + 4 * np.cos(2 * y)
    advection = 6 * np.sin(2 * y) * np.cos(x)
    solver = NavierStokes2D(0.1, forcing=advection + 0.1 * (np.sin(x) + 16 * np.cos(2 * y)))
    np.testing.assert_allclose(solve(solver, vorticity, 1.0), vorticity, atol=1e-12)
    np.testing.assert_allclose(solver.velocity(vorticity), [-2 * np.sin(2 * y), -np.cos(x)], atol=1e-13)


def test_the_order_in_time_is_four(solve):
    solver, initial = NavierStokes2D(0.02, 0.1, band_limited(1)), band_limited()
    converged = solve(solver, initial, 0.4, dt=0.001)
    steps = [0.04, 0.02, 0.01]
    errors = [np.linalg.norm(solve(solver, initial, 0.4, dt=dt) - converged) for dt in steps]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(4, abs=0.15)


def test_convergence_in_space_is_spectral():
    def on(side):
        return resample(NavierStokes2D(0.02).solve(resample(band_limited(), side), 1.0, dt=0.005), 16)

    errors = np.array([np.linalg.norm(on(side) - on(128)) for side in (32, 48, 64, 80)])
    assert (errors[1:] < errors[:-1] / 10).all()


def test_a_pair_with_its_positive_vortex_to_the_north_moves_east(solve, mesh):
    y, x = mesh((80, 96))

    def vortex(centre):
        return 3 / (np.pi * 0.05) * np.exp(-((x - 2) ** 2 + (y - centre) ** 2) / 0.05)

    final = solve(NavierStokes2D(2e-3), vortex(np.pi + 0.5) - vortex(np.pi - 0.5), 1.0)
    # Each moves the other at Γ / (2π d), less Γ d / (2 area) for their periodic images; Γ = 3, d = 1.
    # That is for point vortices: cores of finite size are a few per cent slower.
    assert np.average(x, weights=final**2) - 2 == pytest.approx(
        3 / (2 * np.pi) - 3 / (8 * np.pi**2), rel=0.05
    )
    assert np.average(y, weights=final**2) == pytest.approx(np.pi, abs=0.01)


def test_energy_and_enstrophy_are_conserved_without_viscosity(solve):
    solver, initial = NavierStokes2D(0, cfl=0.1), band_limited()
    final = solve(solver, initial, 1.0)
    assert np.linalg.norm(final - initial) > 0.5 * np.linalg.norm(initial)
    assert energy(solver, final) == pytest.approx(energy(solver, initial), rel=1e-8)
    assert (final**2).mean() == pytest.approx((initial**2).mean(), rel=1e-8)


def test_the_energy_budget_closes_with_forcing_and_drag():
    forcing = band_limited(1)
    solver = NavierStokes2D(0.01, 0.2, forcing)
    before, now, after = solver.trajectory(band_limited(), [0.499, 0.5, 0.501], dt=1e-3)
    power = (np.array(solver.velocity(now)) * solver.velocity(forcing)).sum(axis=0).mean()
    expected = power - 0.01 * (now**2).mean() - 0.4 * energy(solver, now)
    assert (energy(solver, after) - energy(solver, before)) / 0.002 == pytest.approx(expected, rel=1e-5)


def test_the_enstrophy_budget_closes_with_forcing_and_drag():
    forcing = band_limited(1)
    solver = NavierStokes2D(0.01, 0.2, forcing)
    before, now, after = solver.trajectory(band_limited(), [0.499, 0.5, 0.501], dt=1e-3)
    ky, kx = (np.fft.fftfreq(side, 1 / side) for side in SHAPE)
    gradient_squared = ((ky[:, None] ** 2 + kx**2) * abs(np.fft.fft2(now, norm="forward")) ** 2).sum()
    expected = (forcing * now).mean() - 0.01 * gradient_squared - 0.2 * (now**2).mean()
    assert (after**2 - before**2).mean() / 0.004 == pytest.approx(expected, rel=1e-5)


def test_a_forced_flow_from_rest_takes_safe_steps(solve):
    forcing, rest = band_limited(), np.zeros(SHAPE)
    converged = NavierStokes2D(0.01, forcing=forcing, cfl=0.3).solve(rest, 2.0)
    final = solve(NavierStokes2D(0.01, forcing=forcing), rest, 2.0)
    assert np.linalg.norm(final - converged) < 5e-3 * np.linalg.norm(converged)
