"""Each paper's mathematical claims, against answers that are worked out another way."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist
from torch.nn.functional import normalize, scaled_dot_product_attention
from torch.testing import assert_close

from fieldgen.diffusion import multistep
from fieldgen.models import Layout, create_model
from fieldgen.models.backbones._attention_only import subspace_attention
from fieldgen.models.backbones._spherical import SphericalBlock, precision_weights, tangent, tangent_step
from fieldgen.models.papers._attention import attend, flow_gain, kernel_update

LAYOUT = Layout(channels=2, shape=(4, 6), periodic=True, symmetries=("shift_x", "shift_y"))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def number(value):
    return torch.tensor(value, dtype=torch.float64)


def log_density(points, centres, variance):
    """Of a mixture of Gaussians, up to a constant."""
    return torch.logsumexp(-((points[:, None] - centres).square() / (2 * variance)).sum(-1), -1)


def finite_difference_score(points, centres, variance):
    shifts = 1e-5 * torch.eye(points.shape[1], dtype=torch.float64)
    ahead, behind = (
        torch.stack([log_density(points + sign * shift, centres, variance) for shift in shifts], 1)
        for sign in (1, -1)
    )
    return (ahead - behind) / 2e-5


@pytest.mark.parametrize("bandwidth", [0, 0.4])
@pytest.mark.parametrize("angle", [0.05, 0.8, 1.4])
def test_the_transformer_equals_the_kernel_estimator_which_is_the_contexts_score(angle, bandwidth):
    context, noisy = normal(1, 9, 2, 4, 6), normal(1, 5, 2, 4, 6)
    kernel, transformer = (
        create_model(name, LAYOUT, {"bandwidth": bandwidth}) for name in ("kernel", "kernel-transformer")
    )
    reading, angles = kernel.read(context), torch.full((1, 5), angle, dtype=torch.float64)
    velocity = kernel.velocity(noisy, angles, reading)
    assert_close(transformer.velocity(noisy, angles, transformer.read(context)), velocity, atol=1e-11, rtol=0)

    cos, sin = math.cos(angle), math.sin(angle)
    score = finite_difference_score(
        noisy[0].flatten(1), cos * reading.tokens[0][0], sin**2 + (cos * bandwidth) ** 2
    )
    assert_close(-(noisy + cos / sin * velocity)[0].flatten(1), score, atol=1e-5, rtol=1e-6)


def draw(name, context, count):
    model = create_model(name, LAYOUT)
    reading = model.read(context)
    return reading.frame.decode(multistep(model.denoiser(reading), lambda: torch.randn(1, count, 2, 4, 6)))[0]


def test_the_kernel_estimator_returns_its_context():
    context = 5 + 3 * torch.randn(1, 4, 2, 4, 6)
    distances, nearest = torch.cdist(draw("kernel", context, 64).flatten(1), context[0].flatten(1)).min(1)
    assert distances.max() < 0.03 * torch.pdist(context[0].flatten(1)).min()
    assert set(nearest.tolist()) == {0, 1, 2, 3}


def test_the_gaussian_has_the_contexts_moments_and_no_skew():
    context = torch.randn(1, 400, 2, 4, 6).abs() * torch.tensor([1, 5])[:, None, None]
    samples = draw("gaussian", context, 2000)
    for moment in (torch.mean, torch.std):
        assert_close(moment(samples, (0, 2, 3)), moment(context[0], (0, 2, 3)), atol=0, rtol=0.03)
    assert abs(((samples[:, 0] - samples[:, 0].mean()) / samples[:, 0].std()).pow(3).mean()) < 0.05


def test_sno_embeds_training_tasks_at_their_whitened_kernel_components():
    tasks = [scale * torch.randn(16, 2, 4, 6) + scale for scale in (1, 2, 3, 5)]
    reader = create_model("sno", LAYOUT).reader
    reader.prepare(tasks)
    fields = torch.stack(tasks).double().numpy()
    rows = (fields / fields.std((0, 1, 3, 4), keepdims=True)).reshape(64, -1)
    kernel = np.exp(-cdist(rows, rows, "sqeuclidean") / (2 * np.median(pdist(rows)) ** 2))
    centring = np.eye(4) - 1 / 4
    vectors = np.linalg.eigh(centring @ kernel.reshape(4, 16, 4, 16).mean((1, 3)) @ centring)[1][:, :0:-1]
    embedding = reader.embed(torch.stack(tasks)).numpy()
    np.testing.assert_allclose(np.abs(embedding[:, :3]), 2 * np.abs(vectors), atol=2e-3)
    assert not embedding[:, 3:].any()


def test_the_two_attentions_agree_on_a_sphere_and_not_off_it():
    tokens = normal(12, 5)
    rbf, dot = (
        attend(z, z, number(0.7), kind) for z in [2 * normalize(tokens)] for kind in ("rbf", "dot-product")
    )
    assert_close(rbf, dot)
    rbf, dot = (attend(tokens, tokens, number(0.7), kind) for kind in ("rbf", "dot-product"))
    assert (rbf - dot).abs().max() > 0.1


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize("mask_own", [True, False])
def test_a_layer_is_one_step_of_the_graph_laplacians_flow(mask_own, decay):
    tokens = normal(10, 3)
    weights = np.exp(-cdist(tokens, tokens, "sqeuclidean") / (2 * 0.8)) - mask_own * np.eye(10)
    laplacian = torch.from_numpy(np.eye(10) - weights / weights.sum(1, keepdims=True))
    layer = kernel_update(tokens, attend(tokens, tokens, number(0.8), mask_own=mask_own), 0.3, decay)
    assert_close(layer, tokens - 0.3 * laplacian @ tokens - decay * tokens)


@pytest.mark.parametrize("size", [1, 4], ids=["isotropic", "anisotropic"])
def test_a_layer_is_one_euler_step_of_the_flow(size):
    """dz = ½ δ A² ∇ log p, with the variance M falling by δ A²."""
    clean, noisy = normal(9, 4), normal(5, 4)
    variance, fall = 0.5 + torch.rand(size, dtype=torch.float64), 0.3 * torch.rand(size, dtype=torch.float64)
    layer = kernel_update(noisy, attend(noisy, clean, variance), flow_gain(variance, variance - fall))
    assert_close(layer, noisy + fall / 2 * finite_difference_score(noisy, clean, variance))


@pytest.mark.parametrize(("layers", "loops"), [(None, None), (1, None), (3, 2)])
@torch.no_grad()
def test_a_stack_follows_the_flow_and_ends_at_the_posterior_mean(layers, loops):
    model = create_model("score-layers", LAYOUT).double()
    clean, noisy = 0.3 * normal(7, 48), normal(3, 48)
    expected, variance = noisy, 4.0
    for _ in range(((layers or 6) - 1) * (loops or 1)):
        fall = variance * (1 - 0.8 ** (2 / (loops or 1)))
        expected = expected + fall / 2 * finite_difference_score(expected, clean, variance + 0.25)
        variance -= fall
    expected = expected + variance * finite_difference_score(expected, clean, variance + 0.25)
    found = model.restack(layers, loops).apply_layers(
        noisy.view(1, 3, 2, 4, 6), number([[2.0] * 3]), [clean[None]]
    )
    assert_close(found[0].flatten(1), expected, atol=1e-5, rtol=0)


def test_each_mssa_layer_multiplies_the_signal_to_noise_ratio_by_one_plus_eta_tau():
    heads, size, each, eta, tau = 4, 64, 32, 0.1, 0.75
    bases = torch.linalg.qr(normal(heads * size, heads * size)).Q.view(heads, size, -1)
    deviation = 0.05 + 0.95 * torch.eye(heads, dtype=torch.float64)[:, None, :, None]
    tokens = (deviation * normal(heads, each, heads, size)).view(heads * each, -1) @ bases.flatten(0, 1)

    def thresholded(queries, keys, values):
        return tau * ((queries @ keys.mT).softmax(-1) > tau).double() @ values

    def ratios(tokens):
        groups = tokens.view(heads, each, -1)
        signal = groups @ bases.mT @ bases
        return signal.norm(dim=(1, 2)) / (groups - signal).norm(dim=(1, 2))

    for _ in range(12):
        before, tokens = ratios(tokens), tokens + eta * subspace_attention(tokens, tokens, bases, thresholded)
        assert_close(ratios(tokens), (1 + eta * tau) * before, atol=0, rtol=1e-10)


def test_trained_mssa_is_the_papers_formula():
    tokens, bases = normal(6, 8), normal(2, 3, 8) / 3
    columns = tokens.T
    expected = sum(u.T @ u @ columns @ (columns.T @ u.T @ u @ columns).softmax(0) for u in bases)
    assert_close(subspace_attention(tokens, tokens, bases), expected.T)


def test_the_spherical_step_is_tangent_and_is_a_residual_then_a_norm():
    directions, evidence, length, rate = normalize(normal(6, 5)), normalize(normal(6, 5)), 3.0, 0.7
    assert_close((tangent(directions, evidence) * directions).sum(1), torch.zeros(6, dtype=torch.float64))
    tangent_rate = rate / (length + rate * (directions * evidence).sum(1, keepdim=True))
    assert_close(
        tangent_step(directions, evidence, tangent_rate), normalize(length * directions + rate * evidence)
    )


@pytest.mark.parametrize("robust", [False, True])
def test_a_spherical_block_stays_on_its_sphere(robust):
    stream = torch.randn(2, 7, 36)
    assert_close(SphericalBlock(36, robust)(stream, stream, stream).norm(dim=-1), torch.full((2, 7), 6.0))


def test_constant_precision_gives_ordinary_attention():
    directions, precision = normalize(normal(1, 8, 5), dim=-1), 1 / (0.3 / 4 + 0.5 / 4)
    weights = precision_weights(2 * directions, 2 * directions, number(0.3), number(0.5))
    assert_close(weights @ directions, scaled_dot_product_attention(*[directions] * 3, scale=precision))


@pytest.mark.parametrize(
    ("freedom", "penalty"), [(None, lambda x: x / 2), (3.0, lambda x: 2.5 * math.log1p(x / 3))]
)
def test_longer_keys_are_surer(freedom, penalty):
    query, keys = number([[2.0, 0]]), number([[1.0, 0], [0, 3]])
    first, second = 1 / (0.3 / 1 + 0.5 / 4), 1 / (0.3 / 9 + 0.5 / 4)
    weights = precision_weights(query, keys, number(0.3), number(0.5), freedom and number(freedom))[0]
    assert weights[1] / weights[0] == pytest.approx(second / first * math.exp(-penalty(2 * second)))
