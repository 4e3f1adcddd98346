"""What makes training and sampling fast leaves their results alone."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fieldgen.core.devices import side_by_side
from fieldgen.datasets import Episodes
from fieldgen.models import Layout, choose_device, create_model
from fieldgen.models.frames import PeriodicFrame
from fieldgen.models.frames._roots import square_roots
from fieldgen.models.frames.masks import nearest_free
from fieldgen.models.frames.shells import cosine_shells, fourier_shells
from fieldgen.models.optimisers import orthogonalise
from fieldgen.training._gradients import SharedGradients
from fieldgen.training.learner import Learner
from fieldgen.training.settings import TrainingSettings

LAYOUT = Layout(channels=1, shape=(12, 16), periodic=True)
CPU = torch.device("cpu")


class Waits(TorchDispatchMode):
    """Notes the operations for which the host would have to wait for a GPU."""

    NAMES = (
        "_local_scalar_dense nonzero masked_select _unique2 equal bincount _linalg_check_errors _linalg_eigh"
    )

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.found |= {operation.overloadpacket.__name__} & set(self.NAMES.split())
        return operation(*arguments, **options or {})


def take_gpu_branches(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


def warm_jobs(family, device):
    """A training step and the sampling of a batch, each after a first one that fills the caches."""
    episodes = Episodes(family, episodes=1, context_sizes=[8])
    model, episode = (
        create_model("whitened", Layout.of(*episodes.families), {"widths": [16]}),
        episodes[0].to(device),
    )
    model.prepare(episodes.examples)
    learner = Learner(model, TrainingSettings(steps=2), device)
    with torch.no_grad():
        integrate = model.sampler(model.read(episode.context), "multistep", 2)
    jobs = lambda: learner.learn(episode, 1e-3), torch.no_grad(lambda: integrate(lambda: episode.noise))
    return [job for job in jobs if job().isfinite().all()]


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
    batch = Episodes(small_family)[0]
    model = create_model("whitened", LAYOUT, {"widths": [16]})
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    loss = model.loss(batch)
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


def test_a_gpus_branches_give_what_a_cpus_do(monkeypatch):
    masked = torch.rand(6, 1, 11, 17) < torch.linspace(0, 0.95, 6)[:, None, None, None]
    basis = torch.linalg.qr(torch.randn(2, 12, 12, dtype=torch.float64)).Q
    matrices = basis * torch.logspace(-1, 7, 12, dtype=torch.float64) @ basis.mT
    expected = nearest_free(masked), square_roots(matrices)
    take_gpu_branches(monkeypatch)
    with Waits() as waits:
        found = nearest_free(masked), square_roots(matrices)
    assert not waits.found
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("periodic", [True, False])
def test_no_step_of_the_whitened_model_would_wait_for_a_gpu(make_family, monkeypatch, periodic):
    train, sample = warm_jobs(make_family(periodic), CPU)
    take_gpu_branches(monkeypatch)
    with Waits() as waits:
        train(), sample()
    assert not waits.found


@pytest.mark.gpu
@pytest.mark.parametrize("periodic", [True, False])
def test_cuda_itself_sees_no_wait(make_family, periodic):
    train, sample = warm_jobs(make_family(periodic), torch.device("cuda"))
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = train(), sample()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_default_model_trains_on_homogeneous_fields_without_a_wait(small_family, device):
    episodes = Episodes(small_family, episodes=2, context_sizes=[8], one_noise_level=True)
    model, episode = create_model("readout", Layout.of(*episodes.families)), episodes[0].to(device)
    learner = Learner(model, TrainingSettings(steps=2), torch.device(device))
    learner.learn(episode, 1e-3)
    try:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("error")
        with Waits() as waits:
            loss = learner.learn(episode, 1e-3)
    finally:
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert not waits.found
    assert loss.isfinite()


@pytest.mark.parametrize(("side", "fields"), [(16, 256), (512, 16)])
def test_the_pilot_shrinks_on_a_large_grid(monkeypatch, side, fields):
    def stop(_denoiser, _groups, noise, *_):
        raise StopIteration(noise.shape[1])

    monkeypatch.setattr("fieldgen.models.whitened.operator.measure_drift", stop)
    layout = Layout(channels=1, shape=(side, side), periodic=False)
    model = create_model("whitened", layout, {"widths": [4, 4, 4], "drift": "context"})
    with torch.no_grad(), pytest.raises(StopIteration, match=f"^{fields}$"):
        model.denoiser(model.read(torch.randn(1, 2, 1, side, side)))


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
