import os
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, WorkerPlugin

from fieldgen import FieldgenError
from fieldgen.core.workers import map_in_order, start_workers
from fieldgen.datasets import open_family
from fieldgen.datasets.sources.simulated import build as building
from fieldgen.datasets.sources.simulated import build_navier_stokes, gpus
from fieldgen.datasets.sources.simulated.simulation import Simulation
from fieldgen.datasets.sources.simulated.sweep import plan_sweep
from fieldgen.datasets.store.writer import write_family
from fieldgen.solvers import NavierStokes2D

SMALL = {
    "resolution": 16,
    "splits": {
        "train": {"viscosities": [0.02, 0.05], "pool": 6, "reference": 0},
        "ood_high": {"viscosities": [0.07], "pool": 3, "reference": 4},
    },
}


def build(path, spec=SMALL, device="cpu", **options):
    return open_family(build_navier_stokes(path, spec=spec, device=device, progress=False, **options))


def specify(preset, spec):
    return plan_sweep("navier_stokes", preset, spec)


def values(family):
    return np.concatenate([task.fields.values for task in family.tasks])


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return build(tmp_path_factory.mktemp("navier_stokes") / "family.zarr", workers=1)


def test_plain_xarray_opens_the_store(family):
    tree = xr.open_datatree(family.path, engine="zarr")
    assert (tree.attrs["periodic"], tree.attrs["quantity"], tree.attrs["seed"]) == (True, "vorticity", 0)
    task = tree["viscosity_0.07"]
    assert (task.attrs["split"], task.attrs["viscosity"], task.attrs["grid"]) == ("ood_high", 0.07, 48)
    assert task["fields"].sizes == {"sample": 7, "y": 16, "x": 16}
    assert task["fields"].attrs["units"] == task["x"].attrs["units"] == task["y"].attrs["units"] == "1"
    np.testing.assert_array_equal(task["is_reference"], [False] * 3 + [True] * 4)
    np.testing.assert_allclose(task["x"], np.arange(16) * np.pi / 8)


def test_the_mean_and_the_nyquist_modes_are_zero(family):
    spectrum = abs(np.fft.rfft2(values(family)))
    assert max(spectrum[:, 0, 0].max(), spectrum[:, 8].max(), spectrum[:, :, 8].max()) < 1e-6 * spectrum.max()


def test_no_initial_condition_is_shared(tmp_path):
    fields = values(build(tmp_path / "initial.zarr", SMALL | {"time": 1e-6})).reshape(19, -1)
    assert abs(np.corrcoef(fields) - np.eye(19)).max() < 0.7


def test_a_field_depends_on_neither_workers_nor_blocks_nor_other_tasks(family, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "_POINTS_PER_BLOCK", 1)
    spec = SMALL | {"splits": {"test": {"viscosities": [0.07], "pool": 9, "reference": 2}}}
    other = build(tmp_path / "other.zarr", spec, workers=3)
    np.testing.assert_array_equal(values(other)[:7], family["viscosity_0.07"].fields)


def test_a_seed_gives_other_fields(family, tmp_path):
    other = build(tmp_path / "other.zarr", seed=1)
    assert other["viscosity_0.02"].parameters["seed"] == 1
    assert abs(np.corrcoef(values(other).ravel(), values(family).ravel())[0, 1]) < 0.3


@pytest.mark.parametrize("viscosity", [1e-3, 6.8e-3, 7e-2])
def test_the_quick_grids_agree_with_grids_twice_as_fine(viscosity):
    specification = specify("quick", None)
    (task,) = (task for task in specification.tasks if task.system.viscosity == viscosity)
    stored, converged = (
        Simulation(specification.sampling, each).snapshots(0, [1, 1], task.system.time, 0)
        for each in (task, replace(task, grid=2 * task.grid))
    )
    assert np.linalg.norm(stored - converged) < 0.03 * np.linalg.norm(converged)


@pytest.mark.parametrize(("preset", "resolution"), [("quick", 32), ("paper", 128)])
def test_presets_keep_to_the_ranges_of_the_paper(preset, resolution):
    specification = specify(preset, None)
    splits = {
        name: np.array(split["viscosity"]) for name, split in specification.specification["splits"].items()
    }
    assert specification.sampling.resolution == resolution
    np.testing.assert_allclose(splits["train"], [*np.linspace(1.5e-3, 1e-2, 5), *np.linspace(2e-2, 6e-2, 5)])
    assert np.digitize(splits["test"], [1.5e-3, 1e-2, 2e-2, 6e-2]).tolist() == [1, 1, 3, 3]
    assert np.digitize(splits["validation"], [1.5e-3, 1e-2, 2e-2, 6e-2]).tolist() == [1, 2, 3]
    for name, low, high in [("ood_low", 1e-3, 1.5e-3), ("ood_mid", 1e-2, 2e-2), ("ood_high", 6e-2, 7e-2)]:
        assert ((low <= splits[name]) & (splits[name] <= high)).sum() == 3
    assert len({task.system.viscosity for task in specification.tasks}) == 26


