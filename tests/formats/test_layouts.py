"""The same asymmetric flow, written to each published layout, must come back the same."""

import pickle
import shutil
from types import SimpleNamespace

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.io import savemat

from fieldgen import FieldgenError
from fieldgen.datasets import open_fields


def assert_flow(fields, flow):
    assert fields.dims == ("sample", "y", "x")
    assert_array_equal(fields, flow.reshape(-1, *flow.shape[-2:]))
    assert_array_equal(pickle.loads(pickle.dumps(fields))[-2:, 1:, ::2], fields.values[-2:, 1:, ::2])


def save_matlab(path, version, variables):
    if version == "5":
        savemat(path, variables, do_compression=True)
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return path


def save_torch(path, content, **options):
    import torch

    tensors = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in content.items()}
    torch.save(tensors, path, **options)
    return path


def test_the_well_follows_its_flags(well, flow):
    path = well(reynolds=0.0)
    assert_flow(open_fields(path, "pressure"), flow)
    assert_flow(open_fields(path, "depth"), flow[:, 0])
    assert_flow(open_fields(path, "velocity_y"), -flow)
    assert_flow(open_fields(path, "stress_yx"), 3 * flow)
    for name in ("wind", "tide"):
        assert_flow(open_fields(path, name), flow[:, :, [0] * 5])
    assert_flow(open_fields(path, ["pressure", "depth"])[:, 1], flow[:, [0, 0, 0]])
    with pytest.raises(FieldgenError, match=r"shear\.hdf5.*--axes"):
        open_fields(path, "mislabelled")
    assert_flow(open_fields(path, "mislabelled", axes="trajectory,time,x,y"), flow)
    assert open_fields(path, "pressure").attrs["periodic"]
    assert not open_fields(well("wall.hdf5", boundary="wall"), "pressure").attrs["periodic"]


@pytest.mark.parametrize("version", ["5", "7.3"])
@pytest.mark.parametrize("large", [False, True])
def test_fno(tmp_path, flow, version, large):
    flow = np.tile(flow, (1, 1, 16, 12)) if large else flow  # A large variable is copied first.
    u = flow.transpose(0, 3, 2, 1)
    path = save_matlab(tmp_path / "ns.mat", version, {"u": u, "a": -u[..., 0], "t": np.array([[1.0, 2, 3]])})
    fields = open_fields(path, "u")
    assert_flow(fields, flow)
    assert_array_equal(fields.time, [1, 2, 3] * 4)
    assert fields.attrs["quantity"] == "vorticity"
    assert_flow(open_fields(path, "a"), -flow[:, 0])


@pytest.mark.parametrize("zipped", [True, False])
def test_neuraloperator(tmp_path, flow, zipped):
    stored = flow[:, 0].swapaxes(-1, -2)
    content = {"x": stored > 1020, "y": stored}
    path = save_torch(tmp_path / "ns_train_5.pt", content, _use_new_zipfile_serialization=zipped)
    assert_flow(open_fields(path, "y"), flow[:, 0])
    assert_flow(open_fields(path, "x"), flow[:, 0] > 1020)
    open_fields(path, "y_field").to_netcdf(tmp_path / "copy.nc")


def test_real_darcy(real_data):
    import torch

    path = real_data("pde/darcy_train_16.pt")
    fields = open_fields(path, ["x", "y"])
    assert fields.shape == (1000, 2, 16, 16)
    assert_array_equal(fields[::99, 1], torch.load(path)["y"][::99].mT)


def test_burgers_is_not_taken_for_a_field(tmp_path):
    path = save_torch(
        tmp_path / "burgers.pt", {"x": np.ones((9, 16)), "y": np.ones((9, 17, 16)), "visc": 0.01}
    )
    with pytest.raises(FieldgenError, match=r"burgers\.pt has shape \(9, 17, 16\).*--axes"):
        open_fields(path, "y")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("kind", ["pt", "pkl", "npy", "npz"])
