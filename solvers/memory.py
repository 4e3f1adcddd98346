"""Measure the peak memory of builds, as the fields or the tasks grow tenfold. Needs Linux."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import pandas as pd
from _results import ROOT, publish, study_parser

from fieldgen.datasets import open_family

ONE_STEP = "navier_stokes --set time=1e-3"
BUILDS = {
    "quick, every task": f"{ONE_STEP} --preset quick --pool 5120 --reference 0",
    "paper, one task": f"{ONE_STEP} --preset paper --viscosities 1.5e-3 --pool 5120",
}
MIXTURES = {f"mixture of {tasks:,}": f"mixture --tasks {tasks}" for tasks in (500, 5000)}
SMOKE = {"smoke": f"{ONE_STEP} --viscosities 0.05 --pool 4"}


def measure(name, flags):
    (ROOT / "out").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "out") as folder:
        out = Path(folder) / "family.zarr"
        command = [sys.executable, "-m", "fieldgen.build", *flags.split(), "--out", out, "--workers", "2"]
        process = subprocess.Popen(command, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The build {name!r} failed.")
        tasks = open_family(out).tasks
        return {
            "family": name,
            "flags": f"`{flags}`",
            "tasks": f"{len(tasks):,}",
            "fields": f"{sum(len(task.fields) for task in tasks):,}",
            "data (MB)": sum(task.fields.nbytes for task in tasks) / 1e6,
            "CPU time (s)": usage.ru_utime + usage.ru_stime,
            "peak memory (MB)": usage.ru_maxrss * 1024 / 1e6,
        }


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true", help="one tiny build; saves nothing")
    parser.add_argument("--mixture", action="store_true", help="more tasks, in place of more fields")
    options = parser.parse_args()
    builds = SMOKE if options.smoke else MIXTURES if options.mixture else BUILDS
    publish(
        "Memory of a build",
        "The peak is the whole process's resident size, with two worker threads. "
        + (
            "Both mixtures also have the validation tasks."
            if options.mixture
            else "Each task has ten times the presets' 512 fields. The simulated time is cut to one step, "
            "which changes no allocation."
        ),
        pd.DataFrame(measure(*build) for build in builds.items()),
        name="memory_mixture" if options.mixture else None,
        save=not options.smoke,
    )


if __name__ == "__main__":
    main()
