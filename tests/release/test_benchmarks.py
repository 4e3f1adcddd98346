import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "evaluation"


@pytest.mark.parametrize(
    ("script", "options", "expected"),
    [
        ("default_model.py", ["--smoke", "."], "| flux error | 0.2 |"),
        ("training_speed.py", ["--smoke", "--steps", "2"], "| 160 of 16×16, in memory |"),
    ],
)
def test_a_benchmark_prints_its_table(tmp_path, script, options, expected):
    command = [sys.executable, SCRIPTS / script, *options]
    assert (
        expected
        in subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    )
