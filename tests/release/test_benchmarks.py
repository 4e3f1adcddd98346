import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parents[2] / "evaluation"


def printed_rows(folder, script, *options):
    command = [sys.executable, SCRIPTS / script, *options]
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line[2:-2].split(" | ") for line in printed.splitlines() if line.startswith("| ")]
    return {name: cells for name, *cells in rows}


def test_an_untrained_model_misses_the_flux_and_copies_nothing(tmp_path):
    rows = printed_rows(tmp_path, "default_model.py", "--smoke", ".")
    _, flux_error, missed_on = rows["flux error"]
    assert float(flux_error) > 0.5
    assert missed_on == "test"
    assert rows["copy rate"] == ["0.01", "0", "none"]


def test_the_speed_of_training_is_measured(tmp_path):
    rows = printed_rows(tmp_path, "training_speed.py", "--smoke", "--steps", "2")
    assert float(rows["160 of 16×16, in memory"][1]) > 0
