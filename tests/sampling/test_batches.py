"""Batches that fit a card's memory. The card is simulated."""

import numpy as np
import pytest
import torch

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core.devices import Batches


@pytest.mark.parametrize(("a_field", "free", "size"), [(10, 100, 5), (25, 100, 2), (1, 100, 8), (90, 100, 1)])
def test_the_batch_follows_the_model_and_the_free_memory(monkeypatch, a_field, free, size):
    card = {"memory_allocated": 7, "memory_reserved": 17, "max_memory_allocated": 7 + a_field}
    for name, value in (card | {"mem_get_info": (free - 10, 999), "reset_peak_memory_stats": None}).items():
        monkeypatch.setattr(torch.cuda, name, lambda device, value=value: value)
    parts = Batches(8, torch.device("cuda")).map(lambda part: list(range(41)[part]), 41)
    assert [number for part in parts for number in part] == list(range(41))
    assert list(map(len, parts)) == [1] + [size] * (40 // size)


def test_samples_are_the_same_when_memory_runs_out(monkeypatch, skewed_fields):
    fitted = fieldgen.load(device="cpu").fit(skewed_fields(8, (16, 20)), periodic=True, steps=2)
    expected, convolve, room, refused = fitted.sample(n=7, seed=0), torch.nn.functional.conv2d, 2, []

    def run_out(fields, *arguments, **options):
        if len(fields) > room:
            refused.append(len(fields))
            raise torch.OutOfMemoryError
        return convolve(fields, *arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "conv2d", run_out)
    np.testing.assert_allclose(fitted.sample(n=7, seed=0), expected, atol=1e-3)
    assert refused == [7, 3]
    room = 0
    with pytest.raises(FieldgenError, match="One field needs more memory"):
        fitted.sample(n=7, seed=0)
