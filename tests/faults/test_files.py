"""`fieldgen build files`, killed, short of disk, and given damaged files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen.core.outputs import sole_writer
from fieldgen.datasets import open_family
from fieldgen.datasets.sources.files import _staging
from fieldgen.datasets.store.writer import FamilyWriter
from fieldgen.io import _assembly

SMALL_CHUNKS = "from fieldgen.io import _assembly; _assembly._CHUNK_VALUES = 512"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for index in range(2):
        time = pd.date_range(f"2020-0{index + 1}-01", periods=80, freq="6h")
        values = np.random.default_rng(index).random((80, 4, 8), np.float32)
        data = xr.DataArray(values, {"time": time}, ("time", "y", "x"), "w")
        data.to_netcdf(folder / f"{index}.nc", encoding={"w": {"zlib": True, "chunksizes": (16, 4, 8)}})
    return folder


@pytest.fixture(scope="module", params=["--tile=4", "--task-by=file"])
def unbroken(request, runs, command, tmp_path_factory):
    """The command up to its output, the family that it writes, and its changes to the disk."""
    arguments = ("build", "files", runs, request.param, "--workers", 1, "--out")
    out = tmp_path_factory.mktemp("unbroken") / "a.zarr"
    return arguments, out, command(*arguments, out, setup=SMALL_CHUNKS).changes


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(_assembly, "_CHUNK_VALUES", 512)


def assert_same(path, expected):
    for ours, theirs in zip(open_family(path).tasks, open_family(expected).tasks, strict=True):
        assert (ours.name, ours.split, ours.parameters) == (theirs.name, theirs.split, theirs.parameters)
        xr.testing.assert_identical(ours.fields, theirs.fields)
    assert [entry.name for entry in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize("third", range(3))
def test_a_killed_build_resumes(unbroken, kill, cli, tmp_path, third):
    arguments, expected, changes = unbroken
    moments = range(1 + third * (changes - 4) // 3, (third + 1) * (changes - 4) // 3)
    kill(*arguments, tmp_path / "a.zarr", among=moments, seed=third, setup=SMALL_CHUNKS)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("a.zarr.partial/[!.]*/fields/0*")}
    assert cli(*arguments, tmp_path / "a.zarr")[0] == 0
    for path, modified in finished.items():
        assert (tmp_path / "a.zarr").joinpath(*path.parts[-3:]).stat().st_mtime_ns == modified
    assert_same(tmp_path / "a.zarr", expected)


@pytest.mark.parametrize("limit", [{"after": 40}, {"file_bytes": 1500}])
def test_a_full_disk_is_named_and_the_build_resumes(unbroken, full_disk, cli, tmp_path, limit):
    arguments, expected, _ = unbroken
    outcome = full_disk(*arguments, tmp_path / "a.zarr", **limit, setup=SMALL_CHUNKS)
    assert (outcome.status, "Free some space" in outcome.stderr) == (1, True), outcome
    assert cli(*arguments, tmp_path / "a.zarr")[0] == 0
    assert_same(tmp_path / "a.zarr", expected)


def test_a_second_writer_is_refused(unbroken, command, tmp_path):
    with sole_writer(tmp_path / "a.zarr"):
        outcome = command(*unbroken[0], tmp_path / "a.zarr")
    assert (outcome.status, "Another process is writing" in outcome.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_only_damaged_staged_chunks_are_read_again(runs, cli, monkeypatch, tmp_path, tmp_path_factory):
    arguments, expected = ("build", "files", runs, "--tile", 4, "--out"), tmp_path_factory.mktemp("a") / "a"
    cli(*arguments, expected)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FamilyWriter, "write", interrupt)
        assert cli(*arguments, tmp_path / "a.zarr")[0] == 130
    probed, flipped, cut, zeroed, *whole = sorted(tmp_path.glob("a.zarr.partial/.scratch/*"))
    flipped.write_bytes(flipped.read_bytes()[:-4] + bytes(4))
    cut.write_bytes(cut.read_bytes()[:100])
    zeroed.write_bytes(bytes(4))
    staged, stage = [], _staging._stage_chunk
    monkeypatch.setattr(_staging, "_stage_chunk", lambda *given: staged.append(given[-1]) or stage(*given))
    assert cli(*arguments, tmp_path / "a.zarr")[0] == 0
    assert whole
    assert set(staged) == {probed, flipped, cut, zeroed}
    assert_same(tmp_path / "a.zarr", expected)


@pytest.mark.parametrize("tasks", ["--tile=4", "--task-by=file"])
@pytest.mark.parametrize("name", ["bad.nc", "bad.zarr"])
def test_a_damaged_input_is_named(runs, cli, tmp_path, name, tasks):
    if name == "bad.nc":
        content = (runs / "1.nc").read_bytes()
        (tmp_path / name).write_bytes(content[:-300] + bytes(200) + content[-100:])
    else:
        xr.load_dataset(runs / "1.nc").drop_encoding().to_zarr(tmp_path / name, zarr_format=2)
        (tmp_path / name / "w/0.0.0").write_bytes(b"noise" * 9)
    status, _, error = cli("build", "files", runs / "0.nc", tmp_path / name, tasks, "--out", tmp_path / "a")
    assert (status, f"Cannot read {tmp_path / name}" in error) == (1, True), error
