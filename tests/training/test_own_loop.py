"""The manual's training loop and plugin, alone and in two processes."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import fieldgen
from fieldgen import FieldgenError
from fieldgen.datasets import Episodes
from fieldgen.models import load_model
from fieldgen.training import save_run, train

DOCS = Path(__file__).parents[2] / "docs"


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
    return next(block for block in blocks if containing in block)


def torchrun(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run([sys.executable, *launcher.split(), *command], check=True, timeout=600, env=environment)


def test_a_loop_of_ones_own_learns_alike_in_one_process_and_in_two(small_family, skewed_fields, tmp_path):
    loop = example("training.md", "save_run").replace("out/demo/family.zarr", small_family.as_posix())
    one, two = tmp_path / "one", tmp_path / "two"
    exec(loop.replace("out/own-run", one.as_posix()), {})
    (tmp_path / "loop.py").write_text(loop.replace("out/own-run", two.as_posix()))
    torchrun(tmp_path / "loop.py")
    untrained, seen = load_model(one), Episodes(small_family)[19]
    for weight in untrained.parameters():
        torch.nn.init.zeros_(weight)
    with torch.no_grad():
        before, alone, shared = (model.loss(seen) for model in (untrained, load_model(one), load_model(two)))
    assert abs(alone - shared) < 0.05 * (before - alone)
    assert fieldgen.load(two).sample(skewed_fields(8), 2, steps=2).notnull().all()


def test_a_loaded_model_is_saved_with_its_earlier_training(small_run, small_family, tmp_path):
    model, episodes = load_model(small_run), Episodes(small_family, steps=3)
    save_run(model, episodes, tmp_path)
    with pytest.raises(FieldgenError, match="already exists"):
        save_run(model, episodes, tmp_path)
    save_run(model, episodes, tmp_path, overwrite=True)
    earlier, later = (fieldgen.load(run).describe()["training steps"] for run in (small_run, tmp_path))
    assert later == earlier + 3
    torch.testing.assert_close(load_model(tmp_path).state_dict(), model.state_dict())


def test_two_processes_train_a_plugins_complex_backbone_as_one_does(
    small_family, skewed_fields, tmp_path, own_parts
):
    (plugin := tmp_path / "mine.py").write_text(example("extending.md", "class Fourier"))
    options = ["--model", "moments", "--steps", "8", "--device", "cpu", "--set", "bfloat16=false"]
    torchrun("-m", "fieldgen", "train", small_family, "--out", tmp_path / "two", "--plugin", plugin, *options)
    exec(plugin.read_text(), {})
    settings = {"bfloat16": False}
    train(small_family, tmp_path / "one", model="moments", steps=8, device="cpu", settings=settings)
    runs = tmp_path / "two", tmp_path / "one"
    assert json.loads((runs[0] / "run.json").read_text())["result"]["processes"] == 2
    # Not the weights: Adam turns round-off into whole steps for biases that have no effect on the output.
    for lines in zip(*((run / "log.jsonl").read_text().splitlines() for run in runs), strict=True):
        shared, alone = map(json.loads, lines)
        for name in ("loss", "validation_loss"):
            assert shared[name] == pytest.approx(alone[name], rel=1e-5)
    assert load_model(runs[0]).backbone.modes.imag.any()
    np.testing.assert_allclose(*(fieldgen.load(run).sample(skewed_fields(8), 2) for run in runs), atol=1e-3)
