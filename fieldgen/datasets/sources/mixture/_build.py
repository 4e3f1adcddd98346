"""Write the mixture as a family. Only the draws under way are in memory."""

import math
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

import dask
import numpy as np
import xarray as xr

from fieldgen.core.cluster import compute_on
from fieldgen.core.outputs import PathLike
from fieldgen.core.progress import progress_bar
from fieldgen.core.settings import Spec
from fieldgen.datasets.sources.mixture._kinds import KINDS
from fieldgen.datasets.sources.mixture._plan import Draw, Specification, plan
from fieldgen.datasets.sources.mixture._tasks import Task, compute
from fieldgen.datasets.store.writer import FamilyWriter, write_family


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
    names = [name for draw in plan(specification) for name in draw.names]
    with (
        write_family(
            out,
            tasks=names,
            specification=specification.model_dump(),
            periodic=False,
            attrs={"kind": "mixture", "seed": specification.seed},
            overwrite=overwrite,
        ) as writer,
        compute_on(scheduler, workers) as client,
        progress_bar("Drawing tasks", sum(not writer.has(name) for name in names), progress) as advance,
    ):

        def finish(draw: Draw) -> None:
            for task in client.submit(compute, draw).result() if client else compute(draw):
                if not writer.has(task.name):
                    _write(writer, task)
                    advance(note=draw.kind)

        slots = 2 * sum(client.nthreads().values()) if client else dask.config.get("num_workers")
        with ThreadPoolExecutor(slots) as threads:
            under_way: set[Future[None]] = set()
            for draw in plan(specification):
                if not all(map(writer.has, draw.names)):
                    under_way = _wait_for_fewer(under_way, slots) | {threads.submit(finish, draw)}
            _wait_for_fewer(under_way, 1)
    return Path(out)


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


def _wait_for_fewer(futures: set[Future[None]], limit: int) -> set[Future[None]]:
    """The unfinished `futures`, once they are fewer than `limit`. A failure among the others is raised."""
    while len(futures) >= limit:
        done, futures = wait(futures, return_when=FIRST_COMPLETED)
        for future in done:
            future.result()
    return futures


def _write(writer: FamilyWriter, task: Task) -> None:
    fields = xr.DataArray(
        task.fields,
        name="value",
        dims=("sample", "channel", "y", "x"),
        coords={"channel": list(task.channels), "is_reference": ("sample", np.zeros(len(task.fields), bool))},
    )
    writer.write(task.name, task.split, fields, task.parameters, task.periodic, task.symmetries)
