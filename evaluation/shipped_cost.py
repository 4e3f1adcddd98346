"""Measure what a field costs from the shipped model, and from the solver. Needs Linux.

Each measurement has a process of its own, on one core. The model is timed through `fieldgen.load().sample`.
"""

import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import pandas as pd
import torch
from _results import publish, study_parser

import fieldgen
from fieldgen.datasets import build_navier_stokes, open_family

WANTED, CONTEXT, FEW_STEPS, LARGEST = 256, 8, 4, 1024
DRAWN = {32: 256, 128: 17, 256: 5}
"""The samples that are really drawn on each grid."""
VISCOSITY = 2.5e-3


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=one_quiet_thread) as pool:
        return pool.submit(function, *arguments).result()


def one_quiet_thread():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")


def solve(side):
    """Independent fields of decaying turbulence, and the seconds that each took once the kernel was warm."""
    with tempfile.TemporaryDirectory() as folder:
        for count in (2, max(CONTEXT, DRAWN[side])):
            split = {"viscosities": [VISCOSITY], "pool": count, "reference": 0}
            spec, started = {"resolution": side, "splits": {"test": split}}, process_time()
            path = build_navier_stokes(Path(folder, f"{count}.zarr"), spec=spec, workers=1, progress=False)
            seconds = (process_time() - started) / count
        return open_family(path).split("test")[0].context(CONTEXT).values, seconds


def seconds_a_field(context, steps):
    """The cost of `WANTED` samples, with the reading of the context, from the costs of one and of several."""
    model, drawn, costs = fieldgen.load(), DRAWN[context.shape[-1]], []
    model.sample(context[:, :16, :16], 1, periodic=True, steps=1)
    for count in (1, drawn):
        started = process_time()
        model.sample(context, count, periodic=True, steps=steps)
        costs.append(process_time() - started)
    return (costs[0] + (costs[1] - costs[0]) * (WANTED - 1) / (drawn - 1)) / WANTED


def peak_gigabytes(context):
    """Memory does not grow with the steps or the samples, so a few of each show its peak."""
    fields = torch.fft.irfft2(torch.fft.rfft2(torch.tensor(context)), (LARGEST, LARGEST)).numpy()
    fieldgen.load().sample(fields, 2, periodic=True, steps=2)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main():
    study_parser(__doc__).parse_args()
    rows = []
    for side in DRAWN:
        context, solver = apart(solve, side)
        usual, few = (apart(seconds_a_field, context, steps) for steps in (None, FEW_STEPS))
        rows.append(
            {
                "Grid": f"{side}²",
                "Model (ms)": 1e3 * usual,
                "Model, a cell (µs)": 1e6 * usual / side**2,
                f"--steps {FEW_STEPS} (ms)": 1e3 * few,
                "Solver (ms)": 1e3 * solver,
            }
        )
    publish(
        "The cost of a field",
        f"CPU time on one core, for each of {WANTED} samples from {CONTEXT} fields, with the reading of the "
        f"context. At 32² all {WANTED} are drawn. On the larger grids the cost is extended in a straight "
        f"line from those of 1 sample and of {DRAWN[128]} (128²) or {DRAWN[256]} (256²). The solver's is "
        f"that of one independent field of decaying turbulence, at viscosity {VISCOSITY}.",
        pd.DataFrame(rows),
        f"At {LARGEST:,}², from {CONTEXT} fields, the whole process peaks at "
        f"{apart(peak_gigabytes, context):.2f} GB.",
    )


if __name__ == "__main__":
    main()
