"""Families of the equations beside Navier–Stokes."""

import re
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from fieldgen import FieldgenError
from fieldgen.datasets import System, build_simulated, open_family
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import plan_sweep
from fieldgen.datasets.sources.simulated.systems import SYSTEMS
from fieldgen.datasets.store.symmetries import reflect
from fieldgen.datasets.store.writer import FamilyWriter
from fieldgen.solvers import Equation, RandomForcing

GUIDE = Path(__file__).parents[2] / "docs" / "extending.md"
OTHERS = [name for name in SYSTEMS if name != "navier_stokes"]
SPOTS = {
    "time": 100,
    "splits": {
        "train": {"feed": [0.034, 0.04], "kill": 0.06, "pool": 3, "reference": 0},
        "ood_high": {"feed": 0.058, "kill": 0.063, "pool": 2, "reference": 2},
    },
}


def build(equation, path, spec, **options):
    return open_family(build_simulated(equation, path, spec=spec, device="cpu", progress=False, **options))


def values(family):
    return np.concatenate([task.fields.values for task in family.tasks])


def one_task(**parameters):
    return {"splits": {"train": {"pool": 2, "reference": 0, **parameters}}}


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return build("gray_scott", tmp_path_factory.mktemp("spots") / "family.zarr", SPOTS, workers=1)


def test_tasks_are_keyed_by_their_parameters_and_name_their_channels(spots):
    assert list(spots) == ["feed_0.034_kill_0.06", "feed_0.04_kill_0.06", "feed_0.058_kill_0.063"]
    task = spots.tasks[2]
    assert (task.split, task.parameters["feed"], task.parameters["kill"]) == ("ood_high", 0.058, 0.063)
    assert task.reference.sizes == {"sample": 2, "channel": 2, "y": 32, "x": 32}
    assert task.fields["channel"].values.tolist() == ["substrate", "activator"]
    assert np.corrcoef(task.fields[:, 0].values.ravel(), task.fields[:, 1].values.ravel())[0, 1] < -0.8


def test_an_interrupted_build_resumes_on_a_cluster_to_the_same_fields(spots, tmp_path, monkeypatch):
    write, written = FamilyWriter.write, []

    def write_one(writer, name, *rest, **options):
        if written:
            raise KeyboardInterrupt
        write(writer, name, *rest, **options)
        written.append(name)

    with monkeypatch.context() as patch:
        patch.setattr(FamilyWriter, "write", write_one)
        with pytest.raises(KeyboardInterrupt):
            build("gray_scott", tmp_path / "a.zarr", SPOTS, workers=1)
    with pytest.raises(FieldgenError, match=r"other settings \(length\)"):
        build("gray_scott", tmp_path / "a.zarr", SPOTS | {"length": 0.3})
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **local) as cluster:
        resumed = build("gray_scott", tmp_path / "a.zarr", SPOTS, scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(values(resumed), values(spots))


@pytest.mark.parametrize("name", OTHERS)
def test_a_quick_preset_has_unseen_tasks_outside_its_training_range(name):
    tasks = plan_sweep(name, "quick", None).tasks
    train = [task.system for task in tasks if task.split == "train"]

    def is_inside(task):
        ranges = {key: [getattr(system, key) for system in train] for key in task.keys}
        return all(min(ranges[key]) <= value <= max(ranges[key]) for key, value in task.values.items())

    assert {task.split for task in tasks if is_inside(task)} == {"train", "validation", "test"}
    assert [task.split[:4] for task in tasks if not is_inside(task)] == ["ood_"] * 2


@pytest.mark.parametrize("name", OTHERS)
def test_a_system_claims_exactly_the_reflections_of_its_equation(name):
    plan = plan_sweep(name, None, {"grid": 45 if name == "gray_scott" else 27, "resolution": 16})
    simulation, system = Simulation(plan.sampling, plan.tasks[0]), plan.tasks[0].system
    mirror, start = list(simulation.solver.channels.values()), simulation.start([0])
    start = start.reshape(len(mirror), *start.shape[-2:])

    def commutes(move):
        try:
            moved = reflect(start, mirror, **{move: True})
        except FieldgenError:  # A gradient along y has no counterpart along x.
            return False
        first, second = (simulation.advance(each, system.time / 30) for each in (start, moved))
        return np.allclose(reflect(first, mirror, **{move: True}), second, atol=1e-4)

    assert list(filter(commutes, ["flip_x", "flip_y", "transpose"])) == list(system.symmetries()[2:])


class Heat(System):
    """Claims every symmetry, and has them all unless a parameter is set."""

    wind: float = 0.0
    stripes: float = 0.0
    blob: float = 0.0
    mirror: str = "scalar"

    def equation(self):
        return Equation(
            linear=lambda k: -k.squared + 1j * self.wind * k.x,
            pointwise=lambda u: u * u / 1000,
            channels={"u": self.mirror},
            forcing=lambda x, y, t: self.stripes * np.sin(t) * np.cos(4 * y),
            longest_step=0.25,
        )

    def initial(self, rng):
        return rng.standard_normal((16, 16)) + self.blob * (np.arange(16) < 8)

    def symmetries(self):
        return "shift_x", "shift_y", "flip_x", "flip_y", "transpose"


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"wind": 0.01}, "claims flip_x, transpose, which would change its equation"),
        ({"stripes": 0.01}, "claims shift_y, flip_y, transpose, which would change its equation"),
        ({"wind": 0, "mirror": "pseudoscalar"}, "claims flip_x, flip_y, transpose, .* 'pseudoscalar'"),
        ({"blob": 3}, "claims shift_x, flip_x, transpose, which would change its starts at blob 3"),
    ],
)
def test_a_false_symmetry_is_refused_before_anything_is_written(tmp_path, parameters, message):
    with pytest.raises(FieldgenError, match=message):
        build(Heat, tmp_path / "a.zarr", one_task(**parameters))
    assert not list(tmp_path.iterdir())


