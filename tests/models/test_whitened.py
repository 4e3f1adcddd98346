import pytest
import torch

from fieldgen.datasets import Episode
from fieldgen.diffusion import multistep
from fieldgen.diffusion.drift import measure_drift, with_unit_power
from fieldgen.models import Layout, create_model
from fieldgen.models.frames import RegionalFrame, whitening_frame
from fieldgen.models.run_folder import RunFolder
from fieldgen.models.whitened._learned_drift import LearnedDrift, _best_smoothing, _local_linear


@pytest.fixture
def context(skewed_fields):
    return torch.tensor(skewed_fields(8))[None, :, None]


@pytest.mark.parametrize("periodic", [True, False])
def test_untrained_it_samples_the_contexts_gaussian(context, periodic):
    model = create_model("whitened", Layout(channels=1, shape=(12, 16), periodic=periodic))
    noise = torch.randn(1, 2, 1, 12, 16)
    torch.testing.assert_close(multistep(model.denoiser(model.read(context)), lambda: noise, 3), noise)


def test_grey_pictures_are_guided_and_have_no_drift_correction_unless_it_is_asked_for():
    layout = Layout(channels=1, shape=(12, 16), periodic=False, value_range=(0, 255))
    usual, asked = (create_model("whitened", layout, given).settings for given in ({}, {"drift": "patterns"}))
    assert (usual.guidance, usual.drift, asked.drift) == (1.2, "off", "patterns")


def test_it_attends_to_individual_fields(small_run, context):
    """Negating one field's anomaly leaves the spectrum alone, so only attention can notice."""
    model, changed = RunFolder(small_run).load()[0], context.clone()
    changed[:, 0] = 2 * changed[:, 0].mean() - changed[:, 0]
    readings, noisy = [model.read(fields) for fields in (context, changed)], torch.randn(1, 2, 1, 12, 16)
    torch.testing.assert_close(readings[0].frame.summary, readings[1].frame.summary)
    differs = (readings[0].tokens[0] - readings[1].tokens[0]).abs().amax(-1)[0] > 1e-4
    assert differs.tolist() == [True] + [False] * 7
    first, second = (model.denoiser(reading)(noisy, 0.8) for reading in readings)
    assert (first - second).abs().max() > 1e-4


@pytest.mark.parametrize("periodic", [True, False])
def test_the_drift_correction_restores_variance_that_a_denoiser_loses(context, periodic):
    layout = Layout(channels=1, shape=(12, 16), periodic=periodic)
    frame, learned = whitening_frame(layout)(context, layout), LearnedDrift()
    first, second = torch.randn(2, 1, 256, 1, 12, 16, generator=torch.Generator().manual_seed(0))

    def leaky(noisy, angle):
        return 0.3 * torch.tanh(noisy) * angle

    def biased(noisy, angle):
        return leaky(noisy, angle) + 0.2

    learned.fit([frame], [measure_drift(leaky, frame.groups, first, hold_mean=False)])
    assert multistep(leaky, lambda: second).var() < 0.7
    assert multistep(learned(frame).correct(leaky, frame.groups), lambda: second).var() == pytest.approx(
        1, abs=0.02
    )
    held = multistep(
        measure_drift(biased, frame.groups, first, hold_mean=True).correct(biased, frame.groups),
        lambda: second,
    )
    assert (held.mean(), held.var()) == pytest.approx((0, 1), abs=0.02)


@pytest.mark.parametrize("periodic", [True, False])
def test_the_noise_of_a_calibration_has_unit_power_in_each_live_shell(context, periodic):
    layout = Layout(channels=1, shape=(12, 16), periodic=periodic)
    frame = whitening_frame(layout)(context - context.mean((-2, -1), keepdim=True) * periodic, layout)
    noise = with_unit_power(torch.randn(1, 4, 1, 12, 16), frame.groups)
    power = frame.shell_power(noise).mean(1).flatten()
    assert noise.isfinite().all()
    torch.testing.assert_close(power[1:], torch.ones_like(power[1:]))


@pytest.mark.parametrize("symmetries", [(), ("shift_x", "shift_y", "transpose")])
def test_no_tensor_is_left_on_the_cpu(skewed_fields, symmetries):
    """The meta device refuses to mix with the CPU, as a GPU does."""
    model = create_model("whitened", Layout(channels=1, shape=(12, 16), periodic=True, symmetries=symmetries))
    tasks = [torch.tensor(skewed_fields(8, seed=seed))[:, None] for seed in range(3)]
    model.prepare(tasks)
    model.calibrate(tasks, 0)
    fields = torch.empty(3, 2, 4, 1, 12, 16, device="meta")
    model.to("meta")(Episode(*fields, torch.empty(2, 4, device="meta"), (True, True))).backward()
    assert all(weight.grad.device.type == "meta" for weight in model.parameters())


