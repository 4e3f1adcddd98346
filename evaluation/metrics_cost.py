"""Measure the CPU time of the texture error, and the memory that `fieldgen score` needs for global fields."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from _results import publish, study_parser

from fieldgen.evaluation import texture_error


def texture_seconds(count):
    generated, reference = np.random.default_rng(0).standard_normal((2, count, 64, 64), np.float32)
    start = time.process_time()
    texture_error(generated, reference)
    return time.process_time() - start


def score_globes(count, rows):
    """The CPU seconds and peak gigabytes of the command, with its default options, on two files of noise."""
    coords = {"latitude": np.linspace(90, -90, rows), "longitude": np.arange(2 * rows - 2) * 180 / (rows - 1)}
    with tempfile.TemporaryDirectory() as work:
        paths = [Path(work) / name for name in ("generated.nc", "reference.nc")]
        for seed, path in enumerate(paths):
            noise = np.random.default_rng(seed).standard_normal((count, rows, 2 * rows - 2), np.float32)
            xr.DataArray(noise, coords, ("sample", *coords), "t2m").to_netcdf(path)
        subprocess.run([sys.executable, "-m", "fieldgen", "score", *paths], check=True, stdout=sys.stderr)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024e-9


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true")
    smoke = parser.parse_args().smoke
    fields, globes, rows = (8, 4, 19) if smoke else (256, 64, 721)
    table = [
        (
            f"`texture_error`, {fields} against {fields} fields of 64 × 64",
            texture_seconds(fields),
            np.nan,
            "5 s",
        ),
        (
            f"`fieldgen score`, {globes} against {globes} fields of {rows} × {2 * rows - 2}",
            *score_globes(globes, rows),
            "2 GB",
        ),
    ]
    publish(
        "The cost of scoring",
        "CPU time on a shared machine. The command gives every score, the floor and their intervals, from "
        "two NetCDF files and with no context.",
        pd.DataFrame(table, columns=["work", "CPU [s]", "peak memory [GB]", "target"]),
        save=not smoke,
    )