def test_a_coarse_grid_warns(tmp_path):
    with pytest.warns(UserWarning, match="side 16") as caught:
        coarse = build(tmp_path / "family.zarr", SMALL | {"grid": 16})
    assert "under-resolves the viscosity 0.02" in str(caught[0].message)
    assert "waves up to number 5" in str(caught[-1].message)
    assert coarse["viscosity_0.02"].parameters["enstrophy_tail"] > 0.05


def test_a_task_records_its_reynolds_number_and_its_resolution(family):
    task = family["viscosity_0.07"]
    u, v = NavierStokes2D().velocity(task.fields.values[:4])
    expected = np.sqrt((u**2 + v**2).mean()) * 2 * np.pi / 0.07
    assert task.parameters["reynolds_number"] == pytest.approx(expected, rel=0.01)
    assert task.parameters["enstrophy_tail"] < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "quik"}, "Did you mean 'quick'"),
        ({"spec": "absent.toml"}, "Cannot read absent.toml"),
        ({"spec": {"resolutoin": 16}}, "Did you mean 'resolution'"),
        ({"spec": {"grid": 16}}, "grid is 16"),
        ({"spec": {"splits": {"train": {"viscosities": [-0.1]}}}}, "viscosity is -0.1"),
        ({"spec": {"splits": {"train": {"viscosities": [1e-9]}}}}, "1e-09 needs a grid"),
        ({"spec": {"splits": {"trian": {"viscosities": [0.1]}}}}, "Did you mean 'train'"),
        (
            {"spec": {"splits": {name: {"viscosities": [0.1]} for name in ("train", "test")}}},
            "listed 2 times",
        ),
        ({"spec": SMALL | {"cfl": 50, "time": 20}}, "Lower cfl from 50"),
        ({"seed": -1}, "seed is -1"),
        ({"workers": 0}, "workers is 0"),
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"workers": 2, "scheduler": "unused"}, "not both"),
        ({"spec": {"stationary": True}}, "a decaying flow never is"),
        ({"spec": {"snapshots": 4}}, "snapshots has no effect"),
        ({"spec": {"preset": "fno", "top_speed": 4}}, "top_speed has no effect"),
        ({"spec": {"flow": "forced"}}, "flow is 'forced'"),
        ({"spec": {"seed": 1, "Seed": 2}}, "given twice"),
        ({"spec": {"splits": {name: {"viscosities": 0.1} for name in ("test", "Test")}}}, "given twice"),
        ({"spec": {"splits": {"train": [0.1]}}}, "a table of settings for each split"),
        ({"spec": {"splits": {"train": {"viscosities": ["one"]}}}}, r"^[^:]*'one': [^:]*$"),
        ({"spec": {"resolution": 4096}}, "At resolution 4096"),
        ({"spec": {"grid": 8193}}, "grid is 8193.* 8192"),
        ({"spec": {"grid": 64, "peak_wavenumber": 1e6}}, "peak_wavenumber is .* 384"),
        ({"spec": {"splits": {"train": {"viscosities": [0.1], "pool": 10**9}}}}, "pool is .* 1000000"),
    ],
)
def test_bad_settings_are_named_and_leave_no_family(tmp_path, options, message):
    with pytest.raises(FieldgenError, match=message):
        build(tmp_path / "family.zarr", **options)
    assert not (tmp_path / "family.zarr").exists()


def test_the_command_reads_a_specification_and_does_not_overwrite_unasked(family, tmp_path, cli):
    spec, out = tmp_path / "spec.toml", tmp_path / "family.zarr"
    spec.write_text("Resolution = 16\n[splits.train]\nviscosities = [0.02]\npool = 6\nreference = 0\n")
    command = ["build", "navier_stokes", "--spec", spec, "--out", out]
    assert cli(*command, "--seed", "1")[0] == 0
    assert "already exists" in cli(*command)[2]
    assert cli(*command, "--overwrite")[0] == 0
    np.testing.assert_array_equal(values(open_family(out)), family["viscosity_0.02"].fields)


