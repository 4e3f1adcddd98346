"""One contract for every model."""

import gc
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

import fieldgen
from fieldgen.datasets import Episode, Episodes, open_family
from fieldgen.diffusion import multistep
from fieldgen.diffusion.process import per_field
from fieldgen.models import (
    Layout,
    NetworkOperator,
    Reading,
    ScoreOperator,
    StandardFrame,
    create_model,
    load_model,
)
from fieldgen.models.backbones import BACKBONES
from fieldgen.models.readers import READERS
from fieldgen.models.registry import MODELS
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train
from fieldgen.training.settings import TrainingSettings

UNTRAINED = ["kernel", "kernel-transformer", "gaussian"]
TORUS = Layout(channels=1, shape=(12, 16), periodic=True, symmetries=("shift_x", "shift_y"))
REGION = Layout(channels=3, shape=(7, 10), periodic=False)
layouts = pytest.mark.parametrize("layout", [TORUS, REGION], ids=["torus", "masked region"])


def narrow(name):
    if name == "readout":
        return {"widths": [16] * 4, "depths": [3], "embedding": 16}
    is_network = issubclass(MODELS[name].operator, NetworkOperator)
    return {"widths": [16, 16], "depth": 1, "embedding": 16} if is_network else {}


def fields(layout, *counts, shape=None):
    values = 280 + torch.randn(*counts, layout.channels, *(shape or layout.shape)).cumsum(-1)
    if not layout.periodic:
        values[..., :2, :3] = torch.nan
    return values


def shaken_model(name, layout, **settings):
    """Residual branches start closed, and would hide a fault."""
    torch.manual_seed(0)
    model = create_model(name, layout, narrow(name) | settings)
    model.prepare([fields(layout, 12) * scale for scale in (1, 1.002, 1.005)])
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
    return model


def loss(model, layout):
    queries = fields(layout, 2, 3)
    noise, wraps = torch.randn(queries.shape), (layout.periodic, layout.periodic)
    return model.loss(Episode(fields(layout, 2, 5), queries, noise, torch.rand(2, 3), wraps))


def assert_every_weight_learns(model, layout):
    loss(model, layout).backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    assert [name for name, grad in gradients.items() if grad is None or not grad.isfinite().all()] == []
    assert [name for name, grad in gradients.items() if not grad.any()] == []


@layouts
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_only_an_episodes_own_context_matters_and_not_its_order(name, layout):
    model, context = shaken_model(name, layout), fields(layout, 2, 6)
    noisy, angle = torch.randn(2, 3, layout.channels, *layout.shape), torch.rand(2, 3) + 0.2

    def estimate(context, episodes):
        reading = model.read(context[episodes])
        return reading.frame.decode(
            noisy[episodes] + model.velocity(noisy[episodes], angle[episodes], reading)
        )

    both = estimate(context, [0, 1])
    close = {"atol": 1e-2, "rtol": 0, "equal_nan": True}
    torch.testing.assert_close(estimate(context[:, [3, 5, 0, 2, 1, 4]], [0, 1]), both, **close)
    torch.testing.assert_close(estimate(context, [1]), both[1:], **close)
    assert (estimate(context.flip(0), [0, 1]) - both).nan_to_num().abs().max() > 0.05


@layouts
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_any_context_size_and_grid_works(name, layout):
    model = shaken_model(name, layout)
    for count, shape in [(2, layout.shape), (70, layout.shape), (3, (9, 5))]:
        context = fields(layout, 1, count, shape=shape)
        reading, noise = model.read(context), torch.randn(context[:, :2].shape)
        samples = reading.frame.decode(multistep(model.denoiser(reading), noise.clone, 2))
        assert torch.equal(samples.isfinite(), context[:, :2].isfinite())


@layouts
@pytest.mark.parametrize("name", [name for name in MODELS if name not in UNTRAINED])
def test_every_weight_gets_a_gradient(name, layout):
    if name == "readout":  # some of its weights serve only other channels, and coarser octaves
        layout = Layout(channels=2, shape=(32, 40), periodic=layout.periodic)
    assert_every_weight_learns(shaken_model(name, layout), layout)


@pytest.mark.parametrize("name", ["whitened", "icl-paper", "readout", "witness", "kernel"])
@torch.no_grad()
def test_the_denoised_field_and_the_score_add_up_to_the_noisy_one(name):
    """By Tweedie's formula the expected noise is −sin θ · score, and z = cos θ · E[x] + sin θ · E[ε]."""
    model = shaken_model(name, TORUS)
    reading, angle = model.read(fields(TORUS, 1, 8)), torch.full((1, 3), 0.7)
    noisy = torch.randn(1, 3, 1, 12, 16)
    clean, score = model.denoise(noisy, angle, reading), model.score(noisy, angle, reading)
    noise = -model.add_noise(0 * score, score, angle, reading)
    torch.testing.assert_close(model.add_noise(clean, noise, angle, reading), noisy, atol=1e-3, rtol=0)
    assert (score + noisy).abs().max() > 0.01


