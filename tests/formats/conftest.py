import h5py
import numpy as np
import pytest


@pytest.fixture
def flow():
    """Values (trajectory, time, y, x) on a grid that is not square. Each tells its own place."""
    return np.tensordot([1000, 100, 10, 1], np.indices((4, 3, 5, 7)), 1).astype(np.float32)


@pytest.fixture
def hdf5(tmp_path):
    """Write datasets by path, and the root's attributes."""

    def write(name, datasets, **attrs):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with h5py.File(tmp_path / name, "w") as file:
            file.attrs.update(attrs)
            for key, values in datasets.items():
                file.create_dataset(key, data=values, compression="lzf" if np.ndim(values) else None)
        return tmp_path / name

    return write


@pytest.fixture
def well(hdf5, flow):
    """Write a file to The Well's specification."""

    def write(name="shear.hdf5", reynolds=1e4, boundary="PERIODIC"):
        stored = flow.swapaxes(-1, -2) + reynolds
        fields = {
            "t0_fields/pressure": (stored, {}),
            "t0_fields/depth": (stored[:, 0], {"time_varying": False}),
            "t0_fields/wind": (stored[..., :1], {"dim_varying": [True, False]}),
            "t0_fields/tide": (stored[..., 0], {"dim_varying": [True, False]}),
            "t0_fields/mislabelled": (stored, {"time_varying": False}),
            "t1_fields/velocity": (np.stack([stored, -stored], -1), {}),
            "t2_fields/stress": (stored[..., None, None] * [[1, 2], [3, 4]], {}),
        }
        axes = {
            "dimensions/time": [0, 0.5, 1],
            "dimensions/x": np.arange(7) / 7,
            "dimensions/y": np.arange(5),
        }
        datasets = {key: values for key, (values, _) in fields.items()}
        path = hdf5(name, datasets | axes, Reynolds=reynolds, n_spatial_dims=2, dataset_name="shear")
        with h5py.File(path, "a") as file:
            file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
            for key, (_, flags) in fields.items():
                file[key].attrs.update(sample_varying=True, time_varying=True, dim_varying=[True, True])
                file[key].attrs.update(flags)
            for dim, kind in {"x": "periodic", "y": boundary}.items():
                file.create_group(f"boundary_conditions/{dim}").attrs.update(
                    bc_type=kind, associated_dims=[dim]
                )
        return path

    return write


@pytest.fixture
def netcdf(tmp_path):
    """Write a Dataset, and return its path."""

    def write(dataset, name="data.nc"):
        dataset.to_netcdf(tmp_path / name)
        return tmp_path / name

    return write
