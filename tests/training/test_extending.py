"""The manual's plugins and its training loop work as it says, alone and in two processes."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core import plugins
from fieldgen.datasets import SYSTEMS, Episodes, open_family, open_fields
from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.scores import SCORES
from fieldgen.io.formats import FORMATS
from fieldgen.models import load_model
from fieldgen.models.backbones import BACKBONES
from fieldgen.models.readers import READERS
from fieldgen.models.registry import MODELS
from fieldgen.sampling.reconstruction import KINDS
from fieldgen.training import save_run, train

DOCS = Path(__file__).parents[2] / "docs"


def example(page, containing):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
    return next(block for block in blocks if containing in block)


@pytest.fixture
def plugin(tmp_path):
    """Return a function that saves an example as a file. What it registers is forgotten afterwards."""

    def save(containing):
        file = tmp_path / f"{containing.split()[-1]}.py"
        file.write_text(example("extending.md", containing), "utf-8")
        return file

    kinds = list(KINDS)
    with ExitStack() as stack:
        for table in (SYSTEMS, FORMATS, SCORES, BASELINES, MODELS, READERS, BACKBONES, plugins.SOURCES):
            stack.enter_context(mock.patch.dict(table))
        yield save
    KINDS[:] = kinds


def torchrun(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run([sys.executable, *launcher.split(), *command], check=True, timeout=600, env=environment)


def test_an_equation(plugin, cli, tmp_path):
    options = "--plugin", plugin("class AllenCahn"), "--pool", 4, "--reference", 4
    status, _, error = cli("build", "allen_cahn", *options, "--out", tmp_path / "a.zarr")
    assert status == 0, error
    fields = open_family(tmp_path / "a.zarr")["width_0.16"].fields
    assert float(abs(fields).max()) == pytest.approx(1, abs=0.1), "The two phases are ±1."


def test_a_file_format(plugin, tmp_path):
    plugins.load_plugin(plugin("def matches"))
    depths = np.arange(35.0).reshape(5, 7)
    np.savetxt(tmp_path / "lake.txt", depths, header="DEPTHS", comments="")
    np.testing.assert_array_equal(open_fields(tmp_path / "lake.txt")[0], depths)


def test_a_score_and_a_baseline(plugin, cli, skewed_fields, tmp_path):
    true, context = skewed_fields(16), skewed_fields(8, seed=1)
    for name, fields in {"made": true + 2, "true": true, "context": context}.items():
        np.save(tmp_path / f"{name}.npy", fields)
    files = tmp_path / "made.npy", tmp_path / "true.npy", "--context", tmp_path / "context.npy"
    options = "--plugin", plugin("def peak_error"), "--plugin", plugin("def climatology"), "--periodic"
    chosen = "--scores", "peak_error", "--baselines", "climatology", "--resamples", 4
    status, _, error = cli("score", *files, *options, *chosen, "--out", tmp_path / "scores.csv")
    assert status == 0, error
    found = pd.read_csv(tmp_path / "scores.csv").select_dtypes("number").to_numpy()
    for expected in (2, true.max((1, 2)).mean() - context.mean(0).max()):
        assert np.isclose(found, expected, rtol=1e-3).any()


def test_a_kind_of_observation(plugin, skewed_fields):
    plugins.load_plugin(plugin("class AreaMeans"))
    options = {"n": 2, "periodic": True, "method": "kriging"}
    members = fieldgen.load().reconstruct(
        pd.Series([0.1, -0.1]), np.log(skewed_fields(8, (16, 16))), **options
    )
    np.testing.assert_allclose(members.mean(["y", "x"]), [[0.1, 0.1], [-0.1, -0.1]], atol=1e-3)


def test_a_model_serves_train_sample_and_evaluate(plugin, cli, small_family, tmp_path):
    file, run = plugin("class Fourier"), tmp_path / "run"
    sample = "sample", run, "--context", small_family / "t", "-n", 4, "--out", tmp_path / "a.npy"
    evaluate = "evaluate", run, small_family, "--samples", 8, "--out", tmp_path / "report"
    for command in [("train", small_family, "--out", run, "--model", "moments"), sample, evaluate]:
        status, _, error = cli(*command, "--steps", 2, "--plugin", file)
        assert status == 0, error
    assert file.stem not in (run / "run.json").read_text()
    del MODELS["moments"]
    assert "pass --plugin FILE" in cli(*sample, "--overwrite")[2]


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
    with pytest.raises(FieldgenError, match="no registered name"):
        save_run(type(model)(model.layout, model.settings), episodes, tmp_path, overwrite=True)


def test_two_processes_train_a_plugins_complex_backbone_as_one_does(
    small_family, skewed_fields, tmp_path, plugin
):
    file = plugin("class Fourier")
    options = ["--model", "moments", "--steps", "8", "--device", "cpu", "--set", "bfloat16=false"]
    torchrun("-m", "fieldgen", "train", small_family, "--out", tmp_path / "two", "--plugin", file, *options)
    plugins.load_plugin(file)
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
