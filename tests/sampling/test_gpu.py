"""The shipped model gives on a GPU what it gives on a CPU, up to bfloat16's round-off."""

import numpy as np
import pytest
import torch

import fieldgen
from fieldgen.datasets import Episodes
from fieldgen.models import load_model

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("periodic", [True, False])]
DEVICES, SHAPE = ("cpu", "cuda"), (16, 20)


@pytest.mark.parametrize("tune", [0, 2])
def test_samples_agree(skewed_fields, periodic, tune):
    cpu, cuda = (
        fieldgen.load(device=device)
        .sample(skewed_fields(16, SHAPE), n=8, periodic=periodic, tune=tune)
        .values
        for device in DEVICES
    )
    assert np.std(cpu - cuda) < 0.1 * np.std(cpu)


@pytest.mark.parametrize("method", ["model", "kriging"])
def test_reconstructions_agree(skewed_fields, periodic, method):
    observed = skewed_fields(2, SHAPE, seed=1)
    observed[:, 3:9, 4:12] = np.nan
    cpu, cuda = (
        fieldgen.load(device=device)
        .reconstruct(observed, skewed_fields(16, SHAPE), n=4, periodic=periodic, method=method)
        .values[..., 3:9, 4:12]
        for device in DEVICES
    )
    assert np.std(cpu - cuda) < 0.1 * np.std(cpu)


def test_sequences_and_an_operator_agree(skewed_fields, periodic):
    movie = np.cumsum(skewed_fields(24, SHAPE) - 1, 0)
    options = {"operator": lambda fields: fields.sum(-1), "periodic": periodic, "calibrate": False}
    cpu, cuda = (
        np.concatenate(
            [
                model.sample(movie, n=1, length=4, start=movie[-2:], periodic=periodic).values[0],
                model.reconstruct(movie[:1].sum(-1), movie[1:], n=4, **options).values[0],
            ]
        )
        for model in (fieldgen.load(device=device) for device in DEVICES)
    )
    assert np.std(cpu - cuda) < 0.1 * np.std(cpu)


@pytest.mark.parametrize("holds", ["cpu", "cuda"])
def test_an_operator_runs_on_the_gpu_unless_it_holds_a_tensor_of_the_host(skewed_fields, periodic, holds):
    fields, weights, seen = skewed_fields(17, SHAPE), torch.ones(SHAPE[1], device=holds), set()

    def row_sums(values):
        sums = values @ weights
        seen.add(values.device.type)
        return sums

    members = fieldgen.load(device="cuda").reconstruct(
        fields[:1].sum(-1), fields[1:], n=2, operator=row_sums, periodic=periodic
    )
    assert seen == {holds}
    np.testing.assert_allclose(members[0, 0].sum("x"), fields[0].sum(-1), rtol=0.02)


def test_the_loss_and_its_gradient_agree(make_family, periodic):
    episode = Episodes(make_family(periodic), one_noise_level=True)[0]
    cpu, cuda = models = [load_model().to(device) for device in DEVICES]
    losses = [model.loss(episode.to(device)) for model, device in zip(models, DEVICES, strict=True)]
    torch.autograd.backward(losses)
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=0.01)
    slopes = [
        torch.cat([one.grad.flatten().cpu() for one in model.parameters() if one.grad is not None])
        for model in (cpu, cuda)
    ]
    assert torch.cosine_similarity(*slopes, 0) > 0.98
