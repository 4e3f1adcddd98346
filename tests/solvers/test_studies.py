import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def smoke(script, *flags):
    command = [sys.executable, ROOT / "solvers" / script, "--smoke", *flags]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def row(text, label):
    (line,) = (line for line in text.splitlines() if line.startswith(f"| {label} |"))
    return line.strip("| ").split(" | ")


def test_the_study_of_presets_finds_a_resolved_pattern():
    assert float(row(smoke("presets.py"), "swift_hohenberg")[-1]) < 1e-3


@on_linux
def test_the_benchmark_keeps_to_its_tolerance():
    text = smoke("benchmark.py", "--no-peers")
    assert 1e-4 < float(row(text, "Navier–Stokes | 32² | fieldgen")[6]) <= 1e-3


def test_the_peers_agree():
    for peer in ("exponax", "jax_cfd", "torchfsm"):
        if not find_spec(peer):
            pytest.skip("needs the bench extra")
    text = smoke("agreement.py")
    assert max(map(float, row(text, "Navier–Stokes")[4:])) < 1e-3
    assert float(row(text, "Gray–Scott")[4]) < 1e-5


def test_the_recipe_goes_from_nothing_to_a_report(tmp_path):
    command = [sys.executable, ROOT / "recipes" / "navier_stokes.py", "--smoke", "--out", tmp_path]
    subprocess.run([*command, "--model", "gaussian", "--model", "kernel"], check=True)
    for model in ("gaussian", "kernel"):
        assert f'"model": "{model}"' in (tmp_path / f"run-{model}" / "run.json").read_text()
    scores = (tmp_path / "report-gaussian-kernel" / "scores.csv").read_text(encoding="utf-8")
    assert "viscosity_0.03,,run-kernel − generated,melr," in scores