@torch.no_grad()
def test_an_untrained_whitened_model_has_the_score_of_the_standard_normal():
    model, noisy = create_model("whitened", TORUS, narrow("whitened")), torch.randn(1, 2, 1, 12, 16)
    reading, angle = model.read(fields(TORUS, 1, 8)), torch.full((1, 2), torch.pi / 3)
    torch.testing.assert_close(model.score(noisy, angle, reading), -noisy)
    torch.testing.assert_close(model.denoise(noisy, angle, reading), noisy / 2)


@torch.no_grad()
def test_the_shipped_model_denoises_better_than_its_contexts_gaussian(small_family):
    episode, shipped = Episodes(small_family, episodes=1, context_sizes=[32])[0], load_model()
    model, angle = shipped.serving_episode(episode), torch.full((1, 8), 0.6)
    reading = model.read(episode.context)
    clean = reading.frame.encode(episode.queries)
    noisy = model.add_noise(clean, episode.noise, angle, reading)
    gaussian = model.add_noise(noisy, 0 * noisy, angle, reading)
    assert (model.denoise(noisy, angle, reading) - clean).norm() < 0.98 * (gaussian - clean).norm()


def test_a_served_model_can_be_sent_to_a_worker_once_its_original_is_gone():
    served = load_model().serving(REGION, (False, True))
    gc.collect()
    assert pickle.loads(pickle.dumps(served)).wraps == (False, True)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("reader", READERS)
def test_any_reader_goes_with_any_backbone(reader, backbone):
    model = shaken_model("icl", REGION, reader=reader, backbone=backbone, recipe="paper", widths=[8, 24])
    assert_every_weight_learns(model, REGION)
    assert any(weight.grad.any() for weight in model.reader.parameters())


@pytest.mark.parametrize("name", MODELS)
def test_training_lowers_the_loss_and_the_run_reloads(name, small_family, tmp_path, monkeypatch):
    finish, trained = RunFolder.finish, []
    monkeypatch.setattr(RunFolder, "finish", lambda *parts: (trained.append(parts[1]), finish(*parts)))
    settings = narrow(name) | {"context_sizes": [8], "episodes": 2}
    family = open_family(small_family)
    without_validation = replace(family, tasks=family.split("train"))
    with warnings.catch_warnings(action="ignore"):
        run = train(without_validation, tmp_path, model=name, steps=20, settings=settings, progress=False)
    context = family["t"].context(8)

    generator = fieldgen.load(run)
    reloaded = generator.sample(context, 2, sampler="multistep", steps=3)
    generator._model = trained[0]
    np.testing.assert_array_equal(generator.sample(context, 2, sampler="multistep", steps=3), reloaded)

    if name in UNTRAINED:
        assert generator.describe()["parameters"] == generator.describe()["training steps"] == 0
        return
    torch.manual_seed(0)
    fresh = create_model(name, trained[0].layout, narrow(name))
    fresh.prepare(Episodes(family).examples)
    held_out = torch.from_numpy(family["t"].fields.values)[None, :, None]
    noise = torch.randn(held_out[:, 8:].shape)
    episode = Episode(held_out[:, :8], held_out[:, 8:], noise, torch.rand(1, 88), (True, True))
    with torch.no_grad():
        before, after = (model.loss(episode) for model in (fresh, trained[0]))
    assert after < before


def test_the_papers_preset_is_the_published_recipe_and_size():
    training = TrainingSettings(steps=1, **MODELS["icl-paper"].training)
    assert (training.optimiser, training.learning_rate, training.schedule) == ("adam", 1e-4, "constant")
    assert training.episodes * training.queries == 32
    with torch.device("meta"):
        model = create_model("icl-paper", TORUS)
    assert (model.settings.widths, model.settings.depth) == ((64, 128, 256, 512), 1)
    assert model.recipe.sampler == "euler-maruyama"


@pytest.mark.gpu
@pytest.mark.parametrize("name", MODELS)
def test_trains_and_samples_on_a_gpu(name, small_family, tmp_path):
    run = train(small_family, tmp_path / "run", model=name, steps=3, settings=narrow(name), device="cuda")
    samples = fieldgen.load(run, device="cuda").sample(open_family(small_family)["t"].context(8), 2, steps=50)
    assert np.isfinite(samples).all()


@pytest.mark.parametrize("amplitude", [0.1, 1.0, 10.0, 20.0])
def test_a_model_that_does_not_whiten_keeps_the_variance_of_strong_and_weak_modes(amplitude):
    class Exact(ScoreOperator):
        def read(self, context):
            return Reading(StandardFrame(context, self.layout))

        def velocity(self, noisy, angle, reading):
            cos, sin = per_field(angle.cos()), per_field(angle.sin())
            return noisy * cos * sin * (1 - amplitude**2) / ((cos * amplitude) ** 2 + sin**2)

    model = Exact(TORUS, Exact.settings_type())
    noise = torch.randn(1, 2, 1, *TORUS.shape)
    latents = model.sampler(model.read(noise), "multistep", None)(lambda: noise)
    torch.testing.assert_close(latents, amplitude * noise, rtol=0.06, atol=0)
