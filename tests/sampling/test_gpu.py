"""The shipped model gives on a GPU what it gives on a CPU, up to bfloat16's round-off."""

import numpy as np
import pytest

import fieldgen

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
