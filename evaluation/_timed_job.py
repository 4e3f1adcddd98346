"""Time some training or sampling, with whichever fieldgen is on the path, and print the cost of a field.

It uses only the public interface, so that it runs on earlier releases too.
"""

import json
import sys
import tempfile
import time

import numpy as np
import psutil
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import fieldgen
from fieldgen.training import train

WARM_UP = 10
QUERIES = 32


class Enough(Exception):
    pass


def clocks():
    """Wall time, and the CPU time of this process and of any that load data for it."""
    loaders = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return np.array([time.perf_counter(), time.process_time() + loaders])


def training(family, steps, settings):
    marks = []

    def mark(optimiser, *_):
        if isinstance(optimiser, torch.optim.Adam):
            marks.append(clocks() if len(marks) in (WARM_UP, WARM_UP + steps) else None)
        if len(marks) > WARM_UP + steps:
            raise Enough

    register_optimizer_step_post_hook(mark)
    try:
        with tempfile.TemporaryDirectory() as out:
            train(family, f"{out}/run", steps=10**6, settings=settings, device="cpu", progress=False)
    except Enough:
        return (marks[-1] - marks[WARM_UP]) / (steps * QUERIES)


def sampling(run, count):
    generator, context = fieldgen.load(run, device="cpu"), np.random.default_rng(0).normal(size=(32, 32, 32))
    generator.sample(context, 2)
    started = clocks()
    generator.sample(context, count)
    return (clocks() - started) / count


if __name__ == "__main__":
    job, *arguments = json.loads(sys.argv[1])
    print(json.dumps({"training": training, "sampling": sampling}[job](*arguments).tolist()))
