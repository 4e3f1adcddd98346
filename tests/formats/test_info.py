"""`info` takes several paths, and fits on a screen."""

import numpy as np
import xarray as xr


def model_output(names, start=0):
    variables = {name: (("time", "y", "x"), np.zeros((2, 5, 7))) for name in names}
    return xr.Dataset(variables, {"time": [start, start + 1]})


def test_many_variables_fit_on_a_screen(netcdf, cli):
    path = netcdf(model_output([f"VAR{number}" for number in range(100)]))
    status, printed, _ = cli("info", path)
    assert (status, len(printed.splitlines()) <= 30, "VAR99" in printed) == (0, True, True)
    assert "VAR99" not in cli("info", path, "--variable", "VAR1*")[1]


def test_files_of_one_run_are_described_together(netcdf, cli, tmp_path):
    paths = [netcdf(model_output(["u"], 2 * part), f"part{part}.nc") for part in range(3)]
    for arguments in (paths, [tmp_path / "part*.nc"]):
        status, printed, _ = cli("info", *arguments)
        assert (status, printed.count("sample 6, y 5, x 7")) == (0, 1)


def test_a_bad_file_hides_none_of_the_others(netcdf, cli, tmp_path):
    paths = [netcdf(model_output([name]), f"{name}.nc") for name in "abcde"]
    (tmp_path / "notes.txt").write_text("1,2,3\n")
    status, printed, errors = cli("info", tmp_path / "notes.txt", *paths)
    assert all(path.name in printed for path in paths)
    assert (status, "notes.txt is text" in errors) == (1, True)


def test_the_shipped_model_is_described(cli):
    status, printed, _ = cli("info", "shipped")
    assert (status, "readout" in printed) == (0, True)
