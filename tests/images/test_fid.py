import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen import FieldgenError
from fieldgen.datasets import build_quickdraw, open_family
from fieldgen.reporting import _classifier_training, load_classifier
from fieldgen.reporting import fid as fid_module
from fieldgen.reporting._resnet import ResNet18

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    def run(name, *arguments):
        monkeypatch.syspath_prepend((ROOT / name).parent)
        monkeypatch.setattr(sys, "argv", [str(ROOT / name), "--smoke", *map(str, arguments)])
        try:
            runpy.run_path(str(ROOT / name), run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise

    return run


def test_the_network_is_resnet_18():
    assert sum(weight.numel() for weight in ResNet18(3, 1000).parameters()) == 11_689_512


def test_the_classifier_learns_from_pools_alone_and_is_kept(drawings, tmp_path, monkeypatch):
    path = build_quickdraw(drawings, tmp_path / "a.zarr", classes=["cat", "zebra"], size=8, images=10)
    family = open_family(path)
    pictures, labels = _classifier_training._pools(family)
    assert np.array_equal(pictures[labels == 1], family.tasks[1].pool)
    classifier = load_classifier(path, steps=12)
    assert classifier.accuracy == 1
    cat, zebra = family["cat"], family["zebra"]
    fid = classifier.fid(cat.pool, cat.reference)
    assert 0 < fid < classifier.fid(zebra.pool, cat.reference)
    with pytest.raises(FieldgenError, match="shape"):
        classifier.features(np.zeros((2, 9, 9)))

    monkeypatch.setattr(fid_module, "train_classifier", lambda *_: 0)
    assert load_classifier(path).fid(cat.pool, cat.reference) == fid
    build_quickdraw(drawings, path, classes=["cat", "zebra"], size=8, images=9, overwrite=True)
    assert load_classifier(path).steps == 0


def test_the_manuals_examples_run(drawings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawings.rename("FOLDER")
    section = (ROOT / "docs/files.md").read_text().partition("## Pictures")[2]
    text = "".join(re.findall(r"^```python\n(.*?)^```", section, re.S | re.M))
    exec(text.replace("steps=2000", "steps=2").replace("size=64", "size=8"), names := {})
    assert (names["classifier"].steps, names["fid"] > 0) == (2, True)


@pytest.mark.gpu
def test_the_classifier_trains_on_a_gpu(drawings, tmp_path):
    path = build_quickdraw(drawings, tmp_path / "a.zarr")
    assert load_classifier(path, steps=60, device="cuda").accuracy > 0.9


@pytest.mark.parametrize("name", ["quickdraw", "food101"])
def test_picture_recipes_report_fid(script, drawings, food, tmp_path, name):
    (tmp_path / "spec.toml").write_text("size = 16\nimages = 8")
    source = drawings if name == "quickdraw" else food
    script(f"recipes/{name}.py", source, "--spec", tmp_path / "spec.toml", "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/report/scores.csv")
    assert set(table.query("score == 'fid' and value > 0").generator) == {
        "generated",
        "floor",
        "copy",
        "gaussian",
        "copula",
    }
    assert "by a classifier that is right" in (tmp_path / "out/report/report.html").read_text()


def test_own_data_is_trained_on_sampled_from_and_scored(script, cli, tmp_path):
    script("recipes/own_data.py", "--out", tmp_path)
    assert "flux_error" in (tmp_path / "report/scores.csv").read_text()
    file, axes, out = tmp_path / "files/run2.h5", ("--axes", "trajectory,time,y,x"), tmp_path / "samples.nc"
    assert "--axes" in cli("sample", tmp_path / "run", "--context", file, "--out", out)[2]
    assert (
        cli("sample", tmp_path / "run", "--context", file, *axes, "-n", 4, "--steps", 2, "--out", out)[0] == 0
    )
    assert xr.load_dataset(out)["vorticity"].shape == (4, 16, 16)
    assert cli("score", out, file, *axes, "--scores", "jsd", "--resamples", 0)[0] == 0


def test_the_table_runs(script, drawings, tmp_path, capsys):
    script("evaluation/quickdraw_table.py", "--source", drawings, "--work", tmp_path, "--only", "sno")
    assert capsys.readouterr().out.count("| 1 | SNO |") == 2
    assert (tmp_path / "quickdraw_table/smoke/quickdraw_table.png").stat().st_size < 200_000
