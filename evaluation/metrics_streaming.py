"""Measure the time and peak memory of spectra, MELR and JSD over Zarr stores of 1 and 10 GB."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from _results import ROOT, publish, study_parser

SIDE, CHUNK = 128, 256

# Each score runs in a fresh process, so that the peak memory is its own.
MEASURE = """
import json, re, sys, time, pathlib, xarray
from fieldgen import evaluation
fields = xarray.open_zarr(sys.argv[1], consolidated=False)["fields"]
half, score, start = len(fields) // 2, getattr(evaluation, sys.argv[2]), time.process_time()
value = score(fields).sum() if sys.argv[2] == "energy_spectrum" else score(fields[:half], fields[half:])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024e-9
print(json.dumps({"CPU [s]": time.process_time() - start, "peak memory [GB]": peak, "value": float(value)}))
"""


def write_store(path, gigabytes):
    """Uncompressed float32 noise: one chunk, scaled a little differently each time."""
    count, random = round(gigabytes * 1e9 / (4 * SIDE**2)), np.random.default_rng(0)
    noise = random.standard_normal((CHUNK, SIDE, SIDE), np.float32)
    layout = {"shape": (count, SIDE, SIDE), "chunks": noise.shape, "dimension_names": ("sample", "y", "x")}
    fields = zarr.open_group(path, mode="w").create_array("fields", dtype="f4", compressors=None, **layout)
    for start in range(0, count, CHUNK):
        fields[start : start + CHUNK] = noise[: count - start] * random.uniform(0.9, 1.1)


def study(sizes, folder, scores=("energy_spectrum", "melr", "jsd")):
    rows = []
    folder.mkdir(exist_ok=True)
    for gigabytes in sizes:
        with tempfile.TemporaryDirectory(dir=folder) as work:
            write_store(store := Path(work) / "fields.zarr", gigabytes)
            for score in scores:
                output = subprocess.check_output([sys.executable, "-c", MEASURE, store, score])
                rows.append({"score": score, "store [GB]": gigabytes, **json.loads(output)})
    table = pd.DataFrame(rows).sort_values(["score", "store [GB]"])
    return table.assign(**{"time ratio": table["CPU [s]"] / table.groupby("score")["CPU [s]"].shift()})


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true")
    smoke = parser.parse_args().smoke
    publish(
        "Streaming over a Zarr store",
        f"Fields of {SIDE} × {SIDE}, opened with `xarray.open_zarr`, on dask's default scheduler. MELR and "
        "JSD score one half of the store against the other. The targets are under 1.5 GB, and ten times as "
        "long for ten times the data.",
        study([0.002, 0.02] if smoke else [1, 10], ROOT / "out").drop(columns="value"),
        save=not smoke,
    )
