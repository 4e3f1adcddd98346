"""Tasks by file, folder and value; cropping, resampling, and what a user declares."""

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fieldgen import FieldgenError, solvers
from fieldgen.datasets import Episodes, build_files, open_family, open_fields
from fieldgen.datasets.store.symmetries import reflect
from fieldgen.datasets.store.writer import FamilyWriter
from fieldgen.io.regridding import resample

AXES = "trajectory,time,y,x"


@pytest.fixture
def build(tmp_path_factory):
    def run(paths, **options):
        return open_family(
            build_files(paths, tmp_path_factory.mktemp("out") / "a.zarr", progress=False, **options)
        )

    return run


@pytest.fixture
def runs(hdf5, flow):
    return [hdf5(f"run{n}.h5", {"w": flow + n / 16}, nu=np.float32(1 / n)) for n in (1, 2, 10)]


def test_a_task_is_a_file_and_trajectories_stay_whole(build, runs, flow):
    family = build(runs, axes=AXES)
    assert list(family) == ["run1", "run2", "run10"]
    assert sorted(family.splits) == ["test", "train", "validation"]
    task = family["run10"]
    assert task.parameters == {"nu": 0.1}
    assert_array_equal(task.fields, flow.reshape(-1, 5, 7) + 10 / 16)
    assert set(task.pool.trajectory.values) == {1, 3}
    assert set(task.reference.trajectory.values) == {0, 2}
    assert not family.periodic


def test_a_task_is_an_attribute_and_the_extremes_are_trained_on(build, well, tmp_path):
    for folder in ("train", "test"):
        for reynolds in (5e4, 1e4, 1e5):
            well(f"{folder}/Re_{reynolds}.hdf5", reynolds)
    family = build(tmp_path, variable=["velocity", "pressure"], task_by="Reynolds")
    splits = {"Reynolds_10000": "train", "Reynolds_50000": "test", "Reynolds_100000": "train"}
    assert [(task.name, task.split) for task in family.tasks] == list(splits.items())
    assert family["Reynolds_50000"].fields.shape == (24, 3, 5, 7)
    assert family["Reynolds_50000"].fields[:, 2].min() == 5e4
    assert family.periodic
    assert list(build(tmp_path, variable="pressure", task_by="folder")) == ["test", "train"]
    assert "test_Re_10000.0.hdf5" in build(tmp_path, variable="pressure")


def test_a_task_is_a_coordinate(build, tmp_path, flow):
    np.savez(tmp_path / "a.npz", w=flow, viscosity=np.float32([0.2, 0.1, 0.2, 0.1]))
    family = build(tmp_path / "a.npz", axes=AXES, task_by="viscosity", test="*0.2")
    assert_array_equal(family["viscosity_0.1"].fields, flow[1::2].reshape(-1, 5, 7))
    assert [task.parameters for task in family.split("test")] == [{"viscosity": 0.2}]