class Stirred(System):
    """The mean follows sin t, and all else is noise."""

    rate: float = 1.0

    def equation(self):
        forcing = RandomForcing(self.rate, (1, 3), interval=0.25, mean=lambda x, y, t: np.cos(t))
        return Equation(linear=lambda k: 0, pointwise=lambda u: 0, forcing=forcing, longest_step=0.1)

    def initial(self, rng):
        return np.zeros((8, 8))


def test_time_and_noise_run_on_along_each_trajectory_of_a_build(tmp_path):
    spec = one_task(rate=1.0, pool=6) | {"interval": 0.5, "snapshots": 3, "resolution": 16}
    fields = values(build(Stirred, tmp_path / "a.zarr", spec)).reshape(2, 3, -1)
    np.testing.assert_allclose(fields.mean(axis=-1), [np.sin([1, 1.5, 2])] * 2, atol=1e-5)
    correlations = np.corrcoef(np.diff(fields, axis=1).reshape(4, -1))
    assert abs(correlations - np.eye(4)).max() < 0.7


def test_a_pattern_that_dies_out_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="kill 0.2 fades"):
        build("gray_scott", tmp_path / "a.zarr", one_task(kill=0.2))


def test_a_chaotic_front_gives_several_fields_from_a_trajectory(tmp_path):
    spec = one_task(damping=0.02, pool=8) | {"stationary": True, "time": 100}
    (task,) = build("kuramoto_sivashinsky", tmp_path / "a.zarr", spec).tasks
    assert (task.parameters["regime"], task.fields["block"].values.tolist()) == (
        "chaotic",
        [0, 0, 1, 1, 2, 2, 3, 3],
    )


@pytest.mark.parametrize(
    ("equation", "spec", "message"),
    [
        ("grey_scott", None, "Did you mean 'gray_scott'"),
        ("sqg", {"equation": "cahn_hilliard"}, "Unknown equation 'cahn_hilliard'"),
        ("sqg", {"preset": "paper"}, "Unknown preset 'paper'"),
        ("sqg", {"stationary": True}, "set forcing"),
        ("beta_plane", {"viscocity": 0.1}, "Did you mean 'viscosity'"),
        ("beta_plane", {"beta": 3}, "every split lists its own"),
        ("beta_plane", one_task(betta=3), "splits.train: .*Did you mean 'beta'"),
        ("beta_plane", one_task(), "It has no task"),
        ("beta_plane", one_task(beta=[3, 3.0]), "listed 2 times"),
        ("beta_plane", {"splits": {"train": [1]}}, "a table of settings for each split"),
        ("gray_scott", one_task(feed=[0.03, 0.04], kill=[0.05, 0.06, 0.07]), "2 for feed, 3 for kill"),
        ("swift_hohenberg", one_task(longest_step=10), "Lower longest_step from 10"),
        ("cahn_hilliard", one_task(mean=1.5), "mean is 1.5"),
        ("passive_scalar", {"gradient": 0}, "would stay 0"),
        ("kuramoto_sivashinsky", {"resolution": 8, "grid": 16}, "too coarse"),
    ],
)
def test_bad_settings_are_named_and_leave_nothing(tmp_path, equation, spec, message):
    with pytest.raises(FieldgenError, match=message):
        build(equation, tmp_path / "a.zarr", spec)
    assert not list(tmp_path.iterdir())


