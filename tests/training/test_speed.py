"""What makes training and sampling fast leaves their results alone."""

import runpy
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from fieldgen.core.devices import side_by_side
from fieldgen.datasets import open_family
from fieldgen.datasets.store._arrays import StoredArray
from fieldgen.models import Layout, choose_device, create_model
from fieldgen.models.frames import PeriodicFrame
from fieldgen.models.frames._roots import square_roots
from fieldgen.models.frames.masks import nearest_free
from fieldgen.models.frames.shells import cosine_shells, fourier_shells
from fieldgen.models.whitened import operator
from fieldgen.training._gradients import SharedGradients
from fieldgen.training._muon import orthogonalise
from fieldgen.training.episodes import Episodes
from fieldgen.training.settings import TrainingSettings

STUDIES = Path(__file__).parents[2] / "evaluation"
LAYOUT = Layout(channels=1, shape=(12, 16), periodic=True)
CPU = torch.device("cpu")


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    return lambda name: runpy.run_path(str(STUDIES / f"{name}.py"))


@pytest.fixture
def two_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_batched_muon_takes_the_published_steps():
    matrices = [torch.randn(shape) for shape in [(16, 40), (48, 16), (16, 16), (20, 24)]]
    for matrix, found in zip(matrices, orthogonalise(matrices), strict=True):
        expected = matrix.double() / matrix.norm()
        for _ in range(5):
            gram = expected @ expected.T
            expected = 3.4445 * expected + (-4.7750 * gram + 2.0315 * gram @ gram) @ expected
        torch.testing.assert_close(found, expected.float(), atol=2e-3, rtol=0)


def test_threads_find_the_gradient_that_one_does(small_family, two_cores):
    batch = Episodes(open_family(small_family).split("train"), LAYOUT, TrainingSettings(steps=1))[0]
    model = create_model("whitened", LAYOUT, {"widths": [16]})
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    loss = model(*batch)
    expected = torch.autograd.grad(loss, list(model.parameters()))
    shared = SharedGradients(model, torch.enable_grad)
    assert shared.parts(batch) == 2
    torch.testing.assert_close(shared.step(batch, lambda: None), loss)
    torch.testing.assert_close(tuple(weight.grad for weight in model.parameters()), expected)


def test_threads_divide_the_cores_and_give_them_back(two_cores):
    with side_by_side(CPU, pieces=5) as (pool, count):
        assert (count, pool.submit(torch.get_num_threads).result()) == (2, 1)
    with side_by_side(CPU, pieces=1) as threads:
        assert (threads, torch.get_num_threads()) == (None, 2)


def test_streaming_gives_the_same_batches_and_decodes_a_chunk_once_for_many(small_family, monkeypatch):
    tasks, settings = open_family(small_family).split("train"), TrainingSettings(steps=1)
    held, streamed = Episodes(tasks, LAYOUT, settings), Episodes(tasks, LAYOUT, settings)
    streamed.in_memory = False
    for pool in streamed.pools:
        pool._values = None
    reads, read = Counter(), StoredArray._read_chunk
    monkeypatch.setattr(
        StoredArray, "_read_chunk", lambda self, at: (reads.update([(self.folder, *at)]), read(self, at))[1]
    )
    for step, batch in zip(range(3, 11), streamed.stream(3), strict=False):
        torch.testing.assert_close(batch, held[step], atol=0, rtol=0)
    assert 1 <= max(reads.values()) <= 2  # The next lot may have begun.


