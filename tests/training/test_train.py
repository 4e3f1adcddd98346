import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.models.run_folder import RunFolder, read_tensors, write_tensors
from fieldgen.models.whitened.operator import WhitenedOperator
from fieldgen.training import train
from fieldgen.training.learner import Learner

SMALL = {"model": "whitened", "settings": {"widths": [16]}, "progress": False}


def records(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def assert_same_weights(run, other):
    weights = (load_file(folder / "weights.safetensors") for folder in (run, other))
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def interrupt_at(monkeypatch, step, fault=lambda: os.kill(os.getpid(), signal.SIGINT)):
    learn = Learner.learn

    def interrupted(self, *arguments):
        if self.step == step:
            monkeypatch.setattr(Learner, "learn", learn)
            fault()
        return learn(self, *arguments)

    monkeypatch.setattr(Learner, "learn", interrupted)


@pytest.fixture(scope="module")
def unbroken(small_family, tmp_path_factory):
    return train(small_family, tmp_path_factory.mktemp("unbroken"), steps=20, **SMALL)


@pytest.fixture
def unfinished(small_family, tmp_path, monkeypatch):
    interrupt_at(monkeypatch, 6)
    with pytest.raises(KeyboardInterrupt):
        train(small_family, tmp_path / "run", steps=20, **SMALL)
    return tmp_path / "run"


def test_a_run_holds_settings_weights_and_a_log_whose_validation_loss_falls(small_run):
    assert {file.name for file in small_run.iterdir()} == {"run.json", "weights.safetensors", "log.jsonl"}
    losses = [record["validation_loss"] for record in records(small_run) if "validation_loss" in record]
    assert losses[-1] < 0.97 * losses[0]
    result = json.loads((small_run / "run.json").read_text())["result"]
    assert (result["steps"], result["validation_loss"]) == (200, min(losses))


@pytest.mark.parametrize(("chosen", "clock"), [({}, "monotonic"), ({"clock": "cpu"}, "process_time")])
def test_a_budget_in_minutes_ends_training(small_family, tmp_path, monkeypatch, chosen, clock):
    ticks = iter(range(10**6))
    monkeypatch.setattr(f"fieldgen.training.settings.{clock}", lambda: next(ticks))
    run = train(
        small_family, tmp_path / "run", model="whitened", minutes=0.1, settings={"widths": [16], **chosen}
    )
    assert fieldgen.load(run).describe()["training steps"] == 6


def test_an_interrupted_run_resumes_to_the_same_weights_and_log(small_family, unfinished, unbroken):
    with pytest.raises(FieldgenError, match="did not finish"):
        fieldgen.load(unfinished)
    with pytest.raises(FieldgenError, match="unfinished run that differs in its training: it has steps=20"):
        train(small_family, unfinished, steps=21, **SMALL)
    train(small_family, unfinished, steps=20, **SMALL)
    assert_same_weights(unfinished, unbroken)
    resumed, whole = (
        {record["step"]: record["validation_loss"] for record in records(run) if "validation_loss" in record}
        for run in (unfinished, unbroken)
    )
    assert resumed == whole


def test_a_checkpoint_whose_loss_was_on_another_scale_does_not_win(small_family, unfinished, unbroken):
    checkpoint = RunFolder(unfinished).checkpoint
    state = read_tensors(checkpoint, "")
    state["counters"][-1] /= 10
    write_tensors(checkpoint, state)
    assert_same_weights(train(small_family, unfinished, steps=20, **SMALL), unbroken)


def test_a_run_from_an_earlier_release_resumes_with_its_own_defaults(small_family, unfinished):
    folder = RunFolder(unfinished)
    stored = folder.read_description()
    del stored["settings"]["frame"]
    stored["settings"]["guidance"], stored["training"]["weight_decay"] = 1.1, 0.01
    folder.describe(stored)
    state = read_tensors(folder.checkpoint, "")
    write_tensors(
        folder.checkpoint, {name: each for name, each in state.items() if "prior.sweep" not in name}
    )
    with pytest.warns(UserWarning, match=r"started with: guidance=1.1, weight_decay=0.01\.$"):
        train(small_family, unfinished, steps=20, **SMALL)
    model, described = folder.load()
    assert (model.settings.guidance, described["training"]["weight_decay"]) == (1.1, 0.01)
    assert described["result"]["steps"] == 20


def test_a_setting_that_a_run_lacks_gets_the_value_of_its_time(unbroken, tmp_path, monkeypatch):
    folder = RunFolder(shutil.copytree(unbroken, tmp_path / "run"))
    stored = folder.read_description()
    del stored["settings"]["guidance"]
    folder.describe(stored)
    monkeypatch.setattr(WhitenedOperator, "settings_of_older_runs", {"guidance": 1.05, "depth": 9})
    assert folder.load()[0].settings.guidance == 1.05


@pytest.mark.filterwarnings("ignore:Resuming")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(small_family, tmp_path, number):
    arguments = ["train", small_family, "--out", tmp_path / "run", "--model", "whitened", "--steps", "30"]
    changes = ["--set=widths=[16]", "--set=memory_gb=1e-4", "--set=checkpoint_seconds=0"]
    command = [sys.executable, "-m", "fieldgen", *arguments, *changes]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not (tmp_path / "run/checkpoint.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, number)  # As a cluster's queue does, to every process of the job.
    assert process.returncode == (130 if number == signal.SIGTERM else -number)
    runs = [train(small_family, tmp_path / name, steps=30, **SMALL) for name in ("run", "whole")]
    assert_same_weights(*runs)


def test_a_full_disk_keeps_the_last_checkpoint(small_family, unfinished, unbroken, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    saved = (unfinished / "checkpoint.safetensors").read_bytes()
    with monkeypatch.context() as patch:
        interrupt_at(patch, 10, lambda: patch.setattr(os, "fsync", no_space))
        with pytest.raises(OSError, match="No space"):
            train(small_family, unfinished, steps=20, **SMALL)
    assert (unfinished / "checkpoint.safetensors").read_bytes() == saved
    assert_same_weights(train(small_family, unfinished, steps=20, **SMALL), unbroken)


@pytest.mark.parametrize("damage", [lambda raw: raw[:-100], lambda raw: raw[:-4] + b"\1\2\3\4"])
def test_damaged_tensors_are_refused(small_family, unfinished, unbroken, tmp_path, damage):
    copy = shutil.copytree(unbroken, tmp_path / "copy")
    for file in (unfinished / "checkpoint.safetensors", copy / "weights.safetensors"):
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(FieldgenError, match=r"checkpoint\.safetensors.*--overwrite"):
        train(small_family, unfinished, steps=20, **SMALL)
    with pytest.raises(FieldgenError, match=r"weights\.safetensors"):
        fieldgen.load(copy)


def test_streaming_from_the_store_trains_the_same_weights(small_family, unbroken, tmp_path):
    run = train(small_family, tmp_path, steps=20, **SMALL | {"settings": {"widths": [16], "memory_gb": 0}})
    assert_same_weights(run, unbroken)


def test_tensorboard_gets_curves_and_pictures(small_family, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = train(small_family, tmp_path, steps=2, tensorboard=True, **SMALL)
    board = events.EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(
        [r["loss"] for r in records(run)]
    )
    assert board.Images("context and samples")[0].height == 24


def test_nothing_is_overwritten_unasked(small_family, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(FieldgenError, match="already exists"):
        train(small_family, run, steps=1, **SMALL)
    with Output(run, "run", True).locked(), pytest.raises(FieldgenError, match="Another process"):
        train(small_family, run, steps=1, overwrite=True, **SMALL)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(FieldgenError, match="is a folder but no run"):
        train(small_family, tmp_path, steps=1, overwrite=True, **SMALL)
    assert_same_weights(run, unbroken)
    assert (
        fieldgen.load(train(small_family, run, steps=1, overwrite=True, **SMALL)).describe()["training steps"]
        == 1
    )


def contents(run):
    return {file.name: file.read_bytes() for file in run.iterdir()}


@pytest.mark.parametrize("earlier", ["unbroken", "unfinished"])
def test_an_earlier_run_survives_an_overwrite_that_fails(small_family, tmp_path, request, earlier):
    run = shutil.copytree(request.getfixturevalue(earlier), tmp_path / "copy")
    before, diverging = contents(run), {"settings": {"widths": [16], "learning_rate": 1e30}}
    with pytest.raises(FieldgenError, match="stopped being finite"):
        train(small_family, run, steps=4, overwrite=True, **SMALL | diverging)
    assert contents(run) == before


@pytest.mark.filterwarnings("ignore:Resuming the same")
@pytest.mark.parametrize("steps", [20, 2], ids=["the same command", "another"])
def test_an_interrupted_overwrite_leaves_the_earlier_run_and_resumes(
    small_family, unbroken, tmp_path, monkeypatch, steps
):
    run = train(small_family, tmp_path / "run", model="gaussian")
    (run / "notes.txt").write_text("mine")
    interrupt_at(monkeypatch, 6)
    with pytest.raises(KeyboardInterrupt):
        train(small_family, run, steps=20, overwrite=True, **SMALL)
    assert fieldgen.load(run).describe()["model"] == "gaussian"
    began = []
    interrupt_at(monkeypatch, 0, lambda: began.append("afresh"))
    train(small_family, run, steps=steps, overwrite=True, **SMALL)
    assert (bool(began), records(run)[-1]["step"]) == (steps != 20, steps)
    assert set(contents(run)) == {*contents(unbroken), "notes.txt"}
    if steps == 20:
        assert_same_weights(run, unbroken)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "whitened", "--steps", 4, "--set", "learning_rate=1e30"], "loss stopped being finite"),
        (["--steps", 1, "--minutes", 1], "minutes or steps"),
        (["--steps", 0], "steps is 0"),
        (["--model", "whitend"], "Did you mean 'whitened'"),
        (["--set", "lerning_rate=1"], "Did you mean 'learning_rate'"),
        (["--set", "widths"], "NAME=VALUE"),
        (["--device", "tpu"], "Unknown device"),
        (["--spec", "absent.toml"], "absent.toml"),
    ],
)
def test_faults_end_in_a_short_message(cli, small_family, tmp_path, arguments, message):
    status, _, error = cli("train", small_family, "--out", tmp_path / "run", *arguments)
    assert status == 1
    assert message in error


def test_a_specification_as_windows_saves_it(cli, small_family, tmp_path):
    (tmp_path / "run.toml").write_bytes(
        '\ufeffSteps = 2\r\nLearning-Rate = "1e-3"\r\nwidths = [8]\r\n'.encode()
    )
    options = "--model", "whitened", "--spec", tmp_path / "run.toml"
    assert cli("train", small_family, "--out", tmp_path / "a ré", *options)[0] == 0
    described = json.loads((tmp_path / "a ré/run.json").read_text())
    assert (described["training"]["steps"], described["training"]["learning_rate"]) == (2, 1e-3)


def test_a_newer_run_is_refused_by_its_version(unbroken, tmp_path):
    file = shutil.copytree(unbroken, tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    with pytest.raises(FieldgenError, match="format version 99"):
        fieldgen.load(file.parent)


@pytest.mark.gpu
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_run_from_the_gpu_samples_alike_on_both_devices(
    make_family, skewed_fields, tmp_path, periodic, compiled
):
    run = train(
        make_family(periodic),
        tmp_path / "run",
        model="whitened",
        steps=100,
        settings={"compile": compiled},
        device="cuda",
    )
    cpu, cuda = (fieldgen.load(run, device=name).sample(skewed_fields(16), n=8) for name in ("cpu", "cuda"))
    assert np.std(cpu - cuda) < 0.1 * np.std(cpu)


def test_a_description_saved_by_a_windows_editor_loads(unbroken, tmp_path):
    file = shutil.copytree(unbroken, tmp_path / "run") / "run.json"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert fieldgen.load(file.parent).describe() == fieldgen.load(unbroken).describe()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": "1"', "format_version cannot be '1'"),
        ('"format_version": 1,', '"format_version": 1', "not valid JSON.*line 4"),
        ('"model": "whitened"', '"model": ["whitened"]', r"model cannot be \['whitened'\]"),
        ('"layout":', '"Layout":', "layout is missing"),
        ('"channels": null', '"channels": 1', "family.channels cannot be 1"),
        ('"device": "', '"devices": "', "result.device is missing"),
        ('"channels": 1', '"channels": "one"', "channels is 'one'"),
        ('"widths": [', '"widths": [9000, ', "far more weights"),
        ('"widths": [', '"widths": [1000000000000, ', "too large|far more weights"),
        ('"depth": 2', '"depth": 1000000000', "far more weights"),
        ('"widths":', '"width":', "Did you mean 'widths'"),
    ],
)
def test_a_description_edited_by_hand_is_refused_by_its_key(unbroken, tmp_path, old, new, message):
    file = shutil.copytree(unbroken, tmp_path / "run") / "run.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(FieldgenError, match=rf"run\.json.*({message})"):
        fieldgen.load(file.parent)


def test_a_missing_tensorboard_costs_no_finished_run(small_family, small_run, tmp_path, monkeypatch):
    run = shutil.copytree(small_run, tmp_path / "run")
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(FieldgenError, match="pip install tensorboard"):
        train(small_family, run, steps=2, tensorboard=True, overwrite=True)
    assert RunFolder(run).finished