CLEAN = 'flow = "kolmogorov"\n[splits.ood_low]\nviscosities = [1e-3]\npool = 1000\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").strip().encode(),
        CLEAN.upper().encode(),
        b'Flow = " Kolmogorov"\n[Splits.OOD-low]\nViscosities = ["1e-3"]\npool = "1000"\n',
        b'flow = "kolmogorov"\nsplits.ood_low = {viscosities = 0.001, pool = 1e3}',
    ],
)
def test_a_specification_is_read_as_people_type_and_save_it(tmp_path, saved):
    (tmp_path / "écoulement forcé.toml").write_bytes(saved)
    (task,) = specify(None, tmp_path / "écoulement forcé.toml").tasks
    assert (task.system.flow, task.split, task.system.viscosity, task.pool) == (
        "kolmogorov",
        "ood_low",
        1e-3,
        1000,
    )


@pytest.mark.parametrize(
    "line", ["flow = fno", "stationary = True", "drag = .1", "flow = “fno”", "seed = [1"]
)
def test_a_line_that_is_not_toml_is_explained(tmp_path, line):
    (tmp_path / "spec.toml").write_text(f"resolution = 16\n{line}\n", "utf-8")
    with pytest.raises(FieldgenError, match="text in straight quotes") as caught:
        specify(None, tmp_path / "spec.toml")
    assert (line in str(caught.value)) == ("[" not in line)


def test_task_names_stay_inside_the_store_and_come_back_as_text(family, tmp_path):
    names = ["../up", "a/b\\c", ".zattrs", "zarr.json", "=1+1 <b>é", "%2F", "温" * 80 + "1", "温" * 80 + "2"]
    with write_family(tmp_path / "données 1.zarr", tasks=names, specification={}, periodic=True) as writer:
        for name in names:
            writer.write(name, "train", family.tasks[0].fields, {})
    assert list(open_family(tmp_path / "données 1.zarr")) == names
    assert [path.name for path in tmp_path.iterdir()] == ["données 1.zarr"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_family_that_xarray_has_cut_and_saved_opens(family, tmp_path):
    xr.open_datatree(family.path, engine="zarr").isel(sample=slice(3)).to_zarr(
        tmp_path / "cut", zarr_format=2
    )
    np.testing.assert_array_equal(open_family(tmp_path / "cut").tasks[2].pool, family.tasks[2].pool)


def test_flags_give_the_viscosities_the_splits_and_the_resolution(family, tmp_path, cli):
    flags = "--viscosities 0.02, 0.05 ood_high=0.07 --resolution 16 --pool 6 --reference 1 --set Cfl=2.5"
    assert cli("build", "navier_stokes", *flags.split(), "--out", tmp_path / "own.zarr")[0] == 0
    own = open_family(tmp_path / "own.zarr")
    assert [(task.split, len(task.reference)) for task in own.tasks] == [("train", 0)] * 2 + [("ood_high", 1)]
    np.testing.assert_array_equal(values(own), values(family))


def test_a_dry_run_gives_the_size_and_writes_nothing(tmp_path, cli):
    flags = "--viscosities 0.05 test=5e-3 --dry-run"
    status, out, _ = cli("build", "navier_stokes", *flags.split(), "--out", tmp_path / "family.zarr")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert "1,024 fields take about 4.2 MB" in out


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "datasets").glob("navier_stokes*.toml")))
def test_the_kept_specifications_hold_unseen_tasks(path):
    assert {"train", "test"} <= {task.split for task in specify(None, path).tasks}


def local_cluster(**options):
    addresses = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(threads_per_worker=1, **addresses, **options)


def test_a_cluster_that_loses_a_worker_gives_the_same_fields(family, tmp_path):
    death = tmp_path / "death"

    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and key.startswith("_on_worker"):
                with suppress(FileExistsError):
                    death.touch(exist_ok=False)
                    os._exit(1)

    with local_cluster(n_workers=2) as cluster:
        with Client(cluster) as client:
            client.register_plugin(DieOnce())
        built = build(tmp_path / "family.zarr", scheduler=cluster.scheduler_address)
    assert death.exists()
    np.testing.assert_array_equal(values(built), values(family))
    assert [task.parameters for task in built.tasks] == [task.parameters for task in family.tasks]


def test_the_workers_of_a_machine_take_a_gpu_each(monkeypatch):
    monkeypatch.setattr(gpus, "count_gpus", lambda: 2)
    together = threading.Barrier(2)

    def ask(_):
        together.wait(30)
        return gpus.own_device()

    with start_workers(2):
        assert sorted(map_in_order(ask, range(2))) == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_build_through_tensors_agrees_to_round_off(family, tmp_path, monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
        monkeypatch.setattr(gpus, "own_device", lambda: "cpu")
    np.testing.assert_allclose(values(build(tmp_path / "gpu.zarr", device="cuda")), values(family), atol=1e-3)


def test_cuda_is_refused_where_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "count_gpus", lambda: 0)
    with pytest.raises(FieldgenError, match="no GPU"):
        build(tmp_path / "family.zarr", device="cuda")