def test_a_task_is_an_attribute_of_a_group(build, hdf5, flow):
    path = hdf5("a.h5", {f"case{index}/w": run for index, run in enumerate(flow)})
    with h5py.File(path, "a") as file:
        for index, group in enumerate(file.values()):
            group.attrs["forcing"] = ["off", "on"][index // 2]
    family = build(path, variable="w", axes="time,y,x", task_by="forcing")
    assert_array_equal(family["forcing_on"].reference, flow[2])
    assert_array_equal(family["forcing_on"].pool, flow[3])


def test_a_task_is_a_group_and_numbers_come_from_other_groups(build, hdf5, flow, cli):
    datasets = {"grid/y": [4, 3, 2, 1, 0], "drag": 0.5}
    for number in (10, 2, 1, 3, 4):
        datasets |= {f"run{number}/out/w": flow + number, f"run{number}/params/nu": number / 8}
    path = hdf5("a.h5", datasets)
    family = build(path, axes=AXES, task_by="group")
    assert list(family) == [f"group_run{number}_out" for number in (1, 2, 3, 4, 10)]
    assert family.tasks[1].parameters == {"group": "run2_out", "drag": 0.5, "nu": 0.25}
    assert_array_equal(build(path, axes=AXES, task_by="nu")["nu_1.25"].fields[:3], flow[0, :, ::-1] + 10)
    printed = cli("info", path, "--axes", AXES)[1]
    assert (printed.count("read as"), "5 files or groups" in printed) == (1, True)
    assert "nu 0.125 to 1.25 (5 values), drag 0.5" in printed


def test_names_and_attributes_stay_text(build, hdf5, flow, cli, tmp_path):
    names = ["[red]é 1[1]", ":smile: $\\x$", "run[1]", "run1"]
    attrs = {"[/b]\x1b[2J": 1.5, "pool": 77}
    paths = [hdf5(f"données [old]/{name}.h5", {"w": flow}, **attrs) for name in names]
    family = build(paths[0].parent / "*.h5", axes=AXES, test="run[1]")
    assert [task.name for task in family.split("test")] == ["run[1]"]
    status, printed, _ = cli("info", family.path, "--plot", tmp_path / "a.png")
    assert (status, "\x1b" in printed) == (0, False)
    for text in (*names, "[/b]\\x1b[2J", "parameter pool"):
        assert text in printed
    assert_array_equal(open_fields(family.path / names[0]), flow.reshape(-1, 5, 7))
    with pytest.raises(FieldgenError, match=r"Unknown task 'run11'. Did you mean 'run1'"):
        open_fields(family.path / "run11")


def test_a_specification_takes_what_the_flags_take(build, runs, tmp_path):
    (tmp_path / "a.toml").write_text(
        f'paths = "run*.h5"\naxes = "{AXES}"\nSize = "4 x 6"\nperiodic = "true"\nquantity = "Vorticity"\n'
        'symmetries = "Shift_X, flip_y"\ntest = "run10"\n[splits]\nValidation = "run1"\n'
    )
    family = build(None, spec=tmp_path / "a.toml")
    assert [task.split for task in family.tasks] == ["validation", "train", "test"]
    assert (family["run1"].fields.shape[1:], family.attrs["symmetries"]) == ((4, 6), ["shift_x", "flip_y"])


def test_a_mask_that_moves_is_reported_with_its_remedy(build, runs, hdf5, flow):
    flow[2, 1, 0, 0] = np.nan
    with pytest.warns(UserWarning, match="Mask every cell that is ever missing"):
        build([*runs, hdf5("wet.h5", {"w": flow})], axes=AXES)


def test_folders_of_pictures_of_any_size(build, tmp_path):
    for name in ("cats", "dogs"):
        (tmp_path / name).mkdir()
        for index in range(6):
            picture = np.full((8, 8 + 4 * (index % 2)), 255, np.uint8)
            picture[:4] = 0
            Image.fromarray(picture).save(tmp_path / name / f"{index}.png")
    with pytest.raises(FieldgenError, match="--size"):
        build(tmp_path)
    family = build(tmp_path, size=4)
    assert list(family) == ["cats", "dogs"]
    assert (family.attrs["kind"], family.attrs["value_range"]) == ("images", [0, 255])
    assert_allclose(family["dogs"].fields[:, :, 0], [[255, 255, 0, 0]] * 6)


def test_declarations_crop_and_size_from_the_command_line(cli, runs, flow, tmp_path):
    command = ["build", "files", *runs, "--axes", AXES, "--out", tmp_path / "a.zarr", "--overwrite"]
    declared = ["--periodic", "--symmetries", "shift_x,flip_y", "--quantity", "vorticity", "--size", "4x6"]
    assert "4×6" in cli(*command, *declared, "--dry-run")[1]
    assert not (tmp_path / "a.zarr").exists()
    assert cli(*command, *declared)[0] == 0
    attrs = open_family(tmp_path / "a.zarr").attrs
    assert (attrs["periodic"], attrs["symmetries"], attrs["quantity"]) == (
        True,
        ["shift_x", "flip_y"],
        "vorticity",
    )
    assert cli(*command, "--crop", 1, 5, 0, 6, "--size", 2)[0] == 0
    expected = flow[..., 1:5, :6].reshape(12, 2, 2, 2, 3).mean((2, 4)) + 1 / 16
    assert_allclose(open_family(tmp_path / "a.zarr")["run1"].fields, expected, rtol=1e-6)


def test_a_velocity_is_mirrored_as_a_vector(cli, hdf5, tmp_path):
    """Flow out of the centre, u = x and v = y, is its own mirror image only if the signs change."""
    v, u = np.indices((6, 6)) - 2.5
    paths = [hdf5(f"{n}.h5", {"u": u * np.ones((4, 3, 1, 1)), "v": v * np.ones((4, 3, 1, 1))}) for n in "ab"]
    command = [
        "build",
        "files",
        *paths,
        "--axes",
        AXES,
        "--quantity",
        "velocity",
        "--out",
        tmp_path / "a.zarr",
    ]
    assert "Give --variable u first" in cli(*command, "--variable", "v", "--variable", "u")[2]
    assert (
        cli(*command, "--variable", "u", "--variable", "v", "--symmetries", "flip_x,flip_y,transpose")[0] == 0
    )
    family = open_family(tmp_path / "a.zarr")
    assert (family.attrs["quantity"], family["a"].mirror) == ("velocity", ("x", "y"))
    wind = np.float32([[[1]], [[2]]])
    assert_array_equal(reflect(wind, family["a"].mirror, flip_x=True).ravel(), [-1, 2])
    assert_array_equal(reflect(wind, family["a"].mirror, flip_y=True).ravel(), [1, -2])
    queries = Episodes(family, family["a"].split)[0].queries
    assert_array_equal(queries, np.broadcast_to([u, v], queries.shape))


def test_tiles_of_a_periodic_flow_are_not_periodic(build, well):
    family = build(well(), variable="pressure", tile=2, symmetries=["flip_x"])
    assert (len(family), family.periodic, family.attrs["symmetries"]) == (6, False, ["flip_x"])
    assert not family["r0c0"].fields.attrs["periodic"]


@pytest.mark.parametrize("size", [(8, 10), (12, 9), (21, 40)])
def test_the_reader_and_the_solver_resample_alike(size):
    noise = xr.DataArray(np.random.default_rng(0).standard_normal((2, 12, 18)), dims=("sample", "y", "x"))
    np.testing.assert_allclose(resample(noise, size, periodic=True), solvers.resample(noise, size), atol=1e-5)


@pytest.mark.parametrize("size", [(8, 10), (21, 40)])
def test_periodic_resampling_keeps_resolved_modes_exactly(size):
    def wave(rows, columns):
        y, x = (
            xr.DataArray(p := np.arange(n) * 2 * np.pi / n, {d: p}, d)
            for d, n in [("y", rows), ("x", columns)]
        )
        return (np.sin(2 * y + 3 * x) + np.cos(y)).expand_dims("sample")

    xr.testing.assert_allclose(resample(wave(12, 18), size, periodic=True), wave(*size), atol=1e-5)


def test_resampling_averages_cells_and_keeps_a_mask():
    fields = xr.DataArray(np.ones((1, 4, 6)) * np.arange(6), {"x": np.arange(6)}, ("sample", "y", "x"))
    fields[0, :2, :2], fields[0, 3, 5] = np.nan, np.nan
    coarse = resample(fields, (2, 3), periodic=False)
    assert_allclose(coarse[0], [[np.nan, 2.5, 4.5], [0.5, 2.5, 13 / 3]], rtol=1e-6)
    assert_allclose(coarse.x, [0.5, 2.5, 4.5])
    fine = resample(fields, (4, 12), periodic=False)
    assert_allclose(fine[0, 2, 1:-1], fine.x[1:-1], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_by": "nuu"}, "Did you mean 'nu'"),
        ({"task_by": "nu", "tile": 2}, "not both"),
        ({"crop": (0, 6, 0, 7)}, "grid of 5×7"),
        ({"crop": (0, 4, 0, 4), "periodic": True}, "does not wrap"),
        ({"symmetries": ["shift_x"]}, "Add --periodic"),
        ({"symmetries": ["mirror"]}, "flip_x"),
        ({"quantity": "velocity"}, "velocity has 2 channel"),
        ({"quantity": "vorticity", "mirror": ["scalar"]}, "Leave one out"),
        ({"size": 0}, "size"),
        ({"test": "run3"}, "Unknown task"),
    ],
)
def test_bad_settings(build, runs, options, message):
    with pytest.raises(FieldgenError, match=message):
        build(runs, axes=AXES, **options)