def test_pickles_never_run(tmp_path, kind):
    path, content = tmp_path / f"data.{kind}", {"x": Touch(tmp_path / "ran")}
    if kind == "pt":
        save_torch(path, content)
    elif kind == "pkl":
        path.write_bytes(pickle.dumps(content))
    else:
        (np.save if kind == "npy" else np.savez)(path, np.full((4, 4, 4), content))
    with pytest.raises(FieldgenError, match=path.name):
        open_fields(path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture(params=["h5", "npy", "npz", "pt", "5", "7.3"])
def plain(request, tmp_path, hdf5):
    """Write one array in a container that does not name its axes."""

    def write(values):
        kind, path = request.param, tmp_path / f"data.{request.param}"
        if kind in ("npy", "npz"):
            (np.save if kind == "npy" else np.savez_compressed)(path, values)
            return path
        if kind == "h5":
            return hdf5(path.name, {"run/w": values})
        return save_torch(path, {"w": values}) if kind == "pt" else save_matlab(path, kind, {"w": values})

    return write


def test_ambiguous_axes_are_asked_for(plain, flow):
    path = plain(flow.transpose(3, 2, 0, 1))
    for axes in (None, "sample,y,x"):
        with pytest.raises(FieldgenError, match=rf"{path.name} has shape \(7, 5, 4, 3\).*--axes"):
            open_fields(path, axes=axes)
    fields = open_fields(path, axes="x, Y, sample, t")
    assert_flow(fields, flow)
    assert_array_equal(fields.trajectory, np.repeat(range(4), 3))


def test_a_truncated_file_is_named(plain):
    path = plain(np.random.default_rng(0).random((9, 20, 30)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(FieldgenError, match=f"Cannot read .*{path.name}.*cut short"):
        open_fields(path, axes="sample,y,x")


def test_three_plain_axes(hdf5, flow, cli):
    path = hdf5("a.h5", {"w": flow[0], "last": np.ones((8, 8, 20)), "y": [4, 3, 2, 1, 0]})
    assert_flow(open_fields(path, "w"), flow[0, :, ::-1])
    with pytest.raises(FieldgenError, match="--axes"):
        open_fields(path, "last")
    assert "by convention" in cli("info", path)[1]
    assert "y 8, x 8, sample 20 (as given)" in cli("info", path, "--axes", "y,x,sample")[1]


def test_hdf5_dimension_labels(hdf5, flow):
    path = hdf5("a.h5", {"w": flow.swapaxes(-1, -2)})
    with h5py.File(path, "a") as file:
        for dim, label in zip(file["w"].dims, ["run", "time", "x", "y"], strict=True):
            dim.label = label
    assert_flow(open_fields(path), flow)


def test_hdf5_dimension_scales_in_a_group(hdf5, flow):
    scales = {"scales/t": [0, 2, 4], "scales/x": np.arange(7), "scales/y": -np.arange(5)}
    path = hdf5("a.h5", {"tasks/w": flow[0].swapaxes(-1, -2), **scales})
    with h5py.File(path, "a") as file:
        for dim, name in zip(file["tasks/w"].dims, scales, strict=True):
            file[name].make_scale()
            dim.attach_scale(file[name])
    fields = open_fields(path)
    assert_flow(fields, flow[0, :, ::-1])
    assert_array_equal(fields.time, [0, 2, 4])


@pytest.mark.parametrize("evidence", [{"x": np.arange(5)}, {"grid/t": np.arange(7)}, {}])
def test_no_convention_is_used_against_what_the_file_says(hdf5, flow, evidence):
    path = hdf5("a.h5", {"w": flow[0], **evidence})
    with h5py.File(path, "a") as file:
        for dim, label in zip(file["w"].dims, "" if evidence else "txq", strict=False):
            dim.label = label
    with pytest.raises(FieldgenError, match="--axes"):
        open_fields(path)


def test_a_static_field_takes_the_given_order_of_x_and_y(hdf5, flow):
    path = hdf5("a.h5", {"w": flow.swapaxes(-1, -2), "bed": flow[0, 0].T, "x": [0, 5, 1, 4, 2, 3, 6]})
    fields = open_fields(path, ["w", "bed"], axes="trajectory,time,x,y")
    assert_flow(fields[:, 0], flow)
    assert_array_equal(fields[-1, 1], flow[0, 0])


def test_hdf5_packing_and_missing_values(hdf5, flow):
    path = hdf5("a.h5", {"packed": flow[0].astype("i2"), "float": flow[0] - 9.9})
    with h5py.File(path, "a") as file:
        file["packed"].attrs.update(scale_factor=0.5, add_offset=3.0, _FillValue=np.int16(0))
        file["float"].attrs.update(scale_factor=0.5, missing_value=np.float32(-9.9))
    expected = np.where(flow[0] == 0, np.nan, flow[0])
    assert_flow(open_fields(path, "packed"), expected / 2 + 3)
    assert_flow(open_fields(path, "float"), expected - 9.9)


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_netcdf_as_a_simulation_writes_it(tmp_path, flow, kind):
    """Masked cells with no declared fill value, and times that are no dates."""
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for dim, size in zip(("time", "y", "x"), flow[0].shape, strict=True):
            file.createDimension(dim, size)
        file.createVariable("w", kind, ("time", "y", "x"))[:] = np.ma.masked_equal(flow[0], 0)
        file.createVariable("time", kind, "time")[:] = [0, 2, 4]
        file["time"].units = "seconds since start"
    assert_flow(open_fields(tmp_path / "a.nc"), np.where(flow[0] == 0, np.nan, flow[0]))


def test_snapshots_are_in_the_order_of_their_numbers_and_each_once(tmp_path):
    times = [0.25, 0.5, 2, 10]
    for time in times:
        np.save(tmp_path / f"t{time}.npy", np.full((4, 5), time))
    for paths in (tmp_path, tmp_path / "*.npy", tmp_path / "**", [tmp_path / "t2.npy", tmp_path]):
        assert_array_equal(open_fields(paths)[:, 0, 0], times)


def test_runs_are_not_paired_across_a_missing_variable(hdf5, flow):
    path = hdf5("a.h5", {f"{run}/{name}": flow[0] for run in "abc" for name in "uv" if run + name != "av"})
    with pytest.raises(FieldgenError, match="different numbers of files or groups"):
        open_fields(path, ["u", "v"], axes="time,y,x")


@pytest.mark.parametrize(
    ("shape", "message"), [((10**11, 8, 8), "limit is 10,000,000"), ((4, 10**6, 10**6), "16,384 a side")]
)
def test_absurd_sizes_are_refused(tmp_path, shape, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("w", shape, "f4", chunks=(1, 8, 8))
    with pytest.raises(FieldgenError, match=message):
        open_fields(tmp_path / "a.h5")


@pytest.mark.parametrize("kind", ["npz", "5"])
def test_nothing_is_unpacked_into_a_disk_that_it_might_fill(tmp_path, flow, monkeypatch, kind):
    path = tmp_path / f"a.{kind}"
    flow = np.tile(flow, (1, 1, 16, 12))
    np.savez(path, w=flow) if kind == "npz" else save_matlab(path, kind, {"w": flow})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=flow.nbytes))
    with pytest.raises(FieldgenError, match=r"over half the free space.*TMPDIR"):
        open_fields(path, axes="trajectory,time,y,x").load()


def test_a_stack_of_frames_is_not_cut_to_one_in_silence(tmp_path):
    frame = Image.new("L", (7, 5))
    frame.save(tmp_path / "a.tif", save_all=True, append_images=[frame])
    with pytest.warns(UserWarning, match="Only the first frame"):
        assert len(open_fields(tmp_path / "a.tif")) == 1


@pytest.mark.parametrize("axes", ["sample,y,y", "sample,row,x", "sample,time"])
def test_bad_axes(hdf5, flow, axes):
    with pytest.raises(FieldgenError, match=r"ax[ie]s"):
        open_fields(hdf5("a.h5", {"w": flow[0]}), axes=axes)


def test_axes_leave_named_files_alone(tmp_path, flow):
    xr.DataArray(flow[0], dims=("time", "y", "x"), name="w").to_netcdf(tmp_path / "a.nc")
    with pytest.warns(UserWarning, match="--axes is not used"):
        assert_flow(open_fields(tmp_path / "a.nc", axes="time,x,y"), flow[0])


def test_a_damaged_chunk_is_named(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("w", data=np.arange(600.0).reshape(4, 10, 15), compression="gzip")
        offset = dataset.id.get_chunk_info(0).byte_offset
    with (tmp_path / "a.h5").open("r+b") as file:
        file.seek(offset)
        file.write(bytes(40))
    with pytest.raises(FieldgenError, match=r"Cannot read .*a\.h5"):
        open_fields(tmp_path / "a.h5").compute()


def test_pictures_are_upright(tmp_path):
    top_down = np.arange(5 * 7 * 3, dtype=np.uint8).reshape(5, 7, 3)
    Image.fromarray(top_down).save(tmp_path / "a.png")
    Image.fromarray(top_down[..., 0]).save(tmp_path / "b.bmp")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(top_down)).save(tmp_path / "c.png", exif=exif)
    (tmp_path / "notes.txt").write_text("BM is not a picture")
    fields = open_fields(tmp_path)
    assert list(fields.channel) == ["red", "green", "blue"]
    assert_array_equal(fields[[0, 2]], [np.moveaxis(top_down[::-1], -1, 0)] * 2)
    assert_array_equal(fields[1, 2], top_down[::-1, :, 0])
    (tmp_path / "d.jpg").write_text("<html>")
    with pytest.raises(FieldgenError, match=r"d\.jpg is a web page"):
        open_fields(tmp_path)


def test_a_truncated_file_deep_in_a_folder_is_not_passed_over(tmp_path, flow):
    (tmp_path / "runs").mkdir()
    for name in ("a", "b"):
        np.savez(tmp_path / "runs" / name, w=flow[0])
    (tmp_path / "runs/b.npz").write_bytes((tmp_path / "runs/b.npz").read_bytes()[:300])
    with pytest.raises(FieldgenError, match=r"runs/b\.npz"):
        open_fields(tmp_path)


def test_plots_beside_data_are_passed_over(tmp_path, flow):
    np.save(tmp_path / "a.npy", flow[0])
    Image.new("L", (9, 9)).save(tmp_path / "plot.png")
    assert_flow(open_fields(tmp_path), flow[0])


def test_the_well_on_a_sphere(hdf5, flow):
    """planetswe stores (theta, phi), with theta from the north pole."""
    angles = {
        "theta": np.pi * (np.arange(5) + 0.5) / 5,
        "phi": 2 * np.pi * np.arange(7) / 7,
        "time": [0, 1, 2],
    }
    path = hdf5("planet.hdf5", {"t0_fields/height": flow} | {f"dimensions/{k}": v for k, v in angles.items()})
    with h5py.File(path, "a") as file:
        file["dimensions"].attrs["spatial_dims"] = ["theta", "phi"]
    fields = open_fields(path)
    np.testing.assert_allclose(fields["latitude"], [-72, -36, 0, 36, 72], atol=1e-9)
    np.testing.assert_array_equal(fields.sel(x=0), flow[:, :, ::-1, 0].reshape(12, 5))


def test_a_large_npy_is_read_in_parts(tmp_path):
    for is_fortran in (False, True):
        stored = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "u1", (70, 500, 520), is_fortran)
        stored[[0, 66, 69], 7, 513] = 1, 2, 3
        stored.flush()
        assert_array_equal(open_fields(tmp_path / "a.npy")[:, 7, 513], stored[:, 7, 513])
        assert_array_equal(open_fields(tmp_path / "a.npy")[::3, 5:9, 510:], stored[::3, 5:9, 510:])


def test_complex_numbers_are_named(tmp_path, hdf5, flow):
    np.save(tmp_path / "a.npy", 1j * flow[0])
    paths = (
        tmp_path / "a.npy",
        hdf5("a.h5", {"w": 1j * flow[0]}),
        save_torch(tmp_path / "a.pt", {"w": 1j * flow[0]}),
    )
    for path in paths:
        with pytest.raises(FieldgenError, match="complex numbers"):
            open_fields(path)
