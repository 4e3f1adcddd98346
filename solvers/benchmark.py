"""Time fieldgen's solver beside exponax, jax-cfd and torchfsm. Needs Linux and the `bench` extra.

    python solvers/benchmark.py --search      # untimed: find each solver's cheapest scheme and step
    python solvers/benchmark.py               # time them on one core, by CPU time
    python solvers/benchmark.py --two-cores   # and on two, by the clock, which needs a quiet machine

The search is kept in out/solver_benchmark.json, and the timing first does whatever is missing from it.
"""

import json
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "evaluation"))

import numpy as np
import pandas as pd
from _peers import SOLVERS, relative_error, solvers_of
from _results import ROOT, publish, study_parser

from fieldgen import FieldgenError
from fieldgen.datasets import System
from fieldgen.datasets.sources.simulated.systems.cahn_hilliard import CahnHilliard
from fieldgen.datasets.sources.simulated.systems.gray_scott import GrayScott
from fieldgen.datasets.sources.simulated.systems.kuramoto_sivashinsky import KuramotoSivashinsky
from fieldgen.datasets.sources.simulated.systems.navier_stokes import NavierStokes
from fieldgen.datasets.sources.simulated.systems.swift_hohenberg import SwiftHohenberg
from fieldgen.solvers import resample

TOLERANCE = 1e-3
ROUNDS = 5
SEARCHES = ROOT / "out" / "solver_benchmark.json"


class Case(NamedTuple):
    equation: str
    side: int
    batch: int
    system: System


def cases_on(side, batch, viscosity):
    """Each system is as well resolved as in its quick preset, and runs for about a third of its time.

    Kuramoto–Sivashinsky runs for a sixth. In a third, chaos lifts float32's round-off to the tolerance.
    """
    systems = {
        "Navier–Stokes": NavierStokes(viscosity=viscosity, cfl=2, time=1),
        "Kuramoto–Sivashinsky": KuramotoSivashinsky(length=side / 1.2, time=10),
        "Gray–Scott": GrayScott(length=side / 120, time=250),
        "Swift–Hohenberg": SwiftHohenberg(length=side / 1.5, time=16),
        "Cahn–Hilliard": CahnHilliard(length=side / 1.2, time=20),
    }
    return [Case(equation, side, batch, system) for equation, system in systems.items()]


SIZES = (64, 32, 7e-3), (128, 8, 2e-3), (256, 2, 1e-3)
CASES = [case for same in zip(*(cases_on(*size) for size in SIZES), strict=True) for case in same]
SMOKE = cases_on(32, 2, 2e-2)[:1]


@cache
def starts(case):
    """Translations of one developed field, so that the step found for one is the best for all."""
    initial = resample(case.system.initial(np.random.default_rng(0)), case.side).astype(np.float32)
    field = case.system.equation().solve(initial, case.system.time)
    return np.stack([np.roll(field, (index, 2 * index), (-2, -1)) for index in range(case.batch)])


def prepare(name, case, scheme, steps):
    return SOLVERS[name].prepare(scheme, case.side, case.system, case.system.time / steps)


def search(name, case):
    """The scheme and number of steps with the fewest nonlinear evaluations that stay within the tolerance."""
    schemes = SOLVERS[name].schemes
    finest = next(iter(schemes))

    @cache
    def solve(scheme, steps):
        return prepare(name, case, scheme, steps)(starts(case)[:1], steps)

    def error(scheme, steps):
        try:
            return relative_error(solve(scheme, steps), solve(finest, 4 * safe))
        except FieldgenError:
            return math.inf

    best, safe = None, math.ceil(case.system.time / (case.system.equation().longest_step or 3 / case.side))
    # The reference has at least four times the steps that the most accurate scheme needs.
    while error(finest, safe) > TOLERANCE:
        safe *= 2
    for scheme, stages in schemes.items():
        # A later scheme matters only if it passes with fewer evaluations than the best so far.
        passing = safe if best is None else best["evaluations"] // stages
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
    key = f"{name} {version(name)}, side {case.side}, {case.system!r}"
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


prepared = cache(prepare)


def work(name, case, setting, fields, at_once, steps):
    """CPU seconds to solve the fields."""
    begun = time.process_time()
    run = prepared(name, case, setting["scheme"], setting["steps"])
    for start in range(0, len(fields), at_once):
        if not np.isfinite(run(fields[start : start + at_once], steps)).all():
            raise RuntimeError(f"{name} blew up on {case}. Delete {SEARCHES} and search again.")
    return time.process_time() - begun


