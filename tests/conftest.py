import os
from pathlib import Path

import pytest

# Tests run one process a core, and threads that share a core slow torch tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs CUDA")


@pytest.fixture(scope="session")
def real_data():
    """Return the path of a real sample file, or skip the test."""
    root = Path(os.environ.get("FIELDGEN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def find(name):
        if not (root / name).exists():
            pytest.skip(f"needs {name} in the folder that FIELDGEN_TEST_DATA names")
        return root / name

    return find


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return (status, stdout, stderr)."""
    from fieldgen.cli import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_:
            status = exit_.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def skewed_fields():
    """Return a maker of smooth, skewed, periodic fields (sample, y, x). A network can beat their Gaussian."""
    import numpy as np
    from scipy.ndimage import gaussian_filter

    def make(count, shape=(12, 16), smoothness=1.0, seed=0):
        noise = np.random.default_rng(seed).standard_normal((count, *shape))
        smooth = gaussian_filter(noise, (0, smoothness, smoothness), mode="wrap")
        return np.exp(0.6 * smooth / smooth.std()).astype(np.float32)

    return make


@pytest.fixture(scope="session")
def make_family(tmp_path_factory, skewed_fields):
    """Return a maker of small families of skewed fields, whose tasks differ in smoothness."""
    import numpy as np
    import xarray as xr

    from fieldgen.datasets.store.writer import write_family

    tasks = {"a": "train", "b": "train", "c": "train", "v": "validation", "t": "test"}

    def make(periodic=True, change=lambda fields: fields):
        path = tmp_path_factory.mktemp("family") / "family.zarr"
        symmetries = ("shift_x", "shift_y", "flip_x", "flip_y", "transpose") if periodic else ()
        with write_family(
            path, tasks=list(tasks), specification={}, periodic=periodic, symmetries=symmetries
        ) as writer:
            for seed, smoothness in enumerate((0.6, 0.8, 1.0, 0.7, 0.9)):
                name, values = list(tasks)[seed], skewed_fields(96, smoothness=smoothness, seed=seed)
                coords = {"is_reference": ("sample", np.arange(96) >= 64)}
                fields = xr.DataArray(values, coords, ("sample", "y", "x"), "dye", {"units": "kg"})
                writer.write(name, tasks[name], change(fields), {"smoothness": smoothness})
        return path

    return make


@pytest.fixture(scope="session")
def small_family(make_family):
    return make_family()


@pytest.fixture(scope="session")
def small_run(small_family, tmp_path_factory):
    """The model `whitened`, narrow, after a few seconds of training on `small_family`."""
    from fieldgen.training import train

    out = tmp_path_factory.mktemp("run") / "run"
    return train(
        small_family, out, model="whitened", steps=200, settings={"widths": [16, 16]}, progress=False
    )


@pytest.fixture(scope="session")
def record():
    """Label values (time, y, x) as a dated record of a region, in mm."""
    import numpy as np
    import pandas as pd
    import xarray as xr

    def labelled(values, freq="MS", name="tp", longitudes=None):
        coords = {
            "time": pd.date_range("1990-01-01", periods=len(values), freq=freq),
            "latitude": np.arange(values.shape[1]) + 10.0,
            "longitude": np.arange(values.shape[2]) + 70.0 if longitudes is None else longitudes,
        }
        return xr.DataArray(values, coords, tuple(coords), name, {"units": "mm"})

    return labelled
