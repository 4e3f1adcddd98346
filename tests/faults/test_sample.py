"""Sampling and scoring leave a whole output or the earlier one, and say why they stopped."""

import shutil
from types import SimpleNamespace

import pytest

from fieldgen.core.outputs import sole_writer
from fieldgen.datasets import open_fields
from fieldgen.training import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EARLIER = b'{"source": "fieldgen 0.1.0, model gaussian"}'


@pytest.fixture(scope="module")
def run(small_family, tmp_path_factory):
    return train(small_family, tmp_path_factory.mktemp("gaussian") / "run", model="gaussian")


@pytest.fixture
def commands(run, small_family, tmp_path):
    """Each command, on a copy of the family, up to its output's path."""
    family = shutil.copytree(small_family, tmp_path / "family.zarr")
    (tmp_path / "out").mkdir()
    return {
        "sample": ("sample", run, "--context", family / "t", "--steps", 2, "-n", 40, "--overwrite", "--out"),
        "evaluate": ("evaluate", run, family, "--steps", 2, "--samples", 8, "--overwrite", "--out"),
        "score": ("score", family / "a", family / "t", "--scores", "melr", "--overwrite", "--out"),
    }


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def earlier(out):
    """Leave a small output to be replaced, and return all that its folder then holds."""
    marker = {"": "report.html", ".zarr": ".zattrs"}.get(out.suffix, "")
    (out / marker).parent.mkdir(exist_ok=True)
    (out / marker).write_bytes(EARLIER)
    return contents(out.parent)


@pytest.mark.parametrize("name", ["s.nc", "s.zarr"])
def test_killed_sampling_keeps_the_earlier_output(commands, command, kill, cli, tmp_path, name):
    arguments, out = commands["sample"], tmp_path / "out" / name
    writing = range(command(*arguments, tmp_path / name).changes - 2)  # Then come the rename and the lock.
    for seed in range(3):
        assert cli(*arguments, out, "--seed", 1)[0] == 0
        assert [entry.name for entry in out.parent.iterdir()] == [name]
        before = open_fields(out).load()
        kill(*arguments, out, among=writing, seed=seed)
        assert open_fields(out).equals(before)


def test_a_killed_evaluation_keeps_the_earlier_report(commands, kill, cli, tmp_path):
    out = tmp_path / "out" / "report"
    earlier(out)
    kill(*commands["evaluate"], out, among=range(2, 4), seed=0)
    assert contents(out) == {out / "report.html": EARLIER}
    assert cli(*commands["evaluate"], out)[0] == 0
    assert [entry.name for entry in out.parent.iterdir()] == ["report"]


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("sample", "s.nc"),
        ("sample", "s.zarr"),
        ("sample", "s.npy"),
        ("score", "s.nc"),
        ("evaluate", "report"),
    ],
)
def test_a_full_disk_keeps_the_earlier_output(commands, full_disk, tmp_path, name, output):
    out = tmp_path / "out" / output
    before = earlier(out)
    outcome = full_disk(*commands[name], out, file_bytes=1000 if name == "evaluate" else 12_000)
    assert (outcome.status, "Free some space" in outcome.stderr) == (1, True), outcome.stderr
    assert contents(out.parent) == before


def test_samples_that_cannot_fit_are_refused_at_once(commands, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30_000))
    status, _, error = cli(*commands["sample"], tmp_path / "out" / "s.npy")
    assert (status, "fields need 30.7 kB" in error) == (1, True)


@pytest.mark.parametrize(("name", "output"), [("sample", "s.nc"), ("score", "s.csv"), ("evaluate", "report")])
def test_a_damaged_chunk_and_a_second_writer_are_refused(commands, cli, tmp_path, name, output):
    out = tmp_path / "out" / output
    before = earlier(out)
    with sole_writer(out):
        status, _, error = cli(*commands[name], out)
    assert (status, "Another process is writing" in error) == (1, True)

    chunk = tmp_path / "family.zarr" / "t" / "fields" / "0.0.0"
    chunk.write_bytes(chunk.read_bytes()[:1000])
    status, _, error = cli(*commands[name], out)
    assert (status, "damaged" in error) == (1, True), error
    assert contents(out.parent) == before
