"""Measure what a field costs from the shipped model, and from the solver. Needs Linux.

Each measurement has a process of its own, on one core. The model is timed through `fieldgen.load().sample`.
"""

import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import pandas as pd
import torch
from _results import peak_kibibytes, publish, study_parser

import fieldgen
from fieldgen.datasets import build_navier_stokes, open_family

CONTEXT, FEW_STEPS, LARGEST = 8, 4, 1024
DRAWN = {32: 128, 128: 16}
"""The samples that are drawn on each grid."""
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
    """The cost of reading the context, and then that of each field."""
    model, drawn, costs = fieldgen.load(), DRAWN[context.shape[-1]], []
    model.sample(context[:, :16, :16], 1, periodic=True, steps=1)
    for count in (1, drawn):
        started = process_time()
        model.sample(context, count, periodic=True, steps=steps)
        costs.append(process_time() - started)
    return costs[0] - costs[1] / drawn, costs[1] / drawn


def peak_gigabytes(context):
    """Memory does not grow with the steps or the samples, so one of each shows its peak."""
    fields = torch.fft.irfft2(torch.fft.rfft2(torch.tensor(context)), (LARGEST, LARGEST)).numpy()
    fieldgen.load().sample(fields, 1, periodic=True, steps=1)
    return peak_kibibytes() * 1024e-9


def main():
    study_parser(__doc__).parse_args()
    rows = []
    for side in DRAWN:
        context, solver = apart(solve, side)
        usual, few = (apart(seconds_a_field, context, steps) for steps in (None, FEW_STEPS))
        rows.append(
            {
                "Grid": f"{side}²",
                "Reading the context (s)": usual[0],
                "A field (ms)": 1e3 * usual[1],
                f"Reading, --steps {FEW_STEPS} (s)": few[0],
                f"A field, --steps {FEW_STEPS} (ms)": 1e3 * few[1],
                "Solver (ms)": 1e3 * solver,
            }
        )
    publish(
        "The cost of a field",
        f"CPU time on one core. A context of {CONTEXT} fields is read once, and then serves any number of "
        "samples. The solver's time is that of one independent field of decaying turbulence, at viscosity "
        f"{VISCOSITY}.",
        pd.DataFrame(rows),
        f"At {LARGEST:,}², from {CONTEXT} fields, the whole process peaks at "
        f"{apart(peak_gigabytes, context):.2f} GB.",
    )


if __name__ == "__main__":
    main()
