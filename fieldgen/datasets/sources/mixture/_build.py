"""Write the mixture as a family. Only the draws under way are in memory."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.settings import Spec
from fieldgen.core.workers import map_in_order, start_workers
from fieldgen.datasets.sources.mixture import _tasks
from fieldgen.datasets.sources.mixture._kinds import KINDS
from fieldgen.datasets.sources.mixture._plan import Specification, plan, plan_draw
from fieldgen.datasets.store.task import Task
from fieldgen.datasets.writing import Plan, Tasks, Unwritten, write_plan


def build_mixture(
    out: PathLike,
    *,
    spec: Spec = None,
    tasks: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Draw flows, patterns and random textures as one family. Repeating an interrupted build resumes it.

    Parameters
    ----------
    out
        The Zarr store to write.
    spec
        A TOML file or a mapping. By default, the settings of datasets/mixture.toml.
    tasks
        Replaces the number of training tasks. A larger mixture begins with the tasks of a smaller one.
    seed
        Replaces the seed.
    workers
        Threads to work on; by default, one a core. The fields do not depend on it.
    scheduler
        The address of a dask.distributed scheduler, whose workers compute instead.
    overwrite
        Replace a family that is already at `out`.
    progress
        Show a progress bar.
    """
    specification = Specification.resolve(spec, {"train_tasks": tasks, "seed": seed})
    output, draws = Output(out, "family", overwrite), list(plan(specification))

    def make(unwritten: Unwritten) -> Tasks:
        wanted = set(unwritten.names)
        left = [draw for draw in draws if not wanted.isdisjoint(draw.names)]
        # Results come in order, so a worker would idle beside one whose draw costs far more than its own.
        left.sort(key=lambda draw: (draw.side, draw.kind))
        for drawn in chain.from_iterable(map_in_order(_tasks.compute, left)):
            if drawn.name in wanted:
                yield _labelled(drawn)
                unwritten.advance(note=drawn.name)

    names = [name for draw in draws for name in draw.names]
    attrs = {"kind": "mixture", "seed": specification.seed}
    with start_workers(workers, scheduler):
        return write_plan(Plan(names, make, specification.model_dump(), attrs=attrs), output, progress)


def endless_mixture(split: str = "train", spec: Spec = None) -> Iterator[Task]:
    """The tasks of a split, in memory, one after another and without end."""
    specification = Specification.resolve(spec, {})
    for index in count():
        with suppress(FieldgenError):  # Among very many draws, a few give no usable scene.
            yield from map(_labelled, _tasks.compute(plan_draw(specification, split, index)))


def describe_mixture(spec: Spec = None, tasks: int | None = None, seed: int | None = None) -> dict[str, str]:
    """What a build would write, as named lines of text."""
    draws = plan(Specification.resolve(spec, {"train_tasks": tasks, "seed": seed}))
    views = [(draw, view) for draw in draws for view in draw.views]
    values = sum(draw.fields * view.channels * math.prod(view.shape) for draw, view in views)
    columns = {
        "tasks": (draw.split for draw, _ in views),
        "groups": ("twin" if view.twin else KINDS[draw.kind].group for draw, view in views),
        "grids": ("{}×{}".format(*view.shape) for _, view in views),
        "edges": ("cropped" if view.crop else "periodic" for _, view in views),
        "channels": (f"with {view.channels}" for _, view in views),
    }
    facts = {
        name: ", ".join(f"{count} {value}" for value, count in Counter(column).most_common())
        for name, column in columns.items()
    }
    return facts | {"store": f"{4e-6 * values:.0f} MB before compression"}


def _labelled(task: _tasks.Task) -> Task:
    fields = xr.DataArray(
        task.fields,
        name="value",
        dims=("sample", "channel", "y", "x"),
        coords={"channel": list(task.channels), "is_reference": ("sample", np.zeros(len(task.fields), bool))},
    )
    return Task(task.name, task.split, task.parameters, fields, task.periodic, task.symmetries)
