"""The examples of docs/files.md, run on files like those that they name."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.io import savemat

from fieldgen.datasets import build_files, open_family, open_fields

PAGE = (Path(__file__).parents[2] / "docs/files.md").read_text().partition("## ERA5")[0]
SHRUNK = {
    "--minutes 10": "--steps 2",
    "-n 256": "-n 16 --steps 2",
    "--out report": "--out report --samples 8",
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def block(language):
    text = "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    return text.replace("\\\n", " ")


def test_training_on_an_archive(cli, skewed_fields, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("archive.h5", "w") as file:
        for index in range(12):
            file[f"run{index}/omega"] = skewed_fields(20, (16, 12), seed=index)
            file[f"run{index}"].attrs["viscosity"] = (0.01, 0.02, 0.04)[index % 3]
    for line in re.sub("|".join(SHRUNK), lambda found: SHRUNK[found[0]], block("sh")).splitlines():
        status, _, errors = cli(*shlex.split(line)[1:])
        assert status == 0, errors
    task = open_family("flows.zarr")["viscosity_0.02"]
    assert (task.split, len(task.pool), len(task.reference)) == ("test", 40, 40)
    assert open_fields("samples.nc").shape == (16, 12, 16)
    assert Path("report/report.html").exists()


def test_reading_examples(hdf5, flow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    coords = {"time": range(64), "latitude": np.arange(60, 48, -1.0), "longitude": np.arange(-12, 4.0)}
    weather = xr.DataArray(np.ones((64, 12, 16)), coords, tuple(coords), "t2m")
    Path("era5").mkdir()
    weather.to_netcdf("era5/a.grib")  # Formats are told by content.
    xr.Dataset({"u": weather, "v": weather}).expand_dims(level=[500, 850]).to_netcdf("levels.nc")
    build_files("era5", "family.zarr", tile=8, progress=False)
    savemat("NavierStokes_V1e-5_N1200_T20.mat", {"u": flow.transpose(0, 3, 2, 1), "t": [[1, 2, 3]]})
    hdf5("run.h5", {"omega": flow.swapaxes(-1, -2)})
    header, _, calls = block("python").partition("\n\n")
    exec(header, names := {})
    shapes = [eval(call, names).shape for call in calls.splitlines()]
    kept = len(open_family("family.zarr")["r0c1"].fields)  # Gaps part the pool from the reference.
    assert shapes == [(64, 9, 13), (64, 2, 12, 16), (kept, 8, 8), (12, 5, 7), (12, 5, 7)]