def test_faults_in_a_users_system_are_named(tmp_path):
    class Capital(SYSTEMS["cahn_hilliard"]):
        D: float = 1.0

    class Short(SYSTEMS["gray_scott"]):
        def initial(self, rng):
            return rng.random((8, 8))

    for system, message in {Capital: "parameter D. Rename it", Short: r"axes \(2, y, x\)"}.items():
        with pytest.raises(FieldgenError, match=message):
            build(system, tmp_path / "a.zarr", one_task(time=1))


def test_the_command_chooses_a_reaction_and_estimates_its_size(tmp_path, cli):
    (tmp_path / "spec.toml").write_text("[splits.test]\nMean = [0.1]\n")
    command = "build", "reaction_diffusion", "--equation", "Cahn-Hilliard", "--spec", tmp_path / "spec.toml"
    assert "512 fields take about 2.1 MB" in cli(*command, "--dry-run")[1]
    assert cli(*command, "--pool", 2, "--reference", 1, "--out", tmp_path / "a.zarr")[0] == 0
    np.testing.assert_allclose(values(open_family(tmp_path / "a.zarr")).mean((1, 2)), [0.1] * 3, atol=1e-5)


def test_the_guides_own_equation_is_short_and_builds_a_family(tmp_path, monkeypatch, cli):
    section = GUIDE.read_text("utf-8").partition("## An equation")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    assert len(example.splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    Path("allen_cahn.py").write_text(example, "utf-8")
    try:
        assert cli(*re.search(r"fieldgen (build .*)", section)[1].split())[0] == 0
    finally:
        SYSTEMS.pop("allen_cahn", None)
    family = open_family("out/allen_cahn.zarr")
    assert [task.split for task in family.tasks] == ["train", "train", "test"]
    # Both phases, ±1, have formed, and the domains' size is proportional to the width.
    narrow, wide = (task.fields.values for task in family.split("train"))
    assert np.quantile(abs(narrow), 0.8) == pytest.approx(1, abs=0.03)
    walls = [np.diff(fields > 0).mean() for fields in (narrow, wide)]
    assert walls[0] / walls[1] == pytest.approx(0.2 / 0.12, rel=0.2)


def test_a_grid_that_proves_too_coarse_is_refined(tmp_path):
    class Unaware(SYSTEMS["cahn_hilliard"]):
        def points(self):
            return 0

    spec = one_task(length=[40, 100]) | {"time": 30}
    short, long = (task.parameters for task in build(Unaware, tmp_path / "a.zarr", spec).tasks)
    assert (short["grid"], long["grid"] > 48) == (48, True)
    assert long["variance_tail"] <= 0.01


def test_a_stopped_build_is_not_resumed_with_an_edited_system(tmp_path):
    failing = {0.2}

    class Own(SYSTEMS["cahn_hilliard"]):
        def initial(self, rng):
            if self.mean in failing and rng.bit_generator.seed_seq.spawn_key[-1] == 64:  # After the checks.
                raise KeyboardInterrupt
            return super().initial(rng)

    spec = one_task(mean=[0.1, 0.2], pool=65) | {"time": 10}
    with pytest.raises(KeyboardInterrupt):
        build(Own, tmp_path / "a.zarr", spec)
    failing.clear()
    edited = type("Own", (Own,), {"initial": lambda self, rng: -Own.initial(self, rng)})
    with pytest.raises(FieldgenError, match=r"other settings \(code\)"):
        build(edited, tmp_path / "a.zarr", spec)
    assert len(build(Own, tmp_path / "a.zarr", spec)) == 2
