import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "evaluation"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", [str(FOLDER / "script.py")])
    return lambda name: runpy.run_path(str(FOLDER / f"metrics_{name}.py"))


def test_each_faulty_generator_is_flagged_by_its_score_and_true_fields_by_none(script):
    study = script("generators")
    table = study["study"](smoke=True)
    flagged = {name: set(rows.query("flagged")["score"]) for name, rows in table.groupby("fields")}
    assert flagged.pop("True fields") == set()
    assert set(flagged) == set(study["MEANT_FOR"])
    for name, score in study["MEANT_FOR"].items():
        assert score in flagged[name]


def test_the_streaming_study_measures_and_cleans_up(script, tmp_path):
    table = script("streaming")["study"](sizes=[0.002], folder=tmp_path, scores=["melr"])
    assert table["value"].item() < 0.1
    assert 0.05 < table["peak memory [GB]"].item() < 1.5
    assert not list(tmp_path.iterdir())