@pytest.mark.parametrize("periodic", [True, False])
def test_mixed_precision_keeps_the_whitening_in_full_precision(context, periodic):
    model = create_model("whitened", Layout(channels=1, shape=(12, 16), periodic=periodic))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    episode = Episode(context, context[:, :2], torch.randn(1, 2, 1, 12, 16), torch.rand(1, 2), (True, True))
    with torch.autocast("cpu", torch.bfloat16):
        loss, latents = model.loss(episode), model.read(context).frame.encode(context)
    assert torch.equal(latents, model.read(context).frame.encode(context))
    torch.testing.assert_close(loss, model.loss(episode), rtol=0.02, atol=0)


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_backbone_compiles_to_one_graph(small_run, context):
    model, graphs = RunFolder(small_run).load()[0], []
    episode = Episode(context, context[:, :2], torch.randn(1, 2, 1, 12, 16), torch.rand(1, 2), (True, True))
    plain = model.loss(episode)
    model.compile_network()
    with torch.compiler.set_stance(force_backend=lambda graph, _: graphs.append(graph) or graph.forward):
        torch.testing.assert_close(model.loss(episode), plain)
    assert len(graphs) == 1


def test_holding_patterns_keeps_power_from_moving_between_waves_of_one_scale():
    random, wave = torch.Generator().manual_seed(0), torch.cos(torch.pi * (torch.arange(16) + 0.5) / 16)
    waves = torch.stack([wave.expand(16, 16), wave[:, None].expand(16, 16)])
    weights = torch.randn(64, 2, generator=random) * torch.tensor([3.0, 1.5])
    fields = torch.einsum("np,pyx->nyx", weights, waves) + 0.3 * torch.randn(64, 16, 16, generator=random)
    frame = RegionalFrame(fields[None, :, None], Layout(channels=1, shape=(16, 16), periodic=False))
    first, second = torch.randn(2, 1, 512, 1, 16, 16, generator=random)

    def lopsided(noisy, angle):
        return -0.5 * waves[1] * (noisy * waves[1]).sum((-2, -1), keepdim=True) / waves[1].square().sum()

    def variances(latents):
        return torch.einsum("nyx,pyx->np", frame.decode(latents)[0, :, 0], waves).var(0)

    def ratios(directions):
        drift = measure_drift(lopsided, frame.groups, first, True, directions)
        return variances(multistep(drift.correct(lopsided, frame.groups), lambda: second)) / variances(second)

    assert ratios(None)[1] > 2
    assert ratios(frame.leading_directions(4)).tolist() == pytest.approx([1, 1], abs=0.03)


@pytest.mark.parametrize("fields", [torch.ones(5, 8, 8), torch.eye(8).expand(2, 8, 8) * torch.rand(2, 1, 1)])
def test_a_context_with_fewer_patterns_than_are_held_gives_finite_samples(fields):
    model = create_model("whitened", Layout(channels=1, shape=(8, 8), periodic=False))
    assert model.settings.drift == "patterns"
    denoiser = model.denoiser(model.read(fields[None, :, None]))
    assert multistep(denoiser, lambda: torch.randn(1, 2, 1, 8, 8)).isfinite().all()


def test_the_regression_of_drift_follows_a_hump():
    known = torch.linspace(0, 1, 10, dtype=torch.float64)[:, None] * torch.ones(2)
    wanted = torch.tensor([0.0, 0.5, 1.0], dtype=torch.float64)[:, None] * torch.ones(2)
    hump = 4 * known[:, 0] * (1 - known[:, 0])
    assert (_local_linear(known, wanted, 4, 0.1) @ hump).tolist() == pytest.approx([0, 1, 0], abs=0.15)


def test_the_drift_is_smoothed_as_much_as_its_noise_needs():
    known = torch.linspace(0, 1, 10, dtype=torch.float64)[:, None]
    noise = torch.randn(10, 200, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert _best_smoothing(known, known**2) == (2, 0.003)
    assert _best_smoothing(known, noise) == (6, 1.0)
    assert _best_smoothing(known[:3], noise[:3]) == (4, 0.1)


def test_a_run_without_a_smoothing_opens_with_the_usual_one():
    drift = LearnedDrift()
    drift.smoothing += 1
    drift.load_state_dict({"summaries": torch.empty(0), "rates": torch.empty(0)})
    assert drift.smoothing.tolist() == [4, 0.1]
