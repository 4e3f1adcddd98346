import importlib
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

FOLDER = Path(__file__).parents[2] / "evaluation"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", [str(FOLDER / "script.py")])
    return importlib.import_module


def test_each_faulty_generator_is_flagged_by_its_score_and_true_fields_by_none(script):
    study = vars(script("metrics_generators"))
    table = study["study"](smoke=True)
    flagged = {name: set(rows.query("flagged")["score"]) for name, rows in table.groupby("fields")}
    assert flagged.pop("True fields") == set()
    assert set(flagged) == set(study["MEANT_FOR"])
    for name, score in study["MEANT_FOR"].items():
        assert score in flagged[name]


def test_the_benchmark_finds_a_calls_own_peak_at_two_sizes(script):
    benchmark = script("benchmark")
    small, large = (benchmark.measure("open_fields, by xarray", count)[2] for count in (10, 1010))
    assert 0.9 < (large - small) / (1000 * 128 * 128 * 4e-6) < 3


def test_the_benchmark_finds_a_commands_peak_and_its_failure(script, tmp_path):
    run = script("benchmark").time_command
    assert run([sys.executable, "-c", "b'x' * 2**30"], tmp_path)[2] > 2**20
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run([sys.executable, "-c", "1 / 0"], tmp_path)


def test_the_gpu_check_reports_what_fails_or_is_skipped(script, monkeypatch):
    check = script("gpu_check")
    cases = "<s><testcase/><testcase><skipped/></testcase></s>"
    assert check.summary(ElementTree.fromstring(cases), 0) == ("1 passed, 1 skipped", False)
    assert check.attempt("part", lambda: 1 / 0)["result"] == "ZeroDivisionError: division by zero"
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SystemExit, match="no GPU"):
        check.main()
