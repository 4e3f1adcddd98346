"""Time fieldgen's solver beside exponax, jax-cfd and torchfsm. Needs Linux and the `bench` extra.

    python solvers/benchmark.py --search   # untimed: find each solver's cheapest scheme and step
    python solvers/benchmark.py            # time them, on a quiet machine

The search is kept in out/solver_benchmark.json, and the timing first does whatever is missing from it.
"""

import json
import math
import multiprocessing
import os
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import numpy as np
import pandas as pd
from _peers import SOLVERS, relative_error
from _results import ROOT, publish, study_parser

from fieldgen import FieldgenError
from fieldgen.solvers import NavierStokes2D, random_vorticity, resample

TOLERANCE = 1e-3
TIME = 1.0
SEARCHES = ROOT / "out" / "solver_benchmark.json"


class Case(NamedTuple):
    side: int
    viscosity: float
    batch: int


CASES = (Case(64, 7e-3, 32), Case(128, 2e-3, 8), Case(256, 1e-3, 2))
SMOKE = (Case(32, 2e-2, 2),)


@cache
def flows(case):
    """Translations of one developed flow, so that the step found for one is the best for all."""
    initial = resample(random_vorticity(64, seed=0), case.side).astype(np.float32)
    flow = NavierStokes2D(case.viscosity).solve(initial, 1.0)
    return np.stack([np.roll(flow, (index, 2 * index), (0, 1)) for index in range(case.batch)])


