"""Run every GPU test, time training, sampling and the solver on the GPU, and write one table.

`make gpu` runs this. Each part has a time limit, so the whole ends within ten minutes. A part that fails or
runs out of time is reported in the table, and the exit status is then 1.
"""

import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import torch
from _jobs import family, fields
from _results import ROOT, publish, study_parser

import fieldgen
from fieldgen.core.devices import choose_device
from fieldgen.solvers import NavierStokes2D
from fieldgen.training import train

SECONDS_FOR_TESTS, SECONDS_FOR_A_BENCHMARK = 300, 35
VALUES = 2**22


def tests():
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "tests.xml")
        command = [sys.executable, "-m", "pytest", "-m", "gpu", "--numprocesses", "8", f"--junitxml={report}"]
        status = subprocess.run(command, cwd=ROOT, timeout=SECONDS_FOR_TESTS, stdout=sys.stderr).returncode
        return summary(ElementTree.parse(report), status)


def summary(report, status):
    """A test that is skipped has not checked the GPU, so it counts against the run."""
    kinds = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    outcomes = Counter(
        next((kinds[part.tag] for part in case if part.tag in kinds), "passed")
        for case in report.iter("testcase")
    )
    text = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    return text, status == 0 and set(outcomes) == {"passed"}


def rate(work, count):
    """How many a second, after a first call that warms up."""
    work()
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def training(side, steps):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        path = family(80, side)
        seconds = []
        for count in (1, 1, 1 + steps):  # The first warms up, and the second shows the fixed cost.
            started = time.perf_counter()
            train(path, "run", steps=count, overwrite=True, progress=False)
            seconds.append(time.perf_counter() - started)
    return f"{steps / (seconds[2] - seconds[1]):.3g} steps a second"


def sampling(side, count):
    model, context = fieldgen.load(), fields(16, side)
    return f"{rate(lambda: model.sample(context, count, periodic=True), count):.3g} fields a second"


def reconstructing(side, count):
    model, observed = fieldgen.load(), fields(1, side, 1)
    observed[:, : side // 2, : side // 2] = np.nan
    work = partial(model.reconstruct, observed, fields(16, side), count, periodic=True, calibrate=False)
    return f"{rate(work, count):.3g} members a second"


def solving(side, count):
    y, x = np.meshgrid(*[np.arange(side) * 2 * np.pi / side] * 2, indexing="ij")
    start = torch.tensor(np.sin(3 * x) + np.cos(2 * y + x), dtype=torch.float32, device=choose_device())
    solver, flows = NavierStokes2D(viscosity=1e-3), start.repeat(count, 1, 1)
    return f"{rate(lambda: solver.solve(flows, 1.0).sum().item(), count):.3g} fields a second"


def benchmarks(smoke):
    sides = (16,) if smoke else (32, 128)
    for side in sides:
        count = 2 if smoke else VALUES // side**2
        yield f"Training at {side}×{side}", training, (side, 4 if smoke else 50)
        yield f"{count} fields of {side}×{side} from the shipped model", sampling, (side, count)
        members = max(2, count // 16)
        yield f"{members} members of {side}×{side}, in a gap of a quarter", reconstructing, (side, members)
        yield f"{count} flows of {side}×{side} for one unit of time", solving, (side, count)


@cache
def helper():
    return multiprocessing.get_context("spawn").Pool(1)


def apart(function, arguments):
    """In another process, which is replaced if it fails or runs out of time."""
    try:
        return helper().apply_async(function, arguments).get(SECONDS_FOR_A_BENCHMARK), True
    except Exception:
        helper().terminate()
        helper.cache_clear()
        raise


def attempt(name, function, *arguments):
    started = time.perf_counter()
    try:
        result, passed = function(*arguments)
    except (subprocess.TimeoutExpired, multiprocessing.TimeoutError):
        result, passed = "out of time", False
    except Exception as error:
        result, passed = " ".join(f"{type(error).__name__}: {error}".split())[:200], False
    return {"part": name, "result": result, "passed": passed, "seconds": time.perf_counter() - started}


def main():
    study_parser(__doc__).parse_args()
    if choose_device().type != "cuda":
        sys.exit("torch finds no GPU that it can use. Check `nvidia-smi`, and that torch was built for CUDA.")
    rows = [attempt("The tests marked `gpu`", tests)]
    rows += [attempt(name, apart, *call) for name, *call in benchmarks(smoke=False)]
    table = pd.DataFrame(rows)
    publish("On a GPU", f"torch {torch.__version__}, CUDA {torch.version.cuda}.", table)
    sys.exit(int(not table["passed"].all()))


if __name__ == "__main__":
    main()
