"""Training ends in a clean resume or a clear refusal. tests/training has signals, tensors and two writers."""

import json
import shutil

import numpy as np
import pytest

from fieldgen import FieldgenError
from fieldgen.datasets import Episodes, open_family
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train

NETWORK = ("--model", "whitened", "--steps", 3, "--set", "widths=[8]", "--set", "checkpoint_seconds=0")
KILL_IN_THE_SECOND_CHECKPOINT = """
import os, signal
def die(_):
    if os.path.exists(checkpoint):
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = die
"""


def weights(run):
    return (run / "weights.safetensors").read_bytes()


def resume(cli, arguments, run):
    """Repeat the command, which is refused only if the run had finished."""
    finished = (run / "weights.safetensors").exists()
    status, _, error = cli(*arguments, run)
    assert (status, "already exists" in error) == (finished, finished), error
    return weights(run)


@pytest.fixture(scope="module")
def unbroken(small_family, tmp_path_factory):
    run = train(
        small_family, tmp_path_factory.mktemp("whole"), model="whitened", steps=3, settings={"widths": [8]}
    )
    return ("train", small_family, *NETWORK, "--out"), weights(run)


def test_a_kill_at_any_moment_of_starting_or_finishing(command, kill, cli, small_family, tmp_path):
    arguments = "train", small_family, "--model", "gaussian", "--out"
    for moment in range(command(*arguments, tmp_path / "whole").changes):
        kill(*arguments, tmp_path / str(moment), among=[moment], seed=0)
        assert resume(cli, arguments, tmp_path / str(moment)) == weights(tmp_path / "whole")


def test_a_kill_that_leaves_half_a_checkpoint_and_a_damaged_log(unbroken, command, cli, tmp_path):
    (arguments, whole), run = unbroken, tmp_path / "run"
    checkpoint = f"checkpoint = {str(run / 'checkpoint.safetensors')!r}\n"
    command(*arguments, run, setup=checkpoint + KILL_IN_THE_SECOND_CHECKPOINT)
    assert (run / "checkpoint.safetensors.fieldgen-partial").exists()
    with (run / "log.jsonl").open("ab") as log:
        log.write(b'\0\xff\0\n[]\n{"step": 1, "sec')
    assert resume(cli, arguments, run) == whole
    assert [json.loads(line)["step"] for line in (run / "log.jsonl").read_text().splitlines()] == [1, 2, 3]
    assert {file.name for file in run.iterdir()} == {"log.jsonl", "run.json", "weights.safetensors"}


@pytest.mark.parametrize("file_bytes", [100, 5000], ids=["description", "checkpoint"])
def test_a_file_that_is_cut_short(unbroken, full_disk, cli, tmp_path, file_bytes):
    arguments, whole = unbroken
    outcome = full_disk(*arguments, tmp_path / "run", file_bytes=file_bytes)
    assert (outcome.status, "Free some space" in outcome.stderr) == (1, True)
    assert resume(cli, arguments, tmp_path / "run") == whole


@pytest.mark.parametrize("task", ["b", "v"], ids=["train", "validation"])
def test_a_damaged_chunk_is_named(small_family, cli, tmp_path, task):
    family = shutil.copytree(small_family, tmp_path / "family.zarr")
    chunk = family / task / "fields" / "0.0.0"
    stored = chunk.read_bytes()
    chunk.write_bytes(stored[:1000] + bytes(8) + stored[1008:])
    status, _, error = cli("train", family, *NETWORK, "--out", tmp_path / "run")
    assert (status, f"{chunk} cannot be read" in error) == (1, True)


def test_a_damaged_chunk_that_a_worker_meets_is_named_without_a_traceback(small_family, tmp_path):
    family = shutil.copytree(small_family, tmp_path / "family.zarr")
    episodes = Episodes(family, memory_gb=0)
    (family / "b" / "fields" / "0.0.0").write_bytes(b"damaged")
    with pytest.raises(FieldgenError, match=r"b.fields.0\.0\.0 cannot be read"):
        next(episodes.stream())


def test_a_kill_at_any_moment_of_replacing_a_run_leaves_one_or_the_other(
    command, kill, cli, small_family, small_run, tmp_path
):
    arguments = "train", small_family, "--model", "gaussian", "--overwrite", "--out"
    whole, found = shutil.copytree(small_run, tmp_path / "whole"), []
    for moment in range(command(*arguments, whole).changes):
        run = shutil.copytree(small_run, tmp_path / str(moment))
        kill(*arguments, run, among=[moment], seed=0)
        found.append(RunFolder(run).load()[1]["model"])
        assert cli(*arguments, run)[0] == 0
        assert (weights(run), len(list(run.iterdir()))) == (weights(whole), 3)
    assert (found[0], found[-1]) == ("whitened", "gaussian")


def test_a_run_never_replaces_a_family_nor_samples_a_run(small_family, small_run, cli, tmp_path):
    family, run = (
        shutil.copytree(each, tmp_path / f"{each.stem}.zarr") for each in (small_family, small_run)
    )
    np.save(tmp_path / "context.npy", open_family(family)["t"].context(4))
    assert "would replace the input" in cli("train", family, *NETWORK, "--out", family, "--overwrite")[2]
    sample = "sample", run, "--context", tmp_path / "context.npy", "-n", 2
    assert "would replace the input" in cli(*sample, "--out", run, "--overwrite")[2]
    assert (len(open_family(family)), weights(run)) == (5, weights(small_run))
