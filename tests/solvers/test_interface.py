import subprocess
import sys

import numpy as np
import pytest
import torch

from fieldgen import FieldgenError
from fieldgen.solvers import NavierStokes2D, random_vorticity, resample
from fieldgen.solvers._kernel import _backend

FLOW = random_vorticity((24, 32), seed=0)


@pytest.mark.parametrize("shape", [(16, 24), (40, 32), (48, 128), (96, 64), (72, 80), (256, 16)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_the_kernel_agrees_with_torch(shape, dtype, tolerance):
    noise = np.random.default_rng(0).standard_normal((2, *shape))
    solver = NavierStokes2D(5e-3, 0.1, noise[0], length=(5, 7))
    initial = (random_vorticity(shape, seed=1) + noise[1] / 10 + 0.3).astype(dtype)
    by_torch = solver.solve(torch.tensor(initial, requires_grad=True), 0.6)
    assert by_torch.requires_grad
    np.testing.assert_allclose(solver.solve(initial, 0.6), by_torch.detach(), rtol=0, atol=tolerance)


def test_a_field_does_not_depend_on_its_batch(solve):
    batch = np.stack([FLOW * scale for scale in (1, 3, 0, 0.1)]).reshape(2, 2, *FLOW.shape)
    together = solve(NavierStokes2D(), batch, 1.0)
    for index in np.ndindex(2, 2):
        np.testing.assert_allclose(together[index], solve(NavierStokes2D(), batch[index], 1.0), atol=1e-12)


def test_threads_and_pauses_change_nothing(monkeypatch):
    batch = np.stack([FLOW * scale for scale in (1, 2, 3, 4, 5)])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone = NavierStokes2D().solve(batch, 1.0)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    np.testing.assert_array_equal(NavierStokes2D().solve(batch, 1.0), alone)
    monkeypatch.setattr(_backend, "_POINTS_PER_CALL", 1)
    np.testing.assert_allclose(NavierStokes2D().solve(batch, 1.0), alone, atol=1e-11)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_gradients_match_finite_differences():
    initial = torch.tensor(random_vorticity((16, 24), seed=0), requires_grad=True)
    solver = NavierStokes2D(0.01, 0.1)
    assert torch.autograd.gradcheck(
        lambda field: solver.solve(field, 0.2, dt=0.05), initial, fast_mode=True, check_forward_ad=True
    )


def test_torch_func_transforms_reach_through_solve():
    initial = torch.tensor(FLOW, requires_grad=True)

    def enstrophy(field):
        return NavierStokes2D().solve(field, 0.2).square().mean()

    (expected,) = torch.autograd.grad(enstrophy(initial), initial)
    torch.testing.assert_close(torch.func.grad(enstrophy)(initial.detach()), expected)


@pytest.mark.parametrize("shape", [(24, 32), (15, 22)], ids=["kernel", "torch"])
@pytest.mark.parametrize(
    ("convert", "dtype"),
    [
        (lambda field: field.tolist(), np.float64),
        (lambda field: field.astype(int), np.float64),
        (lambda field: field.astype(">f4")[::-1, ::-1], np.float32),
        (lambda field: np.asfortranarray(field, np.float16), np.float32),
        (lambda field: torch.tensor(field), torch.float64),
        (lambda field: torch.tensor(field).bfloat16(), torch.float32),
    ],
)
def test_no_time_returns_the_input_in_its_own_kind(shape, convert, dtype):
    given = convert(np.random.default_rng(0).normal(0, 3, shape))
    result = NavierStokes2D().solve(given, 0)
    assert result.dtype == dtype
    np.testing.assert_allclose(result, given.double() if torch.is_tensor(given) else given, atol=1e-5)


def test_the_input_and_the_floating_point_mode_are_left_alone(solve):
    given = FLOW.copy()
    solve(NavierStokes2D(), given, 0.5)
    np.testing.assert_array_equal(given, FLOW)
    assert np.float64(1e-308) / 100 > 0


def test_an_empty_batch_stays_empty():
    assert NavierStokes2D().solve(np.empty((0, 16, 24)), 1.0).shape == (0, 16, 24)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_a_trajectory_holds_the_solution_at_each_time(convert):
    solver, batch = NavierStokes2D(), convert(np.stack([FLOW, -FLOW]))
    snapshots = solver.trajectory(batch, [0, 0.2, 0.5], dt=0.02)
    assert snapshots.shape == (2, 3, *FLOW.shape)
    np.testing.assert_allclose(snapshots[:, 2], solver.solve(batch, 0.5, dt=0.02), atol=1e-12)
    np.testing.assert_allclose(solver.velocity(batch)[1][0], solver.velocity(FLOW)[1], atol=1e-12)


@pytest.mark.parametrize(("time", "fault"), [(100.0, "stopped being finite"), (1.5, "became unstable")])
def test_a_step_that_is_too_long_is_named(solve, time, fault):
    with pytest.raises(FieldgenError, match=rf"viscosity 0.001 .* {fault} .* Lower dt from 0.5"):
        solve(NavierStokes2D(1e-3), FLOW * 1.5, time, dt=0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NavierStokes2D(-1e-3), "viscosity is -0.001"),
        (lambda: NavierStokes2D("low"), "viscosity is 'low'"),
        (lambda: NavierStokes2D(drag=np.nan), "drag is nan"),
        (lambda: NavierStokes2D(length=(1, 0)), "length is 0"),
        (lambda: NavierStokes2D(length=(1, 2, 3)), "one side, or two"),
        (lambda: NavierStokes2D(length=torch.tensor(1.0, requires_grad=True)), "no gradient reaches it"),
        (lambda: NavierStokes2D().solve(FLOW, torch.tensor(1.0)), "time is a tensor"),
        (lambda: NavierStokes2D(forcing=FLOW.T).solve(FLOW, 1), r"forcing has shape \(32, 24\)"),
        (lambda: NavierStokes2D(forcing=FLOW * np.nan).solve(FLOW, 1), "forcing holds NaN"),
        (lambda: NavierStokes2D(forcing=lambda y: y).solve(FLOW, 1), "function of the arrays x and y"),
        (lambda: NavierStokes2D().solve(FLOW, -1), "time is -1"),
        (lambda: NavierStokes2D().solve(FLOW, 1, dt=0), "dt is 0"),
        (lambda: NavierStokes2D().solve(FLOW, 1, dt=1e-12), "Raise dt"),
        (lambda: NavierStokes2D().solve(FLOW[0], 1), r"shape \(32,\)"),
        (lambda: NavierStokes2D().solve(FLOW * 1j, 1), "real numbers"),
        (lambda: NavierStokes2D().solve(FLOW * np.nan, 1), "holds NaN"),
        (lambda: NavierStokes2D().solve(np.ma.masked_less(FLOW, 0), 1), "holds NaN"),
        (lambda: NavierStokes2D().trajectory(FLOW, [2, 1]), "rising order"),
        (lambda: random_vorticity(2.5, seed=0), "shape is 2.5"),
        (lambda: random_vorticity(16, seed=0, top_speed=0), "top_speed is 0"),
        (lambda: resample(FLOW[0], 16), r"shape \(32,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(FieldgenError, match=message):
        call()


def test_random_vorticity_has_the_stated_speed_and_spectrum():
    fields = np.stack([random_vorticity((32, 48), seed=seed, top_speed=3) for seed in range(400)])
    np.testing.assert_allclose(np.hypot(*NavierStokes2D().velocity(fields)).max(axis=(1, 2)), 3)
    np.testing.assert_allclose(fields.mean(axis=(1, 2)), 0, atol=1e-14)
    k = np.arange(2, 13)
    measured = np.sqrt((abs(np.fft.rfft2(fields)[:, 0, k]) ** 2).mean(axis=0))
    ratios = measured / (k * np.exp(-((np.log(k) - np.log(3) - 0.25) ** 2) / 0.5) / k**2)
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.1)


@pytest.mark.parametrize("shape", [(8, 12), (9, 11), (40, 50)])
def test_resample_keeps_the_waves_that_fit(mesh, shape):
    def waves(shape):
        y, x = mesh(shape)
        return 1 + np.sin(3 * y - 5 * x) + np.cos(y + 2 * x + 1)

    too_short = np.cos(6 * mesh((24, 32))[1]) * (shape[1] <= 12)
    np.testing.assert_allclose(resample(waves((24, 32)) + too_short, shape), waves(shape), atol=1e-13)


def test_arrays_are_solved_without_importing_torch():
    script = (
        "import sys, numpy; from fieldgen.solvers import NavierStokes2D;"
        "NavierStokes2D().solve(numpy.eye(16), 0.1); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
