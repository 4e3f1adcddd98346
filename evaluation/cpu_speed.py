"""Measure training and sampling on a CPU, beside an earlier commit of this repository.

By default each job gets one thread, and its CPU time is taken, which other work hardly changes.
--busy gives each job all the cores and takes wall time, alone and beside one busy process. Run that on an
idle machine.
"""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import torch
from _results import ROOT, publish, study_parser
from training_speed import write_store

FIELDS_A_TASK = 512
GIGABYTES = 10 * FIELDS_A_TASK * 32 * 32 * 4 / 2**30


def cost(source, busy, *job):
    """Seconds a field, with the package that is in the folder `source`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MKL_"))}
    environment |= {"PYTHONPATH": str(source)} | ({} if busy else {"OMP_NUM_THREADS": "1"})
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("_timed_job.py")]
    printed = subprocess.check_output([*command, json.dumps(job, default=str)], env=environment)
    return json.loads(printed)[0 if busy else 1]


@contextmanager
def busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def alone(sources, family, steps):
    now, before = (cost(source, False, "training", family, steps, {}) for source in sources.values())
    earlier = list(sources)[1]
    rows = [(earlier, "in memory", 1 / before), ("this", "in memory", 1 / now)]
    write_store(large := family.with_name("large.zarr"), 10 * FIELDS_A_TASK, 32)
    losses = []
    for times in (2, 10):
        streamed = cost(ROOT, False, "training", large, steps, {"memory_gb": 10 * GIGABYTES / times})
        rows.append(("this", f"streamed, {times} times `memory_gb`", 1 / streamed))
        losses.append(f"{1 - now / streamed:.0%}")
    native, without = torch.cpu._is_avx512_bf16_supported(), ""
    if native:
        plain = cost(ROOT, False, "training", family, steps, {"bfloat16": False})
        rows.insert(1, ("this", "in memory, without bfloat16", 1 / plain))
        without = f", or {before / plain:.2f} times without bfloat16"
    return (
        f"The `whitened` model at 32×32, on one thread. This CPU has {'' if native else 'no '}bfloat16.",
        pd.DataFrame(rows, columns=["commit", "fields", "queries a CPU second"]),
        f"Training is {before / now:.2f} times as fast as at {earlier}{without}; the target is 2. "
        f"Streaming costs {' and '.join(losses)} of the steps; the target is under 10%.",
    )


def beside_a_process(sources, jobs):
    rows = []
    for commit, source in sources.items():
        for job in jobs:
            quiet = cost(source, True, *job)
            with busy_process():
                shared = cost(source, True, *job)
            rows.append((commit, job[0], 1 / quiet, 1 / shared, shared / quiet))
    columns = ["commit", "work", "fields a second, alone", "beside a busy process", "times slower"]
    return "The `whitened` model at 32×32. The target is at most 2.2 times slower.", pd.DataFrame(
        rows, columns=columns
    )


def main():
    parser = study_parser(__doc__)
    parser.add_argument("--against", default="04483c5", help="the earlier commit")
    parser.add_argument("--steps", type=int, default=100, help="training steps to time")
    parser.add_argument("--samples", type=int, default=256, help="fields to sample, with --busy")
    parser.add_argument("--busy", action="store_true", help="measure the cost of a busy neighbour")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.check_output(["git", "archive", options.against, "fieldgen"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        sources, family = {"this": ROOT, options.against: folder}, folder / "family.zarr"
        write_store(family, FIELDS_A_TASK, 32)
        for file in family.rglob(".zattrs"):  # It holds nothing that the first format lacks.
            file.write_text(re.sub(r'"format_version": \d+', '"format_version": 1', file.read_text()))
        if not options.busy:
            return publish("Training on a CPU", *alone(sources, family, options.steps))
        # The earlier commit trains the run, since either can then sample it.
        command = [sys.executable, "-m", "fieldgen", "train", family, "--out", "run", "--steps", "2"]
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        jobs = ("training", family, options.steps, {}), ("sampling", folder / "run", options.samples)
        return publish("Beside a busy process", *beside_a_process(sources, jobs), name="cpu_busy")


if __name__ == "__main__":
    main()
