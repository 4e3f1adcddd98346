"""A task that a run was trained on is never scored as a test."""

import json
import warnings

import numpy as np
import pytest

import fieldgen
from fieldgen import FieldgenError
from fieldgen.datasets import build_files
from fieldgen.reporting import score_run
from fieldgen.training import train

QUICK = {"context_size": 4, "samples": 4, "resamples": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three files, and a run that was trained on b."""
    folder = tmp_path_factory.mktemp("trained")
    for seed, name in enumerate("abc"):
        np.save(folder / f"{name}.npy", np.random.default_rng(seed).standard_normal((16, 8, 8)))
    first = build(folder, "abc", "c", folder / "first.zarr")
    train(first, folder / "run", model="kernel", steps=1, progress=False)
    return folder


def build(folder, names, test, out):
    files = [folder / f"{name}.npy" for name in names]
    return build_files(files, out, periodic=True, test=list(test), progress=False)


def scored(copier, run, family):
    """The tasks that are scored, and the notes, for a quick generator with this run's description."""
    copier.run = run
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = score_run(copier, family, **QUICK)
    return set(table["task"]) - {""}, " ".join(str(each.message) for each in caught)


@pytest.fixture
def renamed(folder, tmp_path):
    """A family in which x holds the fields of b, and b holds new ones."""
    np.save(tmp_path / "x.npy", np.load(folder / "b.npy")[::-1])
    for seed, name in enumerate("by", 10):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(seed).standard_normal((16, 8, 8)))
    return build(tmp_path, "bxy", "bx", tmp_path / "renamed.zarr")


def test_a_task_is_known_by_its_fields_and_not_its_name(folder, renamed, copier):
    tasks, notes = scored(copier, fieldgen.load(folder / "run").run, renamed)
    assert tasks == {"b"}
    assert "Left out, because a run was trained on them: x." in notes


def test_a_run_of_the_first_release_knows_its_tasks_by_name_and_source(folder, renamed, copier, tmp_path):
    run = json.loads((folder / "run" / "run.json").read_text())
    del run["trained_on"]
    assert scored(copier, run, build(folder, "abc", "bc", tmp_path / "second.zarr"))[0] == {"c"}
    assert "trained on tasks called b, from other files" in scored(copier, run, renamed)[1]


def test_a_family_with_no_other_test_is_refused_for_a_rival_too(folder, copier, tmp_path):
    second = build(folder, "abc", "b", tmp_path / "second.zarr")
    with pytest.raises(FieldgenError, match=r"trained on b, so .* no task left"):
        score_run(copier, second, rivals=[folder / "run"], **QUICK)
    assert not copier.calls
