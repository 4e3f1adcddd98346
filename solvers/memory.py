"""Measure the peak memory of builds with ten times the usual number of fields. Needs Linux.

The simulated time is cut to one step, which saves hours and changes no allocation.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import pandas as pd
from _results import ROOT, publish, study_parser

from fieldgen.datasets import open_family

BUILDS = {
    "quick, every task": "--preset quick --pool 5120 --reference 0",
    "paper, one task": "--preset paper --viscosities 1.5e-3 --pool 5120",
}
SMOKE = {"smoke": "--viscosities 0.05 --pool 4"}


def measure(name, flags):
    (ROOT / "out").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "out") as folder:
        out = Path(folder) / "family.zarr"
        command = [sys.executable, "-m", "fieldgen.build", "navier_stokes", "--out", out, *flags.split()]
        process = subprocess.Popen([*command, "--set", "time=1e-3", "--workers", "2"], stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The build {name!r} failed.")
        tasks = open_family(out).tasks
        return {
            "family": name,
            "flags": f"`{flags}`",
            "fields": f"{sum(len(task.fields) for task in tasks):,}",
            "data (MB)": sum(task.fields.nbytes for task in tasks) / 1e6,
            "peak memory (MB)": usage.ru_maxrss * 1024 / 1e6,
        }


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="one tiny build; saves nothing")
    smoke = parser.parse_args().smoke
    publish(
        "Memory of a build",
        "Each task has ten times the presets' 512 fields. The peak is the whole process's resident size, "
        "with two worker threads. The simulated time is cut to one step, which changes no allocation.",
        pd.DataFrame(measure(*build) for build in (SMOKE if smoke else BUILDS).items()),
        save=not smoke,
    )


if __name__ == "__main__":
    main()
