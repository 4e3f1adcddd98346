"""Members that are ready to be drawn: into memory, into a file, or for a report."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import psutil
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.checkpoints import Checkpoints
from fieldgen.core.devices import side_by_side
from fieldgen.core.errors import FieldgenError
from fieldgen.core.progress import progress_bar
from fieldgen.core.workers import map_by_number
from fieldgen.io.writing import KEPT_ATTRIBUTES, as_dataset, check_room, write_fields
from fieldgen.sampling.reconstruction._folds import Folds
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._pieces import Pieces
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction._trials import Rivals, Trial, against_truth, holding_back, most_cases

_COMMENT = (
    "Synthetic fields, drawn to agree with some observations. What was not observed is a plausible guess: "
    "not an observation, a reanalysis or a forecast."
)


@dataclass
class Reconstruction:
    """The members of some cases, which are drawn when they are asked for."""

    _target: Target
    _observations: Observations
    _members: Folds
    _n: int
    _kriging: bool
    _source: str
    _job: tuple[Any, ...]
    """All that the members depend on, besides their observations and their method."""
    _progress: bool
    _drawn: dict[int, np.ndarray] = field(default_factory=dict)
    """The members of the cases that a trial has drawn already."""

    @property
    def cases(self) -> int:
        return self._observations.count

    def prepare(self) -> None:
        """Do now the work that all members share. Otherwise it is done before the first."""
        self._members.prepare(self._kriging, self._progress)

    def compute(self) -> xr.DataArray:
        """All members, as (case, member, [channel,] y, x), on the context's own axes."""
        shape = (self.cases, self._n, *self._target.fields.shape[1:])
        needed = 2 * self._target.values.itemsize * math.prod(shape)
        if needed > (free := psutil.virtual_memory().available):
            raise FieldgenError(
                f"Members of shape {shape} need {decimal(needed)} of memory, and {decimal(free)} is free. "
                "Give fewer cases at a time, or stream them to a file with `fieldgen reconstruct`."
            )
        with self._lazily(None) as members:
            return self._target.description.axes.restore(members.compute())

    def write(self, path: Path, suffix: str, checkpoints: Checkpoints) -> None:
        """Write the members, their mean and their spread as .nc or .zarr, a few cases at a time."""
        with self._lazily(checkpoints) as members:
            dataset = _with_moments(as_dataset(members))
            check_room(dataset, path, checkpoints)
            write_fields(dataset, path, self._target.description.file_axes, suffix)

    def trial(
        self, truth: Any = None, checkpoints: Checkpoints | None = None, most: int | None = None
    ) -> Trial:
        """Members and baselines beside the truth, or else beside some observations that were held back.

        At `most` so many cases are scored, by default as many as memory allows.
        """
        if self._n < 2:
            raise FieldgenError("A report needs a spread, and n is 1. Ask for 2 or more members.")

        def draw(cases: dict[int, Rows], kriging: bool, whole: bool) -> np.ndarray:
            members = np.empty((len(cases), self._n, self._target.valid.size), self._target.values.dtype)
            with self._pieces(list(cases), cases.get, kriging, checkpoints, whole) as (pieces, drawn):
                for number, (places, some) in enumerate(product(pieces.places, pieces.members)):
                    members[places.start : places.stop, some.start : some.stop] = drawn(number)
            if whole and kriging == self._kriging:
                self._drawn |= zip(cases, members, strict=True)
            return members

        rivals = Rivals(self._observations, self._target, draw, self._kriging, self._members.twins, self._n)
        given = self._observations, self._target, most_cases(self._target, self._n, most), rivals
        trial = holding_back(*given, self._members.seed) if truth is None else against_truth(*given, truth)
        return replace(trial, source=self._source, notes=[*trial.notes, self._calibration()])

    def _calibration(self) -> str:
        """What was done to the spread, as a sentence."""
        found = self._members.temperatures[self._kriging]
        if (found == 1).all():
            return "The members' spread was not adjusted."
        return (
            "To calibrate the spread on fields of the context that were set aside, the members' noise was "
            f"scaled by {', '.join(f'{one:.2f}' for one in found)}."
        )

    @contextmanager
    def _pieces(
        self,
        cases: Sequence[int],
        read: Callable[[int], Rows | None],
        kriging: bool,
        checkpoints: Checkpoints | None,
        with_neighbours: bool = True,
    ) -> Iterator[tuple[Pieces, Callable[[int], np.ndarray]]]:
        """Yield the pieces of some cases, and a function that gives the members of each by its number.

        Observations that are held back may recur in neighbouring cases, so their trial goes without those.
        """
        size, total = self._target.valid.size, len(cases) * self._n
        around = self._members.neighbours if with_neighbours else lambda _: {}
        pieces = Pieces(cases, read, around, self._n, kriging, self._members.batch_size, size)
        draw = self._members.prepare(kriging, self._progress)
        checkpoints = checkpoints and checkpoints.for_job(*self._job, self._members.temperatures[kriging])
        with (
            progress_bar("Kriging" if kriging else "Reconstructing", total, self._progress) as advance,
            side_by_side(self._members.device, len(pieces), size) as threads,
            map_by_number(draw, pieces, checkpoints, threads, lambda one: advance(one.size // size)) as drawn,
        ):
            if kriging == self._kriging:
                advance(len(self._drawn) * self._n)
            yield pieces, drawn

    @contextmanager
    def _lazily(self, checkpoints: Checkpoints | None) -> Iterator[xr.DataArray]:
        """Yield the members as a dask array, whose chunks are drawn in order when they are first read."""
        shape = self._target.fields.shape[1:]

        def read(case: int) -> Rows | None:
            return None if case in self._drawn else self._observations.case(case)

        def chunk(block_id: Sequence[int]) -> np.ndarray:
            cases, members = pieces.places[block_id[0]], pieces.members[block_id[1]]
            fresh = iter(drawn(block_id[0] * len(pieces.members) + block_id[1]))
            found = [self._drawn[case][members] if case in self._drawn else next(fresh) for case in cases]
            return np.stack(found).reshape(len(cases), len(members), *shape)

        with (
            dask.config.set(scheduler="synchronous"),
            self._pieces(range(self.cases), read, self._kriging, checkpoints) as (pieces, drawn),
        ):
            parts = (tuple(map(len, part)) for part in (pieces.places, pieces.members))
            chunks = (*parts, *((side,) for side in shape))
            meta = np.empty((0,) * len(chunks), self._target.values.dtype)
            yield self._labelled(dask.array.map_blocks(chunk, chunks=chunks, meta=meta, name="members"))

    def _labelled(self, values: dask.array.Array) -> xr.DataArray:
        context = self._target.fields
        coords = {name: one.variable for name, one in context.coords.items() if "sample" not in one.dims}
        coords |= {name: one for name, one in self._observations.labels.items() if name not in coords}
        coords["member"] = xr.Variable(
            "member", np.arange(self._n, dtype="i4"), {"standard_name": "realization", "units": "1"}
        )
        attrs = {name: context.attrs[name] for name in KEPT_ATTRIBUTES if name in context.attrs}
        attrs |= {"title": "Synthetic reconstructions", "source": self._source, "comment": _COMMENT}
        attrs["processing"] = self._calibration()
        dims = ("case", "member", *context.dims[1:])
        return xr.DataArray(
            values, coords, dims, context.name, attrs | {"periodic": int(self._target.grid.periodic)}
        ).drop_encoding()


def _with_moments(dataset: xr.Dataset) -> xr.Dataset:
    for name, members in list(dataset.data_vars.items()):
        wide, label = members.astype(float), members.attrs.get("long_name", name)
        spread = (
            wide.std("member", ddof=1, skipna=False) if members.sizes["member"] > 1 else wide[:, 0] * np.nan
        )
        for suffix, values in {"mean": wide.mean("member", skipna=False), "spread": spread}.items():
            attrs = {"long_name": f"{suffix} of the members of {label}"}
            attrs |= {key: members.attrs[key] for key in ("units", "periodic") if key in members.attrs}
            dataset[f"{name}_{suffix}"] = xr.Variable(values.dims, values.data.astype(members.dtype), attrs)
    return dataset
