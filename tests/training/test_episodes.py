import numpy as np
import pytest
import torch

from fieldgen import FieldgenError
from fieldgen.datasets import open_family
from fieldgen.models import Layout
from fieldgen.training._muon import orthogonalise
from fieldgen.training.episodes import Episodes, augment
from fieldgen.training.settings import TrainingSettings

PLAIN = Layout(channels=1, shape=(12, 16), periodic=False)


def episodes(family, layout=PLAIN, team=(0, 1), **settings):
    return Episodes(open_family(family).split("train"), layout, TrainingSettings(steps=1, **settings), *team)


@pytest.mark.parametrize("block_length", [1, 8, 96])
def test_context_and_queries_are_apart_and_never_references(make_family, block_length):
    def numbered(fields):
        index = np.arange(96)
        return (0 * fields + index[:, None, None]).assign_coords(block=("sample", index // block_length))

    source = episodes(make_family(False, numbered))
    for step in range(20):
        batch = source[step]
        for context, queries in zip(batch.context[:, :, 0, 0, 0], batch.queries[:, :, 0, 0, 0], strict=True):
            unit = block_length if block_length < 96 else 1
            assert not set((context // unit).tolist()) & set((queries // unit).tolist())
            assert len(set(context.tolist())) == len(context)
            assert max(context.max(), queries.max()) < 64


def test_streamed_and_shared_batches_equal_those_of_one_process(small_family):
    layout = PLAIN.model_copy(update={"symmetries": ("shift_x", "flip_y")})
    whole = episodes(small_family, layout)[3]
    for part, streamed in zip(whole, episodes(small_family, layout, memory_gb=0)[3], strict=True):
        assert torch.equal(part, streamed)
    for part, share in zip(whole, episodes(small_family, layout, team=(1, 2))[3], strict=True):
        assert torch.equal(part[1::2], share)


def test_tasks_of_different_shapes_are_never_in_one_batch(make_family):
    widths = iter((16, 10, 16, 16, 16))
    source = episodes(make_family(False, lambda fields: fields[..., : next(widths)]))
    assert {source[step].queries.shape[-1] for step in range(20)} == {10, 16}


def test_a_mask_must_be_the_same_in_every_field(make_family):
    fixed = make_family(False, lambda fields: fields.where(fields["x"] > 0))
    assert episodes(fixed)[0].queries[..., 0].isnan().all()
    moving = make_family(False, lambda fields: fields.where(fields["x"] != fields["sample"] % 16))
    with pytest.raises(FieldgenError, match=r"missing cells of task [abc] differ.*ever missing"):
        episodes(moving)[0]


@pytest.mark.parametrize("symmetry", ["flip_x", "flip_y", "transpose"])
def test_a_reflection_negates_vorticity(symmetry):
    field = np.random.default_rng(0).random((1, 6, 6))
    reflected = {"flip_x": field[..., ::-1], "flip_y": field[:, ::-1], "transpose": field.swapaxes(1, 2)}
    layout = Layout(channels=1, shape=(6, 6), periodic=True, symmetries=(symmetry,), vorticity=True)
    found = {one.tobytes() for one in augment(np.stack([field] * 20), layout, np.random.default_rng(0))}
    assert found == {field.tobytes(), (-reflected[symmetry]).tobytes()}


def test_orthogonalise_keeps_directions_and_evens_their_sizes():
    matrix = torch.randn(48, 20, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1, 20)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalise([matrix])[0] @ right.T
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < inner.diag().min() < inner.diag().max() < 1.25
