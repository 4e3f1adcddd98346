import numpy as np
import pytest
from scipy.signal import lfilter

from fieldgen.datasets import build_navier_stokes, open_family
from fieldgen.datasets.sources.simulated import pilot
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import plan_sweep

NOISE = np.random.default_rng(0).standard_normal((4, 164, 12, 20))
LEVEL = np.ones((4, 64, 2))


def build(path, preset, viscosity, pool, reference, **options):
    splits = {"test": {"viscosities": [viscosity], "pool": pool, "reference": reference}}
    spec = {"preset": preset, "resolution": 16, "grid": 48, "splits": splits}
    return open_family(build_navier_stokes(path, spec=spec, device="cpu", progress=False, **options))


def simulation_of(preset, viscosity, **changes):
    sweep = plan_sweep(
        "navier_stokes", preset, {"resolution": 16, **changes}, tasks={"train": {"viscosity": viscosity}}
    )
    return Simulation(sweep.sampling, *sweep.tasks)


@pytest.fixture(scope="module")
def kolmogorov(tmp_path_factory):
    return build(tmp_path_factory.mktemp("forced") / "family.zarr", "kolmogorov", 0.015, 46, 30, workers=1)


def test_context_and_reference_come_from_different_trajectories(kolmogorov):
    (task,) = kolmogorov.tasks
    np.testing.assert_array_equal(task.pool["block"], np.repeat([0, 1, 2, 3], [12, 12, 12, 10]))
    np.testing.assert_array_equal(task.reference["block"], np.repeat([4, 5, 6], [12, 12, 6]))


def test_snapshots_are_spun_up_and_decorrelated(kolmogorov):
    (task,) = kolmogorov.tasks
    assert task.parameters["regime"] == "chaotic"
    anomalies = (task.fields - task.fields.mean(("sample", "x"))).values
    neighbours = np.diff(task.fields["block"]) == 0
    assert abs((anomalies[1:] * anomalies[:-1])[neighbours].mean()) < 0.2 * anomalies.var()
    first = task.fields.values[np.r_[True, ~neighbours]]
    assert first.var() == pytest.approx(task.fields.values.var(), rel=0.2)


def test_the_recorded_times_reproduce_a_trajectory(kolmogorov):
    (task,), simulation = kolmogorov.tasks, simulation_of("kolmogorov", 0.015, grid=48)
    first = simulation.solver.solve(simulation.start([4]), task.parameters["time"])
    second = simulation.solver.solve(first, task.parameters["decorrelation_time"])
    np.testing.assert_array_equal(simulation.stored(np.concatenate([first, second])), task.reference[:2])


def test_a_chaotic_flow_does_not_depend_on_the_workers(kolmogorov, tmp_path):
    other = build(tmp_path / "other.zarr", "kolmogorov", 0.015, 46, 30, workers=3)
    np.testing.assert_array_equal(other.tasks[0].fields, kolmogorov.tasks[0].fields)


def test_a_steady_flow_warns_and_is_the_laminar_solution(tmp_path):
    with pytest.warns(UserWarning, match="viscosity 0.3 is steady"):
        (task,) = build(tmp_path / "steady.zarr", "kolmogorov", 0.3, 2, 1).tasks
    amplitude = 4 / (16 * 0.3 + 0.1)
    assert abs(task.fields + amplitude * np.cos(4 * task.fields["y"])).max() < 2e-2
    assert task.parameters["reynolds_number"] == pytest.approx(
        amplitude / 4 / 2**0.5 * 2 * np.pi / 0.3, rel=0.01
    )
    assert task.fields["block"].values.tolist() == [0, 1, 2]


def test_the_decorrelation_time_of_a_known_process_is_found():
    frames = lfilter([1], [1, -0.6], NOISE, axis=1)[:, 100:] + 5 * NOISE[0, 0]
    np.testing.assert_allclose(pilot.autocorrelation(frames)[:8], 0.6 ** np.arange(8), atol=0.03)
    assert pilot._classify(frames, LEVEL) == ("chaotic", 5)


@pytest.mark.parametrize(
    ("frames", "series", "regime"),
    [
        (NOISE[:, :64], LEVEL * np.linspace(1, 1.5, 64)[:, None], "unsettled"),
        (NOISE[:, :64] / 10 + NOISE[:, 64:65], LEVEL, "unsettled"),
        (np.tile(NOISE[:, :8], (1, 8, 1, 1)), LEVEL, "periodic"),
        (np.tile(NOISE[:, :1], (1, 64, 1, 1)), LEVEL, "steady"),
        (lfilter([1], [1, -1.6, 0.85], NOISE, axis=1)[:, 100:], LEVEL, "unsettled"),
        (NOISE[:, :64], 1 + np.linspace(0, [0, 0, 0.1, 5], 64).T[..., None], "unsettled"),
    ],
    ids=["drifting", "slow", "periodic", "steady", "ringing", "drifting unevenly"],
)
def test_flows_that_are_not_stationary_turbulence_are_told_apart(frames, series, regime):
    assert pilot._classify(frames, series)[0] == regime


def test_a_short_spin_up_is_lengthened():
    assert pilot.run_pilot(simulation_of("kolmogorov", 0.015, grid=48, time=2)).time >= 2 / 0.115


def test_the_fno_flow_has_the_published_start_and_forcing(tmp_path):
    simulation = simulation_of("fno", 1e-3)
    assert simulation.start(range(200)).std() == pytest.approx(0.262, rel=0.04)
    family = build(tmp_path / "fno.zarr", "fno", 0.05, 2, 0)
    fields = family.tasks[0].fields
    phase = 2 * np.pi * (fields["x"] + fields["y"])
    assert abs(fields - 0.1 * (np.sin(phase) + np.cos(phase)) / (0.05 * 8 * np.pi**2)).max() < 1e-6
    assert family.attrs["symmetries"] == []


MOVES = {
    "shift_x": lambda fields: np.roll(fields, 1, -1),
    "shift_y": lambda fields: np.roll(fields, 1, -2),
    "flip_x": lambda fields: -fields[..., ::-1],
    "flip_y": lambda fields: -fields[..., ::-1, :],
    "transpose": lambda fields: -fields.swapaxes(-1, -2),
}


@pytest.mark.parametrize("preset", ["quick", "kolmogorov", "fno"])
def test_a_flow_claims_exactly_the_symmetries_of_its_equation(preset):
    simulation = simulation_of(preset, 0.02)
    start = simulation.start([0])
    commuting = [
        name
        for name, move in MOVES.items()
        if np.allclose(simulation.advance(move(start), 0.5), move(simulation.advance(start, 0.5)), atol=1e-4)
    ]
    assert commuting == list(simulation.task.system.symmetries())
