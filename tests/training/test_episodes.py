import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from torch.utils.data import DataLoader

from fieldgen import FieldgenError
from fieldgen.datasets import Episodes, Family, Task, open_family


def task(values, **options):
    """A task in memory, from (field, channel, y, x)."""
    coords = {"is_reference": ("sample", np.zeros(len(values), bool))}
    return Task("a", "train", {}, xr.DataArray(values, coords, ("sample", "channel", "y", "x")), **options)


def family(*tasks, path):
    return Family(path, {}, tasks)


def assert_same(episode, other):
    torch.testing.assert_close(episode[:4], other[:4], atol=0, rtol=0)
    assert episode.wraps == other.wraps


@pytest.mark.parametrize("block_length", [1, 8, 96])
def test_context_and_queries_are_apart_and_never_references(make_family, block_length):
    def numbered(fields):
        index = np.arange(96)
        return (0 * fields + index[:, None, None]).assign_coords(block=("sample", index // block_length))

    for batch in Episodes(make_family(False, numbered), steps=20):
        for context, queries in zip(batch.context[:, :, 0, 0, 0], batch.queries[:, :, 0, 0, 0], strict=True):
            unit = block_length if block_length < 96 else 1
            assert not set((context // unit).tolist()) & set((queries // unit).tolist())
            assert len(set(context.tolist())) == len(context)
            assert max(context.max(), queries.max()) < 64


def test_a_small_task_repeats_no_query(tmp_path):
    episode = Episodes(family(task(np.arange(5.0).reshape(5, 1, 1, 1)), path=tmp_path))[0]
    assert sorted(torch.cat([episode.context[0], episode.queries[0]]).flatten().tolist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("settings", [{}, {"vary_tasks": True, "one_noise_level": True, "usual_values": 192}])
def test_streamed_and_shared_episodes_equal_those_of_one_process(small_family, settings):
    whole = Episodes(small_family, **settings)[3]
    assert_same(whole, next(Episodes(small_family, memory_gb=0, **settings).stream(3)))
    assert_same(
        whole.map(lambda part: part[1::2]), Episodes(small_family, rank=1, processes=2, **settings)[3]
    )


def test_streaming_reads_a_task_once_for_many_steps(small_family, monkeypatch):
    few = {"steps": 8, "context_sizes": [2], "queries": 1}
    held, reads, load = list(Episodes(small_family, **few)), Counter(), Task.load
    monkeypatch.setattr(Task, "load", lambda self, fields: (reads.update([self.name]), load(self, fields))[1])
    for streamed, episode in zip(Episodes(small_family, memory_gb=1e-4, **few), held, strict=True):
        assert_same(streamed, episode)
    assert reads == {"a": 1, "b": 1, "c": 1}


def test_a_data_loader_gives_each_step_in_turn(small_family):
    episodes = Episodes(open_family(small_family), "test", steps=3)
    loaded = list(DataLoader(episodes, batch_size=None))
    assert ([one.name for one in episodes.tasks], len(loaded), loaded[0].wraps) == (["t"], 3, (True, True))
    assert_same(loaded[2], episodes[2])
    with pytest.raises(IndexError):
        episodes[3]
    with pytest.raises(FieldgenError, match="Did you mean 'validation'"):
        Episodes(small_family, "valdation")


def test_a_step_has_one_layout_and_says_how_it_wraps(tmp_path):
    kinds = [((1, 4, 6), True), ((1, 4, 6), False), ((2, 4, 6), False), ((1, 4, 3), True)]
    tasks = [task(np.full((4, *shape), n), periodic=wraps) for n, (shape, wraps) in enumerate(kinds)]
    found = {
        (*one.queries.unique().tolist(), one.queries.shape[2:], one.wraps)
        for one in Episodes(family(*tasks, path=tmp_path), steps=40)
    }
    assert found == {(n, shape, (wraps, wraps)) for n, (shape, wraps) in enumerate(kinds)}


def test_a_familys_share_grows_as_the_root_of_its_tasks(tmp_path):
    small, large = (
        family(*(task(np.full((3, 1, 2, 2), mark)) for _ in range(count)), path=tmp_path / str(mark))
        for mark, count in ((1, 1), (0, 9))
    )
    marks = [float(one.queries.mean()) for one in Episodes([small, large], steps=400, episodes=1)]
    assert np.mean(marks) == pytest.approx(1 / 4, abs=0.06)


@pytest.mark.parametrize(("side", "sizes"), [(4, (16, 6)), (8, (4, 6)), (32, (1, 3))])
def test_larger_fields_come_in_smaller_numbers(tmp_path, side, sizes):
    source = family(task(np.zeros((12, 1, side, side))), path=tmp_path)
    episode = Episodes(source, queries=6, usual_values=64, one_noise_level=True)[0]
    assert episode.queries.shape[:2] == episode.quantile.shape == sizes
    levels = episode.quantile.sort(0).values
    torch.testing.assert_close(
        levels - levels[0, 0], (torch.arange(sizes[0]) / sizes[0])[:, None].expand(sizes)
    )


@pytest.mark.parametrize(("usual_values", "share"), [(None, 1 / 2), (4, 3 / 4)])
def test_a_grid_that_comes_in_smaller_numbers_gets_more_steps(tmp_path, usual_values, share):
    source = family(*(task(np.zeros((3, 1, side, side))) for side in (2, 6)), path=tmp_path)
    episodes = Episodes(source, steps=300, episodes=1, usual_values=usual_values)
    assert np.mean([one.queries.shape[-1] == 6 for one in episodes]) == pytest.approx(share, abs=0.07)


def test_varied_tasks_are_transposed_cut_and_negated_but_amounts_keep_their_sign(tmp_path):
    values = np.ones((4, 2, 8, 12)) * [[[1]], [[-2]]]
    varied = list(Episodes(family(task(values, periodic=True), path=tmp_path), steps=150, vary_tasks=True))
    whole, band = (True, True), (False, True)
    expected = {((8, 12), whole), ((12, 8), whole), ((6, 12), band), ((9, 8), band)}
    assert {(one.queries.shape[-2:], one.wraps) for one in varied} == expected
    assert {value for one in varied for value in one.queries.unique().tolist()} == {1, -2, 2}


def test_a_mask_must_be_the_same_in_every_field(make_family):
    fixed = make_family(False, lambda fields: fields.where(fields["x"] > 0))
    assert Episodes(fixed)[0].queries[..., 0].isnan().all()
    moving = make_family(False, lambda fields: fields.where(fields["x"] != fields["sample"] % 16))
    with pytest.raises(FieldgenError, match=r"missing cells of task [abc] differ.*ever missing"):
        Episodes(moving)[0]


@pytest.mark.parametrize("symmetry", ["flip_x", "flip_y", "transpose"])
def test_each_task_gets_its_own_symmetries_and_a_reflection_negates_vorticity(tmp_path, symmetry):
    field = np.random.default_rng(0).random((1, 6, 6), np.float32)
    reflected = {"flip_x": field[..., ::-1], "flip_y": field[:, ::-1], "transpose": field.swapaxes(1, 2)}
    flow = task(np.stack([field] * 20), symmetries=(symmetry,), mirror=("pseudoscalar",))
    plain = replace(flow, fields=flow.fields + 1, symmetries=())
    found = {
        one.numpy().tobytes() for one in Episodes(family(flow, plain, path=tmp_path))[0].queries.flatten(0, 1)
    }
    assert found == {field.tobytes(), (-reflected[symmetry]).tobytes(), (field + 1).tobytes()}


def test_only_asking_for_episodes_imports_torch():
    code = "import sys, fieldgen.datasets.episodes.fingerprints; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_families_can_be_given_their_shares(tmp_path):
    both = [family(task(np.full((3, 1, 2, 2), mark)), path=tmp_path / str(mark)) for mark in (1, 0)]
    marks = [float(one.queries.mean()) for one in Episodes(both, steps=400, episodes=1, family_shares=(4, 1))]
    assert np.mean(marks) == pytest.approx(0.8, abs=0.06)
    with pytest.raises(FieldgenError, match="1 values for 2 families"):
        Episodes(both, family_shares=(1,))
