"""Work that is spread over threads or a cluster, or interrupted and resumed, gives the same results."""

import numpy as np
import pytest
import torch
from distributed import LocalCluster

import fieldgen
from fieldgen.core import devices
from fieldgen.datasets import open_fields
from fieldgen.sampling._ensemble import Ensemble
from fieldgen.training import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setitem(devices._CELLS_AT_ONCE, "cpu", 2 * 12 * 16)


@pytest.fixture(scope="module")
def scheduler():
    """Work reaches its worker through a socket, as bytes."""
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def run(small_family, tmp_path_factory):
    return train(small_family, tmp_path_factory.mktemp("gaussian") / "run", model="gaussian")


def calls(monkeypatch, owner, name, interrupt_at=None):
    """Record the last argument of each call to a method, and perhaps interrupt one."""
    method, made = getattr(owner, name), []

    def recorded(self, *arguments):
        made.append(arguments[-1])
        if len(made) == interrupt_at:
            raise KeyboardInterrupt
        return method(self, *arguments)

    monkeypatch.setattr(owner, name, recorded)
    return made


def test_a_cluster_and_threads_give_the_same_samples(cli, scheduler, tmp_path):
    np.save(tmp_path / "context.npy", np.random.default_rng(0).standard_normal((4, 12, 16)))
    command = "sample", "--context", tmp_path / "context.npy", "--periodic", "-n", 3, "--steps", 1, "--out"
    assert cli(*command, tmp_path / "here.nc")[0] == 0
    assert cli(*command, tmp_path / "there.zarr", "--scheduler", scheduler)[0] == 0
    here = open_fields(tmp_path / "here.nc").values
    np.testing.assert_array_equal(open_fields(tmp_path / "there.zarr"), here)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    status = cli(*command, tmp_path / "threads.npy")[0]
    torch.set_num_threads(before)
    assert status == 0
    np.testing.assert_allclose(np.load(tmp_path / "threads.npy"), here, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "redrawn"), [(None, 2), ("damage", 3), ("seed", 5), ("steps", 5), ("context", 5)]
)
def test_sampling_resumes_from_whole_chunks_of_the_same_job(
    run, skewed_fields, tmp_path, monkeypatch, change, redrawn
):
    generator, context, out = fieldgen.load(run), skewed_fields(8), tmp_path / "samples.npy"
    options = {"n": 10, "seed": 0, "steps": 2}
    drawn = calls(monkeypatch, Ensemble, "draw", interrupt_at=4)
    with pytest.raises(KeyboardInterrupt):
        generator.save(context, out, **options)
    pieces = list(tmp_path.rglob("*.npz"))
    assert len(pieces) == 3
    if change == "damage":
        stored = pieces[0].read_bytes()
        pieces[0].write_bytes(stored[:800] + bytes(8) + stored[808:])
    elif change == "context":
        context[5, 3, 3] += 1
    elif change:
        options[change] += 1
    fieldgen.load(run).save(context, out, **options)
    assert len(drawn) - 4 == redrawn
    np.testing.assert_array_equal(np.load(out), generator.sample(context, **options))
    assert list(tmp_path.iterdir()) == [out]
