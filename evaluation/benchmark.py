"""Time each feature as users call it, at one size and at ten times that, with its peak memory. Needs Linux.

    python evaluation/benchmark.py                        # every row
    python evaluation/benchmark.py --only sample crps     # the rows whose names hold one of these words
    python evaluation/benchmark.py --list

Every measurement has a new process. A command is timed from its start, and a Python call without its imports
and its input. Compare rows of one run only, made on an idle machine. The peers need the `bench` extra.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from _jobs import JOBS
from _results import peak_kibibytes, publish, study_parser

GROWTH = 10


def prepare_or_time(name, size, folder):
    """The cost of a Python call, or the words of a command whose input is now ready."""
    os.chdir(folder)
    warnings.simplefilter("ignore")
    work = JOBS[name].prepare(size)
    if not callable(work):
        return work
    Path("/proc/self/clear_refs").write_text("5")  # The peak so far is that of making the input.
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return wall, cpu, peak_kibibytes()


def time_command(words, folder):
    with tempfile.TemporaryFile("w+") as printed:
        started = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=printed, stderr=printed) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if status:
            printed.seek(0)
            raise RuntimeError(printed.read()[-200:])
    return wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def measure(name, size):
    """Seconds, CPU seconds and peak MB. This process stays small, since a command inherits its peak."""
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = pool.submit(prepare_or_time, name, size, folder).result()
        wall, cpu, kibibytes = time_command(found, folder) if isinstance(found, list) else found
    return wall, cpu, kibibytes * 1024e-6


def row(name, smoke):
    job = JOBS[name]
    cells = {"job": f"`{name}`", "size": f"{job.size:,} {job.unit}" if job.size else ""}
    try:
        wall, cpu, peak = measure(name, job.size)
        cells |= {"seconds": wall, "CPU seconds": cpu, "peak MB": peak}
        if job.size and not smoke:
            large, _, peak = measure(name, GROWTH * job.size)
            cells |= {"seconds at 10×": large, "peak MB at 10×": peak, "times as long": large / wall}
    except Exception as error:
        cells["failed"] = " ".join(f"{type(error).__name__}: {error}".split())
    print(*cells.values(), sep="  ", file=sys.stderr)
    return cells


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="choose rows by name")
    parser.add_argument("--list", action="store_true", help="print the names of the rows")
    parser.add_argument("--smoke", action="store_true", help="only the smaller size; saves nothing")
    options = parser.parse_args()
    names = [name for name in JOBS if any(word in name for word in options.only)]
    if not names:
        parser.error(f"No row has {' or '.join(options.only)} in its name. --list shows them.")
    if options.save and len(names) < len(JOBS):
        parser.error("--save would replace the whole table with some of its rows. Leave out --only.")
    if options.list:
        return print(*names, sep="\n")
    table = pd.DataFrame([row(name, options.smoke) for name in names])
    load = f"The machine's load average was {os.getloadavg()[1]:.1f}, counting this study."
    publish("Time and memory", load, table, save=not options.smoke)
    return int("failed" in table)


if __name__ == "__main__":
    sys.exit(main())
