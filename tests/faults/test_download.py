"""`fieldgen build era5`, killed, short of disk, and with a damaged cache. See also tests/datasets/era5."""

import runpy
from pathlib import Path

import pytest

from fieldgen.core.outputs import sole_writer
from fieldgen.datasets import open_family

STAND_INS = runpy.run_path(Path(__file__).parents[1] / "datasets/era5/conftest.py")
assert_true, bucket, cds, closed_port, stores = (
    STAND_INS[name] for name in ("assert_true", "bucket", "cds", "closed_port", "stores")
)
NO_PAUSES = "from fieldgen.datasets.sources import _http; _http.PAUSE = 0.001"
# Two requests, each of which delivers a zip.
BUILD = ("build", "era5", "--source", "cds", "--variable", "t2m", "--variable", "tp", "--tile", 4)
BUILD += ("--start", "2019-12", "--end", "2020-01", "--box", 50.75, -1, 50, 0.75, "--out")
# The changes to the disk up to the end of the second download.
DOWNLOADING = 30


@pytest.fixture
def finish(cli, assert_true, tmp_path):
    """Run the command to its end, check the family, and return the warnings."""

    def run(name="a.zarr"):
        status, _, errors = cli(*BUILD, tmp_path / name)
        assert status == 0, errors
        for task in open_family(tmp_path / name).tasks:
            assert_true(task.fields[:, 0])
        return errors

    return run


@pytest.mark.parametrize("seed", range(5))
def test_a_killed_download_keeps_what_it_finished(cds, kill, finish, tmp_path, seed):
    moments = range(1 + seed * DOWNLOADING // 5, (seed + 1) * DOWNLOADING // 5)
    kill(*BUILD, tmp_path / "a.zarr", among=moments, seed=seed, setup=NO_PAUSES)
    cache = tmp_path / "cache/fieldgen/era5"
    known = {path.stem for path in cache.glob("reanalysis*") if path.suffix in ("", ".job")}
    sent = len(cds.jobs)
    finish()
    assert len(cds.jobs) - sent == 2 - len(known)


def test_a_full_disk_keeps_the_job(cds, full_disk, finish, tmp_path):
    outcome = full_disk(*BUILD, tmp_path / "a.zarr", file_bytes=5000, setup=NO_PAUSES)
    assert (outcome.status, "Free some space" in outcome.stderr) == (1, True), outcome
    finish()
    assert len(cds.jobs) == 2


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[::-1]), Path.unlink])
def test_only_a_damaged_download_is_fetched_again(cds, finish, tmp_path, damage):
    finish()
    damage(next(tmp_path.glob("cache/fieldgen/era5/*/data_0.nc")))
    assert "has been damaged" in finish("b.zarr")
    assert len(cds.jobs) == 3


def test_a_damaged_job_id_is_not_sent(cds, cli, finish, tmp_path):
    cds.cuts = 99
    assert cli(*BUILD, tmp_path / "a.zarr")[0] == 1
    next(tmp_path.glob("cache/fieldgen/era5/*.job")).write_bytes(b"\xff\x00")
    cds.cuts = 0
    finish()
    assert len(cds.jobs) == 3


def test_a_second_downloader_is_refused_before_it_sends_a_job(cds, command, tmp_path):
    with sole_writer(tmp_path / "cache/fieldgen/era5/downloads"):
        outcome = command(*BUILD, tmp_path / "a.zarr")
    assert (outcome.status, "Another process is writing" in outcome.stderr) == (1, True)
    assert not cds.log


def test_a_chunk_that_arrives_damaged_is_not_kept(stores, cli, assert_true, tmp_path):
    build = ("build", "era5", "--variable", "t2m", "--start", "2020-01", "--end", "2020-02", "--tile", 8)
    stores.fault = lambda chunk: (200, b"<html>Sign in to use this network</html>", {}) * (chunk[1] == 7)
    status, _, error = cli(*build, "--out", tmp_path / "a.zarr")
    assert (status, "arrived damaged" in error) == (1, True), error
    stores.fault = lambda chunk: None
    assert cli(*build, "--out", tmp_path / "a.zarr")[0] == 0
    assert_true(open_family(tmp_path / "a.zarr")["r0c1"].fields)
