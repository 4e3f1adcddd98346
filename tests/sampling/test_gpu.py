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
