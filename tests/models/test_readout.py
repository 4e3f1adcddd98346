"""The readout model's parts, against known answers."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from fieldgen.datasets import Episode
from fieldgen.models import Layout, create_model
from fieldgen.models.backbones._attention_only import SubspaceBlock
from fieldgen.models.optimisers import optimisers_for, take_step
from fieldgen.models.readout._couplings import couplings
from fieldgen.models.readout._regression import predict, regress
from fieldgen.models.readout._windows import WindowBlock
from fieldgen.models.readout.basis import Basis
from fieldgen.models.readout.denoiser import ReadoutDenoiser, ReadoutSettings, RegressionTargets
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.models.readout.pilot import SamplingPlan, _nudges
from fieldgen.models.readout.reading import ContextReading, importance
from fieldgen.models.readout.schedule import Schedule
from fieldgen.models.readout.texture import Texture

every_edge = pytest.mark.parametrize("wraps", list(product([True, False], repeat=2)), ids=str)
CPU = torch.device("cpu")
LAND = torch.arange(32) < 16


def smooth(count, channels=1, shape=(18, 24), width=(1.5, 1.5), seed=0):
    noise = np.random.default_rng(seed).standard_normal((1, count, channels, *shape))
    fields = gaussian_filter(noise, (0, 0, 0, *width), mode="wrap")
    return torch.tensor(fields / fields.std() + 0.05 * noise[..., ::-1], dtype=torch.float32)


def gaussian_of(context, wraps=(True, True), count=512):
    noise = torch.randn(1, count, *context.shape[2:], generator=torch.Generator().manual_seed(0))
    return FittedFrame(context, wraps).decode(noise)[0]


@every_edge
@pytest.mark.parametrize("shape", [(6, 9), (7, 8)])
def test_the_basis_is_orthonormal_and_sorted(shape, wraps):
    basis, identity = Basis(shape, wraps, shape, CPU), torch.eye(math.prod(shape))
    vectors = basis.to_cells(identity)
    torch.testing.assert_close(vectors.flatten(1) @ vectors.flatten(1).T, identity, atol=1e-5, rtol=0)
    torch.testing.assert_close(basis.to_modes(vectors), identity, atol=1e-5, rtol=0)
    assert (basis.wavenumber.diff() >= 0).all()


@every_edge
def test_derivatives_of_a_wave_are_exact(wraps):
    basis, (k_y, k_x) = Basis((12, 16), wraps, (12, 16), CPU), (4 * math.pi / 12, 6 * math.pi / 16)
    y, x = k_y * (torch.arange(12)[:, None] + 0.5), k_x * (torch.arange(16) + 0.5)
    found = basis.derivatives(basis.to_modes(y.cos() * x.cos()), (1, 0), (0, 2), (1, 1))
    expected = [-k_y * y.sin() * x.cos(), -(k_x**2) * y.cos() * x.cos(), k_y * k_x * y.sin() * x.sin()]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@every_edge
def test_the_frame_is_undone_and_makes_new_fields_about_white(wraps):
    frame, others = FittedFrame(280 + smooth(16, 2), wraps), 280 + smooth(32, 2, seed=1)
    latents = frame.encode(others)
    torch.testing.assert_close(frame.decode(latents), others, atol=2e-3, rtol=0)
    assert float(latents.var()) == pytest.approx(1, abs=0.25)


def test_the_frame_keeps_a_mean_flow_stripes_and_links_between_channels():
    jet = 3 * torch.sin(2 * math.pi * torch.arange(18) / 18)[:, None]
    context = smooth(12, 2, width=(0.7, 4))
    context[:, :, 1] = 0.6 * context[:, :, 0] + 0.8 * context[:, :, 1]
    drawn = gaussian_of(context + jet) - jet
    assert float(drawn.mean(0).square().mean().sqrt()) < 12**-0.5  # the error of the mean of 12 fields
    for axis in (-2, -1):
        assert float(drawn.diff(dim=axis).std()) == pytest.approx(
            context.diff(dim=axis).std().item(), rel=0.15
        )
    assert np.corrcoef(drawn.transpose(0, 1).flatten(1))[0, 1] == pytest.approx(0.6, abs=0.1)


def test_the_frame_invents_no_mean_map_from_a_few_fields():
    context = smooth(4)
    assert gaussian_of(context).mean(0).std() < context.mean(1).std() / 4


def coast(count, seed=0):
    """Large waves everywhere, and most of the fine noise over the land, which is the left half."""
    noise = torch.randn(1, count, 1, 32, 32, generator=torch.Generator().manual_seed(seed))
    return 5 * smooth(count, shape=(32, 32), width=(5, 5), seed=seed) + noise * LAND


def test_the_frame_keeps_fine_structure_where_the_context_has_it():
    context = coast(16)
    true, drawn = (
        fields.diff(n=2, dim=-2).std((0, 1, 2))
        for fields in (context[0], gaussian_of(context, (False, False)))
    )
    for side in (slice(2, 14), slice(18, 30)):
        assert float(drawn[side].mean()) == pytest.approx(float(true[side].mean()), rel=0.25)


def test_a_frame_with_maps_and_patterns_is_undone():
    ridge = smooth(1, shape=(32, 32), seed=2) * torch.linspace(-4, 4, 16).view(-1, 1, 1, 1)
    frame, others = FittedFrame(coast(16) + ridge, (False, False)), coast(4, seed=1)
    torch.testing.assert_close(frame.decode(frame.encode(others)), others, atol=0.01, rtol=0)


def test_a_sharp_spread_map_leaves_the_spectrum_alone():
    context = smooth(32, shape=(32, 32), width=(2, 2)) + 8 * LAND * smooth(32, seed=1)[..., :1, :1]
    scales = FittedFrame(context, (False, False)).scales
    true, drawn = (
        scales.bands.mean(scales.basis.to_modes(fields).square().mean(0))
        for fields in (context[0], gaussian_of(context, (False, False)))
    )
    torch.testing.assert_close(drawn, true, rtol=0.2, atol=0)


def test_a_pattern_is_kept_at_the_scales_where_it_recurs():
    random = torch.Generator().manual_seed(0)
    noise, stamp = (torch.randn(1, count, 1, 32, 32, generator=random) for count in (24, 1))
    scales = FittedFrame(noise, (False, False)).scales
    basis, fine = scales.basis, scales.basis.wavenumber > 0.25
    modes = torch.where(fine, basis.to_modes(stamp * noise[..., :1, :1] + 0.1 * noise), basis.to_modes(noise))
    drawn = basis.to_modes(gaussian_of(basis.to_cells(modes), (False, False)))[:, 0]

    def share_in_the_context(chosen):
        span = torch.linalg.qr(modes[0, :, 0, chosen].T).Q
        return (drawn[:, chosen] @ span).square().sum() / drawn[:, chosen].square().sum()

    assert share_in_the_context(fine) > 0.75  # Tiles let its parts vary a little apart.
    assert share_in_the_context(~fine) < 0.25  # 24 fields span an eighth of these modes


def test_a_regression_finds_the_weights_and_never_sees_its_own_field():
    features = torch.randn(1, 5, 1, 3, 400, generator=torch.Generator().manual_seed(0))
    true, prior = torch.tensor([2.0, -1.0, 0.5]), (torch.zeros(()), torch.ones(()))
    target = true @ features
    fitted, held_out = regress([features], [target], *prior, draws=1)
    torch.testing.assert_close(predict([features], fitted), target, atol=0.02, rtol=0)
    target[:, 2] = 100 * features[:, 2, :, 0]
    spoilt = regress([features], [target], *prior, draws=1)[1]
    torch.testing.assert_close(spoilt[:, 2], held_out[:, 2], atol=1e-3, rtol=0)
    assert (spoilt[:, 0] - held_out[:, 0]).abs().max() > 10


def test_every_mode_goes_from_noise_to_clean_and_strong_ones_lead():
    schedule = Schedule(FittedFrame(smooth(8), (True, True)), ordering=1)
    (start, _), (angle, rate), (later, _), (end, _) = (
        schedule(torch.tensor([time])) for time in (math.pi / 2, 0.8, 0.801, 0)
    )
    assert start.cos().max() < 1e-3
    assert end.max() < 1e-3
    assert angle[..., 1] < angle[..., -1] - 0.5
    torch.testing.assert_close((later - angle) / 0.001, rate, atol=0.02, rtol=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_coupling_sees_whether_fine_waves_line_up_with_coarse_ones(sign):
    """Fine waves run along the coarse ones or across them, in fields whose coarse waves run either way."""
    noise = torch.randn(1, 8, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    frame = FittedFrame(noise, (True, True))
    x = 2 * torch.pi * torch.arange(32).expand(32, 32) / 32
    field = 2 * torch.cos(3 * x) + torch.cos(11 * (x if sign > 0 else x.T))
    modes = frame.scales.basis.to_modes(torch.stack([field, field.T])[None, :, None])
    fine = frame.scales.basis.wavenumber > 0.25
    links = (couplings(modes, torch.zeros(1), frame) * modes[:, :, :, None] * fine).mean(-1)
    assert (sign * links[0, :, 0, -1] > 0.3).all()


def test_patterns_that_vary_apart_in_each_valley_are_kept_there():
    """Each of 16 tiles has one shape with its own strength. 12 fields span a tile, but not the grid."""
    random = torch.Generator().manual_seed(0)
    shapes = torch.randn(4, 8, 4, 8, generator=random)

    def draw(count):
        strengths = torch.randn(count, 4, 1, 4, 1, generator=random)
        noise = 0.2 * torch.randn(count, 4, 8, 4, 8, generator=random)
        return (strengths * shapes + noise).view(1, count, 1, 32, 32)

    def share_along_the_shapes(fields):
        along = (fields.reshape(-1, 4, 8, 4, 8) * shapes).sum((2, 4)).square() / shapes.square().sum((1, 3))
        return float(along.sum() / fields.square().sum())

    context = draw(12)
    drawn = gaussian_of(context, (False, False), 128)
    span = torch.linalg.qr(context.flatten(2)[0].T).Q
    assert share_along_the_shapes(drawn) > 0.75
    assert (drawn.flatten(1) @ span).square().sum() < 0.85 * drawn.square().sum()


def stamped(count, seed):
    """One random object, at three random places in each field."""
    stamp = np.zeros((32, 32))
    stamp[:7, :7] = np.random.default_rng(0).standard_normal((7, 7))
    stamp, places = (
        gaussian_filter(stamp, 0.7, mode="wrap"),
        np.random.default_rng(seed).integers(32, size=(count, 3, 2)),
    )
    fields = [sum(np.roll(stamp, place, (0, 1)) for place in three) for three in places]
    return torch.tensor(np.array(fields), dtype=torch.float32)[None, :, None]


@pytest.fixture(scope="module")
def untrained():
    """What an untrained denoiser reads in fields of one object."""
    torch.manual_seed(0)
    denoiser = ReadoutDenoiser(ReadoutSettings(widths=(8, 8), depths=(1,), embedding=8)).requires_grad_(False)
    return ContextReading.of(stamped(8, 1), (True, True), denoiser).remembering(8192)


def error_of(reading, fields, time=0.8):
    """The denoising error on new fields, as a share of their velocity."""
    angle, random = reading.schedule(torch.tensor([time]))[0], torch.Generator().manual_seed(0)
    fits = reading.fit(angle, random)[0]
    clean = reading.frame.scales.basis.to_modes(reading.frame.encode(fields))
    noisy, velocity = reading.noised(clean, torch.randn(clean.shape, generator=random), angle)
    found = reading.denoise(noisy, angle, *fits).velocity
    return float((found - velocity).square().mean() / velocity.square().mean())


def test_attention_finds_the_contexts_object_with_no_training(untrained):
    blind = replace(untrained, memory=[one._replace(keys=0 * one.keys) for one in untrained.memory])
    assert error_of(untrained, stamped(16, 2)) < 0.9 * error_of(blind, stamped(16, 2))


def test_a_field_never_attends_to_itself(untrained):
    angle, random = untrained.schedule(torch.tensor([0.8]))[0], torch.Generator().manual_seed(0)
    first = untrained.fit(angle, random)[0][0]
    clean = untrained.frame.examples[:, :2]
    noisy, velocity = untrained.noised(clean, torch.randn(clean.shape, generator=random), angle)
    spoilt = [one._replace(values=one.values + 5 * (one.sources == 0)[..., None]) for one in untrained.memory]
    before, after = (
        torch.cat(
            reading.denoise(
                noisy, angle, first, RegressionTargets(velocity, 1, torch.tensor([[0, 1]]))
            ).features,
            -1,
        )[0, :, 0, -1]
        for reading in (untrained, replace(untrained, memory=spoilt))
    )
    # The features are rescaled shell by shell, which keeps their signs.
    same = (before.sign() == after.sign()).float().mean(1)
    assert same[0] > 0.999
    assert same[1] < 0.99


def test_the_loss_has_no_sight_of_the_true_velocities():
    """On Gaussian fields nothing can be learned, so only a leak of the truth could lower the error."""
    torch.manual_seed(0)
    denoiser = ReadoutDenoiser(ReadoutSettings(widths=(8,), depths=(1,), embedding=8)).requires_grad_(False)
    reading = ContextReading.of(torch.randn(1, 12, 1, 16, 16), (True, True), denoiser, 6)
    clean, noise = reading.frame.examples[:, 6:], torch.randn(1, 6, 1, 256)
    errors = reading.losses(clean, noise, torch.tensor([0.5])).mean()
    angle, rate = reading.schedule(torch.tensor([0.5**0.85 * math.pi / 2]))
    assert errors > (reading.noised(clean, noise, angle)[1].square() * importance(reading.frame, rate)).mean()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_channel_is_shown_one_way_up_and_comes_back_as_it_was(sign):
    context = smooth(8, 2).exp() * torch.tensor([sign, 1.0])[:, None, None] - 9
    plain, turned = (FittedFrame(context, (True, True), turned) for turned in (False, True))
    shown = turned.scales.basis.to_cells(turned.texture(turned.examples))
    assert (shown.pow(3).mean((1, 3, 4)) > 0).all()
    latents = turned.encode(context)
    torch.testing.assert_close(latents[:, :, 0], sign * plain.encode(context)[:, :, 0])
    torch.testing.assert_close(turned.decode(latents), plain.decode(plain.encode(context)))


def test_stripes_that_share_their_waves_are_not_tied_to_places():
    """Fields with a pattern are encoded otherwise after a shift."""
    random, x = torch.Generator().manual_seed(0), 2 * torch.pi * torch.arange(24) / 24
    phases = 2 * torch.pi * torch.rand(1, 16, 1, 1, 1, generator=random)
    stripes = torch.cos(4 * x + phases) + 0.1 * smooth(16, shape=(24, 24))
    frame = FittedFrame(stripes, (True, True))
    moved = frame.encode(stripes.roll(1, -1)) - frame.encode(stripes).roll(1, -1)
    assert moved.square().mean() < 0.01


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("wraps", [True, False])
def test_a_window_block_mixes_only_the_cells_of_one_window(offset, wraps):
    torch.manual_seed(0)
    block, maps = WindowBlock(SubspaceBlock, 16, 8, offset), torch.randn(1, 8, 10, 16, requires_grad=True)
    block(maps, torch.zeros(1, 8), (wraps, wraps))[0, 0, 5].sum().backward()
    reached = maps.grad[0].abs().sum(-1) > 0
    rows = [0, 1, 2, 3] if not offset else [0, 1, 6, 7] if wraps else [0, 1]
    assert reached.any(1).nonzero().flatten().tolist() == rows
    assert reached.any(0).nonzero().flatten().tolist() == list(range(4 - 2 * offset, 8 - 2 * offset))


@pytest.mark.parametrize("backbone", ["attentive-unet", "aot-mssa", "aot-mhsa", "rt"])
def test_each_backbone_learns_an_episode(backbone):
    torch.manual_seed(0)
    settings = {"backbone": backbone, "widths": (16, 16), "depths": (2,), "embedding": 16}
    model = create_model("readout", Layout(channels=1, shape=(16, 16), periodic=True), settings)
    fields = stamped(10, 1)[..., :18, :14]
    episode = Episode(
        fields[:, :6], fields[:, 6:], torch.randn_like(fields[:, 6:]), torch.full((1, 4), 0.4), (False, True)
    )
    optimisers, losses = optimisers_for(model), []
    for _ in range(15):
        losses.append(model.loss(episode))
        losses[-1].backward()
        take_step(model, optimisers, 0.01)
    assert losses[-1] < 0.95 * losses[0]


def test_a_texture_is_the_frame_of_fields_that_have_no_geography():
    context = smooth(12, 2).exp()
    frame, texture = (kind(context, (True, True), True) for kind in (FittedFrame, Texture))
    torch.testing.assert_close(texture.examples, frame.examples, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(texture.amplitude, frame.amplitude, atol=1e-5, rtol=1e-3)


def test_the_nudge_solves_for_a_sure_gap_and_drops_one_that_is_chance():
    gram, gap = torch.tensor([[2.0, 0.5], [0.5, 1.0]]), torch.tensor([0.3, -0.2])
    wanted, scatter = (
        gap.expand(1, 8, 2),
        10 * torch.randn(1, 4, 2, generator=torch.Generator().manual_seed(0)),
    )
    sure, unsure = (
        _nudges(gram, wanted, 8, torch.cat([one, -one], 1))[0, 0] for one in (0 * scatter, scatter)
    )
    torch.testing.assert_close(gram @ sure, gap)
    assert unsure.norm() < 0.05 * sure.norm()


def test_each_of_the_pilots_fields_is_nudged_by_the_gap_of_the_others(monkeypatch):
    monkeypatch.setattr("fieldgen.models.readout.pilot._DOUBT", 0)
    wanted, found = torch.full((1, 8, 1), 10.0), torch.tensor([1.0, 2.0, 6.0]).view(1, 3, 1)
    assert _nudges(2 * torch.eye(1), wanted, 8, found).ravel().tolist() == pytest.approx([3.5, 3, 3.25, 4.25])
    assert _nudges(torch.eye(1), wanted, 8, found[:, :1]).ravel().tolist() == pytest.approx([9, 9])


@pytest.mark.parametrize("seed", range(3))
def test_samples_do_not_inherit_the_pilots_chance_in_a_leading_pattern(untrained, seed, monkeypatch):
    """With no velocity and no resizing, the samples should be just what the frame draws."""
    monkeypatch.setattr(SamplingPlan, "_corrected", lambda _, denoised, *__: 0 * denoised.velocity)
    monkeypatch.setattr(SamplingPlan, "_resized", lambda _, modes: modes)
    random = torch.Generator().manual_seed(seed)
    strengths, noise = (torch.randn(1, 64, 1, *shape, generator=random) for shape in ((1, 1), (16, 16)))
    pattern = 3 + smooth(1, shape=(16, 16), seed=seed)
    context = 3 * strengths * pattern + smooth(64, shape=(16, 16), seed=9)
    reading = ContextReading.of(context, (False, False), untrained.denoiser).remembering(64)
    latents = (
        SamplingPlan(reading, steps=2)(lambda: noise),
        reading.frame.scales.basis.to_cells(noise.flatten(-2)),
    )
    drawn, gaussian = (reading.frame.decode(one).mean((3, 4)).std().item() for one in latents)
    assert drawn == pytest.approx(gaussian, rel=0.01)
