"""Measure the peak memory of `fieldgen sample` for 1,000 and for 100,000 fields. Needs Linux.

The model is tiny and takes one step, which saves an hour and changes nothing that grows with the count.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from _results import publish, study_parser
from training_speed import apart, write_store

COMMAND = [sys.executable, "-m", "fieldgen"]


def measure(folder, count, suffix):
    arguments = ["sample", folder / "run", "--context", folder / "family.zarr/task0", "--steps", "1"]
    process = subprocess.Popen(
        [*COMMAND, *arguments, "-n", str(count), "--out", folder / f"{count}{suffix}"], stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Sampling failed.")
    return {
        "fields": f"{count:,}",
        "format": suffix,
        "data (MB)": count * 32 * 32 * 4 / 1e6,
        "peak memory (MB)": usage.ru_maxrss / 1e3,
    }


def main():
    study_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_store, folder / "family.zarr", 32, 32)
        tiny = ["--steps", "1", "--set", "widths=[4]", "--set", "depth=1"]
        subprocess.run(
            [*COMMAND, "train", folder / "family.zarr", "--out", folder / "run", *tiny],
            check=True,
            stdout=sys.stderr,
        )
        rows = [measure(folder, *case) for case in ((1000, ".nc"), (100_000, ".nc"), (100_000, ".zarr"))]
    publish("Memory of sampling", "Fields of 32×32, from a tiny model in one step.", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
