"""Training episodes from tasks that are drawn while the model trains, so that none is used for long."""

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from _climate_tasks import ClimateRecords
from torch.utils.data import DataLoader, IterableDataset

from fieldgen.datasets import Episode, Episodes, Family, Task
from fieldgen.datasets.sources.mixture import endless_mixture
from fieldgen.datasets.store.symmetries import shifts_both_ways
from fieldgen.models.readout.frame import FittedFrame

SIMULATED_TO_ONE_REAL = 24
_SIZES = ({"fields": 16, "large_fields": 16},) * 2 + ({"fields": 28, "large_fields": 26},)
"""Workers take these in turn, so that some contexts are large."""
_FIRST_LOT, _LARGEST_LOT = 50, 1500
_DRAWING_TO_WAITING, _LONGEST_TURN = 8, 0.7
"""After a wait, a worker draws tasks for this many times as long, up to so many seconds."""


def without_geography(task: Task) -> Task:
    """What the network would be shown of a task. Finding it once here spares every step the search."""
    if shifts_both_ways(task.symmetries):
        return task
    if not task.periodic and task.parameters.get("geography") == "none":
        return task
    frame = FittedFrame(torch.from_numpy(task.pool_values()[0])[None], (task.periodic, task.periodic))
    texture = frame.scales.basis.to_cells(frame.texture(frame.examples))[0]
    return replace(task, fields=task.fields.copy(data=texture.numpy()))


def episodes_of(*lots: Sequence[Task], **settings: Any) -> Episodes:
    families = [Family(Path(str(number)), {}, tuple(lot)) for number, lot in enumerate(lots)]
    return Episodes(families, lots[0][0].split, **settings)


class FreshEpisodes:
    """Worker processes make the steps, and draw new tasks in the time that is left. No two runs are alike."""

    def __init__(self, records: ClimateRecords, workers: int, **settings: Any) -> None:
        source = _Source(records, settings)
        self._steps = iter(DataLoader(source, None, num_workers=workers, prefetch_factor=3, in_order=False))

    def stream(self, _first_step: int) -> Iterator[Episode]:
        return self._steps


class _Source(IterableDataset):
    def __init__(self, records: ClimateRecords, settings: dict[str, Any]) -> None:
        self._records, self._settings = records, settings

    def _tasks(self, seed: int) -> Iterator[Task]:
        sizes = _SIZES[torch.utils.data.get_worker_info().id % len(_SIZES)]
        simulated = endless_mixture(spec={"seed": seed, **sizes})
        for real in self._records.tasks("train", seed):
            yield from map(without_geography, [real])
            yield from map(without_geography, itertools.islice(simulated, SIMULATED_TO_ONE_REAL))

    def __iter__(self) -> Iterator[Episode]:
        os.nice(5)
        torch.set_flush_denormal(True)
        seeds = (int(np.random.default_rng().integers(2**62)) for _ in itertools.count())
        tasks, spare = self._tasks(next(seeds)), 0.0
        lot = list(itertools.islice(tasks, _FIRST_LOT))
        for seed in seeds:
            real = [task for task in lot if "credit" in task.parameters]
            simulated = [task for task in lot if "credit" not in task.parameters]
            steps, new = episodes_of(simulated, real, **self._settings | {"seed": seed}).stream(), []
            while len(new) < len(lot):
                step, offered = next(steps), time.monotonic()
                yield step._replace(stationary=True)
                now = time.monotonic()
                until = now + min(spare + _DRAWING_TO_WAITING * (now - offered), _LONGEST_TURN)
                while (spare := until - time.monotonic()) > 0:
                    new.append(next(tasks))
            lot = (lot + new)[-_LARGEST_LOT:]
