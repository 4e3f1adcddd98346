import numpy as np
import pytest
import xarray as xr
from cyclopts import App

from fieldgen import FieldgenError
from fieldgen.cli.build_navier_stokes import navier_stokes
from fieldgen.datasets import open_family
from fieldgen.datasets.navier_stokes import _build, build_navier_stokes
from fieldgen.datasets.navier_stokes._specification import specify

SMALL = {
    "resolution": 16,
    "splits": {
        "train": {"viscosities": [0.02, 0.05], "pool": 6, "reference": 0},
        "ood_high": {"viscosities": [0.07], "pool": 3, "reference": 4},
    },
}


def build(path, spec=SMALL, **options):
    return open_family(build_navier_stokes(path, spec=spec, progress=False, **options))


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
    assert task["fields"].attrs["units"] == "s-1"
    np.testing.assert_array_equal(task["is_reference"], [False] * 3 + [True] * 4)
    np.testing.assert_allclose(task["x"], np.arange(16) * np.pi / 8)


def test_the_mean_and_the_nyquist_modes_are_zero(family):
    spectrum = abs(np.fft.rfft2(values(family)))
    assert max(spectrum[:, 0, 0].max(), spectrum[:, 8].max(), spectrum[:, :, 8].max()) < 1e-6 * spectrum.max()


def test_no_initial_condition_is_shared(tmp_path):
    fields = values(build(tmp_path / "initial.zarr", SMALL | {"time": 1e-6})).reshape(19, -1)
    assert abs(np.corrcoef(fields) - np.eye(19)).max() < 0.7


def test_a_field_depends_on_neither_workers_nor_blocks_nor_other_tasks(family, tmp_path, monkeypatch):
    monkeypatch.setattr(_build, "_POINTS_PER_BLOCK", 1)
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
    (task,) = (task for task in specification.tasks() if task.viscosity == viscosity)
    finer = _build.PlannedTask(task.split, viscosity, 2 * task.grid, task.pool, task.reference)
    stored, converged = (_build.simulate(specification, each, np.arange(3)) for each in (task, finer))
    assert np.linalg.norm(stored - converged) < 0.03 * np.linalg.norm(converged)


@pytest.mark.parametrize(("preset", "resolution"), [("quick", 32), ("paper", 128)])
def test_presets_keep_to_the_ranges_of_the_paper(preset, resolution):
    specification = specify(preset, None)
    splits = {name: np.array(split.viscosities) for name, split in specification.splits.items()}
    assert specification.resolution == resolution
    np.testing.assert_allclose(splits["train"], [*np.linspace(1.5e-3, 1e-2, 5), *np.linspace(2e-2, 6e-2, 5)])
    assert np.digitize(splits["test"], [1.5e-3, 1e-2, 2e-2, 6e-2]).tolist() == [1, 1, 3, 3]
    assert np.digitize(splits["validation"], [1.5e-3, 1e-2, 2e-2, 6e-2]).tolist() == [1, 2, 3]
    for name, low, high in [("ood_low", 1e-3, 1.5e-3), ("ood_mid", 1e-2, 2e-2), ("ood_high", 6e-2, 7e-2)]:
        assert ((low <= splits[name]) & (splits[name] <= high)).sum() == 3
    assert len({task.viscosity for task in specification.tasks()}) == 26


def test_an_interrupted_build_resumes(family, tmp_path, monkeypatch):
    path, simulate, simulated = tmp_path / "family.zarr", _build.simulate, []

    def interrupt_once(specification, task, indices):
        simulated.append(task.viscosity)
        if simulated == [0.02, 0.05]:
            raise OSError("No space left on device")
        return simulate(specification, task, indices)

    monkeypatch.setattr(_build, "simulate", interrupt_once)
    with pytest.raises(OSError, match="No space"):
        build(path)
    with pytest.raises(FieldgenError, match="did not finish"):
        open_family(path)
    np.testing.assert_array_equal(values(build(path)), values(family))
    assert simulated == [0.02, 0.05, 0.05, 0.07]


def test_a_coarse_grid_warns(tmp_path):
    with pytest.warns(UserWarning, match="side 16 under-resolves the viscosity 0.02"):
        build(tmp_path / "family.zarr", SMALL | {"grid": 16})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "quik"}, "Did you mean 'quick'"),
        ({"spec": "absent.toml"}, "Cannot read absent.toml"),
        ({"spec": {"resolutoin": 16}}, "Did you mean 'resolution'"),
        ({"spec": {"grid": 16}}, "grid is 16"),
        ({"spec": {"splits": {"train": {"viscosities": [-0.1]}}}}, "viscosities.0 is -0.1"),
        ({"spec": {"splits": {"train": {"viscosities": [1e-9]}}}}, "1e-09 needs a grid"),
        ({"spec": {"splits": {"trian": {"viscosities": [0.1]}}}}, "Did you mean 'train'"),
        (
            {"spec": {"splits": {name: {"viscosities": [0.1]} for name in ("train", "test")}}},
            "listed 2 times",
        ),
        ({"spec": SMALL | {"cfl": 50, "time": 20}}, "Lower cfl from 50"),
        ({"seed": -1}, "seed is -1"),
        ({"workers": 0}, "workers is 0"),
    ],
)
def test_bad_settings_are_named_and_leave_no_family(tmp_path, options, message):
    with pytest.raises(FieldgenError, match=message):
        build(tmp_path / "family.zarr", **options)
    assert not (tmp_path / "family.zarr").exists()


def test_the_command_reads_a_specification_and_does_not_overwrite_unasked(family, tmp_path):
    spec, out = tmp_path / "spec.toml", tmp_path / "family.zarr"
    spec.write_text("Resolution = 16\n[splits.train]\nviscosities = [0.02]\npool = 6\nreference = 0\n")
    app, arguments = App(result_action="return_value"), ["--spec", str(spec), "--out", str(out)]
    app.default(navier_stokes)
    app([*arguments, "--seed", "1"])
    with pytest.raises(FieldgenError, match="already exists"):
        app(arguments)
    app([*arguments, "--overwrite"])
    np.testing.assert_array_equal(values(open_family(out)), family["viscosity_0.02"].fields)