def on_one_core(process, case, settings, rounds):
    """Each solver's row. The solvers take turns, so that a busy spell of the machine falls on all."""

    def seconds(name, at_once, steps=None):
        arguments = name, case, settings[name], starts(case), at_once, steps or settings[name]["steps"]
        return process.submit(work, *arguments).result()

    rows = {}
    for name in settings:
        sizes = sorted({1, min(4, case.batch), case.batch})
        warm_ups = [seconds(name, size, steps=1) for size in sizes]
        at_once = min(sizes, key=lambda size: seconds(name, size))
        rows[name] = {"at once": at_once, "warm-up (s)": warm_ups[0]}
    turns = pd.DataFrame({name: seconds(name, rows[name]["at once"]) for name in rows} for _ in range(rounds))
    return {name: row | {"1 core (ms)": 1e3 * turns[name].min() / case.batch} for name, row in rows.items()}


def by_the_clock(processes, name, case, setting, at_once, rounds):
    """The best milliseconds per field, when the processes share a batch."""

    def seconds(steps):
        begun, shares = time.perf_counter(), np.split(starts(case), len(processes))
        futures = [
            process.submit(work, name, case, setting, share, at_once, steps)
            for process, share in zip(processes, shares, strict=True)
        ]
        for future in futures:
            future.result()
        return time.perf_counter() - begun

    seconds(1)
    return 1e3 * min(seconds(setting["steps"]) for _ in range(rounds)) / case.batch


def time_solvers(settings, two_cores, rounds):
    """A row for each case and solver."""
    cores, spawn = sorted(os.sched_getaffinity(0))[:2], multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        first, second, both = (
            stack.enter_context(ProcessPoolExecutor(1, spawn, pin, (own,)))
            for own in (cores[-1:], cores[:1], cores)
        )
        for case, own in settings.items():
            for name, row in on_one_core(first, case, own, rounds).items():
                if two_cores:
                    ways = ([first, second], row["at once"]), ([both], case.batch)
                    row["2 cores (ms)"] = min(
                        by_the_clock(processes, name, case, own[name], size, rounds)
                        for processes, size in ways
                    )
                row = {"equation": case.equation, "grid": f"{case.side}²", "solver": name, **own[name], **row}
                print(row, file=sys.stderr)
                yield row


def summarise(table):
    for (equation, grid), rows in table.set_index("solver").groupby(["equation", "grid"], sort=False):
        ours, peers = rows.loc["fieldgen"], rows.drop("fieldgen")
        row = {"equation": equation, "grid": grid}
        for column in table.filter(like="core") if len(peers) else ():
            row[f"times the fastest peer, {column[:-5]}"] = peers[column].min() / ours[column]
        yield row | {"fieldgen, per evaluation (µs)": 1e3 * ours["1 core (ms)"] / ours["evaluations"]}


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--search", action="store_true", help="find the settings, and time nothing")
    parser.add_argument("--two-cores", action="store_true", help="time two cores as well as one")
    parser.add_argument("--smoke", action="store_true", help="one tiny case; saves nothing")
    parser.add_argument("--no-peers", action="store_true", help="fieldgen alone; saves no table")
    options = parser.parse_args()
    if options.two_cores and len(os.sched_getaffinity(0)) < 2:
        parser.error("this process may use only one core. Leave --two-cores out.")
    settings = {
        case: {
            name: searched(name, case, not options.smoke)
            for name in (["fieldgen"] if options.no_peers else solvers_of(case.system))
        }
        for case in (SMOKE if options.smoke else CASES)
    }
    if options.search:
        return
    table = pd.DataFrame(time_solvers(settings, options.two_cores, 1 if options.smoke else ROUNDS))
    publish(
        "Solver speed",
        "Developed fields in float32, advanced for a sixth to a third of their quick preset's time. Each "
        f"solver has the cheapest scheme and step that stay within {TOLERANCE:g} (relative L2) of its "
        "own solution on that grid with far shorter steps. The patterns are compared with exponax alone. "
        + ", ".join(f"{name} {version(name)}" for name in table["solver"].unique())
        + ".",
        pd.DataFrame(summarise(table)),
        "An evaluation is one nonlinear term with its share of the time step. Times are per field, at the "
        f"best of 1, 4 or all fields at once. One core is the least CPU time of {ROUNDS} turns. Warm-up, "
        "which they leave out, is set-up, compilation and one step; a solver's first includes its imports. "
        + (
            "Two cores are by the clock: the better of one process with two threads and two with one each."
            if options.two_cores
            else "Two cores were not timed."
        )
        + f" The machine's load average was {os.getloadavg()[1]:.1f}, counting this study.",
        table,
        save=not (options.smoke or options.no_peers),
    )


if __name__ == "__main__":
    main()