def test_a_simulation_that_blew_up_is_named(build, runs, hdf5, flow):
    flow[2, 1, 0, 0] = np.inf
    with pytest.raises(FieldgenError, match="Task blown has infinite"):
        build([*runs, hdf5("blown.h5", {"w": flow})], axes=AXES)


def test_a_mask_needs_a_grid_that_does_not_wrap(build, runs, hdf5, flow):
    flow[..., 0, 0] = np.nan
    files = [*runs, hdf5("masked.h5", {"w": flow})]
    with pytest.raises(FieldgenError, match=r"Task masked has missing values.*--no-periodic"):
        build(files, axes=AXES, periodic=True)
    assert build(files, axes=AXES, periodic=False)["masked"].fields[:, 0, 0].isnull().all()


def test_a_stopped_build_resumes(runs, tmp_path, monkeypatch):
    written, write = [], FamilyWriter.write

    def stop_once(writer, name, *rest):
        written.append(name)
        if len(written) == 2:
            raise KeyboardInterrupt
        write(writer, name, *rest)

    monkeypatch.setattr(FamilyWriter, "write", stop_once)
    with pytest.raises(KeyboardInterrupt):
        build_files(runs, tmp_path / "a.zarr", axes=AXES)
    assert len(open_family(build_files(runs, tmp_path / "a.zarr", axes=AXES))) == 3
    assert written == ["run1", "run2", "run2", "run10"]