def search(name, case):
    """The scheme and number of steps with the fewest nonlinear evaluations that stay within the tolerance."""
    schemes = SOLVERS[name].schemes

    def solve(scheme, steps):
        return SOLVERS[name].prepare(scheme, case.side, case.viscosity, TIME / steps)(flows(case)[:1], steps)

    @cache
    def error(scheme, steps):
        try:
            return relative_error(solve(scheme, steps), converged)
        except FieldgenError:
            return math.inf

    best, safe = None, math.ceil(TIME * case.side / 3)
    converged = solve(next(iter(schemes)), 4 * safe)
    for scheme, stages in schemes.items():
        # A later scheme matters only if it passes with fewer evaluations than the best so far.
        passing = safe if best is None else best["evaluations"] // stages
        while best is None and error(scheme, passing) > TOLERANCE:
            passing = math.ceil(1.25 * passing)
        if error(scheme, passing) > TOLERANCE:
            continue
        failing = 0
        while passing - failing > max(1, passing // 50):
            steps = max((passing + failing) // 2, passing * 3 // 4)
            passing, failing = (steps, failing) if error(scheme, steps) <= TOLERANCE else (passing, steps)
        best = {"scheme": scheme, "steps": passing, "evaluations": passing * stages}
    return best | {"error": error(best["scheme"], best["steps"])}


def searched(name, case, keep):
    """The result of `search`, from the file of earlier ones if it is there."""
    known = json.loads(SEARCHES.read_text()) if keep and SEARCHES.exists() else {}
    key = f"{name} {version(name)}, side {case.side}, viscosity {case.viscosity}, time {TIME}"
    if key not in known:
        known[key] = search(name, case)
        print(key, known[key], file=sys.stderr)
        if keep:
            SEARCHES.parent.mkdir(exist_ok=True)
            SEARCHES.write_text(json.dumps(known, indent=1))
    return known[key]


def pin(cores):
    """Confine a new process, before it loads a solver, to some cores with one thread on each."""
    os.sched_setaffinity(0, cores)
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(len(cores))
    if len(cores) == 1:
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    os.environ["JAX_PLATFORMS"] = "cpu"


@cache
def prepared(name, case, scheme, steps):
    return SOLVERS[name].prepare(scheme, case.side, case.viscosity, TIME / steps)


def work(name, case, setting, count, at_once, steps):
    run = prepared(name, case, setting["scheme"], setting["steps"])
    for start in range(0, count, at_once):
        if not np.isfinite(run(flows(case)[start : start + at_once], steps)).all():
            raise RuntimeError(f"{name} blew up on {case}. Delete {SEARCHES} and search again.")


def clock(processes, name, case, setting, at_once, patience):
    """Seconds to warm up, and the best seconds per field, when the processes share a batch."""
    count = case.batch // len(processes)

    def once(steps):
        start = time.perf_counter()
        arguments = name, case, setting, count, min(at_once, count), steps
        for future in [process.submit(work, *arguments) for process in processes]:
            future.result()
        return time.perf_counter() - start

    for process in processes:
        process.submit(flows, case).result()
    warm_up, seconds = once(1), [once(setting["steps"])]
    while sum(seconds) < patience:
        seconds.append(once(setting["steps"]))
    return warm_up, min(seconds) / case.batch


def time_solver(name, settings, patience):
    """A row for each case: the best way to use one core, and the best way to use two."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        first, second, both = (
            stack.enter_context(ProcessPoolExecutor(1, spawn, pin, (own,)))
            for own in (cores[:1], cores[-1:], cores)
        )
        for case, setting in settings.items():
            sizes = sorted({1, min(4, case.batch), case.batch})
            alone = {size: clock([first], name, case, setting, size, patience) for size in sizes}
            at_once = min(alone, key=lambda size: alone[size][1])
            row = {"grid": f"{case.side}²", "solver": name, **setting, "warm-up (s)": alone[1][0]}
            row["1 core (ms)"] = 1e3 * alone[at_once][1]
            if len(cores) == 2:
                ways = ([first, second], at_once), ([both], case.batch)
                row["2 cores (ms)"] = 1e3 * min(
                    clock(processes, name, case, setting, size, patience)[1] for processes, size in ways
                )
            print(row, file=sys.stderr)
            yield row


def bare_transforms(side):
    """Microseconds for a field's two complex transforms, by the faster of torch and scipy."""
    import torch
    from scipy import fft

    torch.set_num_threads(1)
    seconds = []
    for batch in (1, 4, 16):
        array = np.ones((batch, side, side), np.complex64)
        for library, values in ((fft, array), (torch.fft, torch.from_numpy(array))):
            runs = timeit.repeat(lambda f=library, v=values: f.fft2(f.ifft2(v)), number=3, repeat=10)
            seconds.append(min(runs) / 3 / batch)
    return 1e6 * min(seconds)


def summarise(table, cases):
    for case in cases:
        rows = table[table["grid"] == f"{case.side}²"].set_index("solver")
        ours, peers = rows.loc["fieldgen"], rows.drop("fieldgen")
        row = {"grid": ours["grid"], "viscosity": case.viscosity, "batch": case.batch}
        for column in table.filter(like="core") if len(peers) else ():
            row[f"times the fastest peer, {column[:-5]}"] = peers[column].min() / ours[column]
        each, floor = 1e3 * ours["1 core (ms)"] / ours["evaluations"], bare_transforms(case.side)
        yield row | {"ours per evaluation (µs)": each, "two bare FFTs (µs)": floor, "ratio": each / floor}


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--search", action="store_true", help="find the settings, and time nothing")
    parser.add_argument("--smoke", action="store_true", help="one tiny case; saves nothing")
    parser.add_argument("--no-peers", action="store_true", help="fieldgen alone; saves no table")
    options = parser.parse_args()
    names, cases = ["fieldgen"] if options.no_peers else list(SOLVERS), SMOKE if options.smoke else CASES
    settings = {name: {case: searched(name, case, not options.smoke) for case in cases} for name in names}
    if options.search:
        return
    patience = 0 if options.smoke else 1.5
    table = pd.DataFrame(row for name in names for row in time_solver(name, settings[name], patience))
    publish(
        "Solver speed",
        f"Decaying turbulence in float32, for {TIME:g} time unit. Each solver has the cheapest scheme "
        f"and step that stay within {TOLERANCE:g} (relative L2) of its own solution on that grid with far "
        "shorter steps. " + ", ".join(f"{name} {version(name)}" for name in names) + ".",
        pd.DataFrame(summarise(table, cases)),
        "An evaluation is one nonlinear term with its share of the time step. The bare FFTs are one complex "
        "transform each way; fieldgen skips the dealiased columns, so the ratio can be below 1.",
        "Times are per field: best of 1, 4 or all fields at once. On two cores they are the better of one "
        "process with two threads and two processes with one each. Warm-up, which they leave out, is set-up, "
        "compilation and one step; at the first grid it includes imports. fieldgen's kernel comes from its "
        "disk cache.",
        table.sort_values("grid", key=lambda grids: grids.str[:-1].astype(int), kind="stable"),
        save=not (options.smoke or options.no_peers),
    )


if __name__ == "__main__":
    main()