@pytest.mark.parametrize("shape", [(8, 12), (7, 12), (8, 9)])
def test_a_periodic_frames_filters_are_those_of_real_fields(shape):
    frame = PeriodicFrame(torch.randn(1, 6, 1, *shape), Layout(channels=1, shape=shape, periodic=True))
    filters = frame._filters
    torch.testing.assert_close(torch.fft.rfft2(torch.fft.irfft2(filters, shape)), filters)
    outputs = torch.randn(1, 2, 6, *shape, requires_grad=True)
    latents, merged = torch.randn(1, 2, 1, *shape), frame.merge(outputs)
    (gradient,) = torch.autograd.grad((merged * latents).sum(), outputs)
    torch.testing.assert_close((gradient * outputs).sum(), (merged * latents).sum(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("shells", [fourier_shells(12, 30, CPU), cosine_shells(9, 5, CPU)])
def test_shell_means_are_those_of_their_modes(shells):
    values, weights = torch.rand(shells.index.shape), shells.weight.expand(shells.index.shape)
    sums = [np.bincount(shells.index.flatten(), one.flatten()) for one in (values * weights, weights)]
    np.testing.assert_allclose(shells.mean(values, values >= 0), sums[0] / sums[1], rtol=1e-5)


def test_a_gpus_branches_give_what_a_cpus_do(study):
    masked = torch.rand(6, 1, 11, 17) < torch.linspace(0, 0.95, 6)[:, None, None, None]
    basis = torch.linalg.qr(torch.randn(2, 12, 12, dtype=torch.float64)).Q
    matrices = basis * torch.logspace(-1, 7, 12, dtype=torch.float64) @ basis.mT
    with study("gpu_waits")["as_on_a_gpu"]() as counts:
        found = nearest_free(masked), square_roots(matrices)
    assert set(counts) == {"operations"}
    torch.testing.assert_close(found, (nearest_free(masked), square_roots(matrices)), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("name", "periodic"), [("whitened", True), ("whitened", False), ("readout", True)])
def test_no_step_waits_for_a_gpu_but_the_readout_models_fit_of_its_frame(study, name, periodic):
    training, sampling = study("gpu_waits")["count"](name, periodic, side=16)
    assert (bool(training["waits"]), sampling["waits"]) == (name == "readout", 0), (training, sampling)


@pytest.mark.gpu
@pytest.mark.parametrize("periodic", [True, False])
def test_cuda_itself_sees_no_wait(study, periodic):
    for _, job in study("gpu_waits")["jobs"]("whitened", periodic, 32, torch.device("cuda")):
        torch.cuda.set_sync_debug_mode("error")
        try:
            result = job()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert result.isfinite().all()


@pytest.mark.parametrize(("most_cells", "fields"), [(2**21, 256), (2**10, 10)])
def test_the_pilot_shrinks_on_a_large_grid(monkeypatch, most_cells, fields):
    monkeypatch.setattr(operator, "_MOST_PILOT_CELLS", most_cells)
    monkeypatch.setattr(operator, "measure_drift", lambda _, __, noise, mean, ___: (noise.shape[1], mean))
    model = create_model("whitened", LAYOUT.model_copy(update={"periodic": False}))
    assert model._pilot(None, model.read(torch.randn(1, 8, 1, 12, 16)).frame) == (fields, fields > 64)


def test_the_gpu_check_measures_and_reports_what_fails(study, monkeypatch):
    check = study("gpu_check")
    for _, benchmark, arguments in check["benchmarks"](smoke=True):
        assert float(benchmark(*arguments).split()[0]) > 0
    cases = "<s><testcase/><testcase><skipped/></testcase></s>"
    assert check["summary"](ElementTree.fromstring(cases), 0) == ("1 passed, 1 skipped", False)
    assert check["attempt"]("part", lambda: 1 / 0)["result"] == "ZeroDivisionError: division by zero"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("sys.argv", ["gpu_check.py"])
    with pytest.raises(SystemExit, match="no GPU"):
        check["main"]()


def test_a_driver_that_is_too_old_means_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.warns(UserWarning, match="Update the driver"):
        assert choose_device() == CPU


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_running_out_of_memory_is_told_without_a_traceback(cli, monkeypatch, tmp_path, allocate):
    monkeypatch.setattr("fieldgen.training.train", lambda *_, **__: allocate(2**58))
    status, _, error = cli("train", tmp_path / "family.zarr", "--out", tmp_path / "run")
    assert (status, "not enough memory" in error) == (1, True), error
