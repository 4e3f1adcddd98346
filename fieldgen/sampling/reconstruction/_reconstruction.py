"""A model, a context and some observations, checked against each other and ready to give members."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import psutil
import torch
import xarray as xr
from rich.filesize import decimal
from torch import Tensor

from fieldgen import __version__
from fieldgen.core.devices import side_by_side
from fieldgen.core.errors import FieldgenError, check_seed, unknown
from fieldgen.core.outputs import PathLike
from fieldgen.core.pieces import by_number, results
from fieldgen.core.progress import progress_bar
from fieldgen.core.shelf import Shelf
from fieldgen.datasets import open_fields
from fieldgen.io.canonical import as_fields
from fieldgen.io.netcdf import write_netcdf
from fieldgen.io.stations import Table, is_table, read_table
from fieldgen.io.writing import KEPT_ATTRIBUTES, as_dataset, check_room
from fieldgen.models import ScoreOperator
from fieldgen.sampling._any_grid import check_memory
from fieldgen.sampling._context import read_context
from fieldgen.sampling.reconstruction._bounds import Bounds
from fieldgen.sampling.reconstruction._gridded import Gridded
from fieldgen.sampling.reconstruction._members import MOST_MEMBERS, Members, Piece
from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target
from fieldgen.sampling.reconstruction._operator import Measured
from fieldgen.sampling.reconstruction._preconditioner import neighbours_for
from fieldgen.sampling.reconstruction._prior import prior_of, wraps_of
from fieldgen.sampling.reconstruction._stations import Stations
from fieldgen.sampling.reconstruction._trials import Trial, against_truth, holding_back

_METHODS = ("model", "kriging")
_VALUES_A_BLOCK, _FEWEST_BLOCKS = 2**18, 32
_BYTES_A_VALUE, _BYTES_A_NEIGHBOUR = 1400, 70
"""For the record of the network's operations and for the preconditioners."""
_COMMENT = (
    "Synthetic fields, drawn to agree with some observations. What was not observed is a plausible guess: "
    "not an observation, a reanalysis or a forecast."
)


class Reconstructor:
    """A run's model that has read a context. It serves any number of sets of observations."""

    def __init__(
        self,
        model: ScoreOperator,
        description: Mapping[str, Any],
        context: Any,
        periodic: bool | None = None,
        steps: int | None = None,
        device: torch.device | str = "cpu",
        mask_missing: bool = False,
    ) -> None:
        if steps is not None and (not isinstance(steps, Integral) or steps < 1):
            raise FieldgenError(f"steps is {steps!r}. Give a whole number, 1 or more.")
        fields, tensor, model, survey = read_context(
            context, model, description["family"], periodic, mask_missing
        )
        check_memory(tensor.shape[1:], _BYTES_A_VALUE + _BYTES_A_NEIGHBOUR * neighbours_for(tensor.shape[2]))
        fields = (
            fields.rename(description["family"]["variable"]) if fields.name in (None, "fields") else fields
        )
        self._target, self._model = Target(fields, tensor[0].numpy(), wraps_of(model)), description["model"]
        weights = [one.cpu().numpy() for one in model.state_dict().values()]
        self._job = (description, weights, steps, self._target.wraps, str(device), fields)
        self._prior = prior_of(model, tensor.to(device), steps)
        self._bounds = Bounds(self._target, survey, self._prior.free)

    def given(
        self,
        observed: Any,
        n: int = 16,
        seed: int = 0,
        noise: Any = None,
        *,
        operator: Any = None,
        method: str = "model",
        progress: bool = False,
    ) -> "Reconstruction":
        """Check some observations. The arguments are those of `Generator.reconstruct`."""
        if not isinstance(n, Integral) or not 1 <= n <= MOST_MEMBERS:
            raise FieldgenError(f"n is {n!r}. Ask for a whole number of members, from 1 to {MOST_MEMBERS:,}.")
        if method not in _METHODS:
            raise unknown("method", method, _METHODS)
        members = Members(self._prior, self._bounds, self._target.wraps, check_seed(seed))
        observations = _read(observed, operator, self._target, noise)
        with progress_bar("Checking", observations.count, progress and observations.count > 100) as advance:
            self._bounds.tell_of_outliers(observations, advance)
        how = "kriging" if method == "kriging" else f"model {self._model}"
        basis = f"{observations.kind} and {len(self._target.values)} examples"
        source = f"fieldgen {__version__}, {how}, from {basis}, seed {seed}"
        job = (*self._job, members.seed)
        return Reconstruction(
            self._target, observations, members, int(n), method == "kriging", source, job, progress
        )


@dataclass
class Reconstruction:
    """The members of some cases, which are drawn when they are asked for."""

    _target: Target
    _observations: Observations
    _members: Members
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
        self._members.prepare(self._kriging)

    def compute(self) -> xr.DataArray:
        """All members, as (case, member, [channel,] y, x)."""
        shape = (self.cases, self._n, *self._target.fields.shape[1:])
        if (needed := 2 * 4 * math.prod(shape)) > (free := psutil.virtual_memory().available):
            raise FieldgenError(
                f"Members of shape {shape} need {decimal(needed)} of memory, and {decimal(free)} is free. "
                "Give fewer cases at a time, or stream them to a file with `fieldgen reconstruct`."
            )
        with self._lazily(None) as members:
            return members.compute()

    def write(self, path: Path, suffix: str, shelf: Shelf) -> None:
        """Write the members, their mean and their spread as .nc or .zarr, a few cases at a time."""
        with self._lazily(shelf) as members:
            dataset = _with_moments(as_dataset(members))
            check_room(dataset, path, shelf)
            if suffix == ".zarr":
                dataset.to_zarr(path, zarr_format=2)
            else:
                write_netcdf(dataset, path)

    @staticmethod
    def check_name(out: PathLike) -> str:
        """The suffix of a path that `write` can write."""
        if (suffix := Path(out).suffix.lower()) not in (".nc", ".zarr"):
            raise FieldgenError(f"Cannot tell the format of {out}. End its name in .nc or .zarr.")
        return suffix

    def trial(self, truth: Any = None, shelf: Shelf | None = None) -> Trial:
        """Members and baselines beside the truth, or else beside some observations that were held back."""
        if self._n < 2:
            raise FieldgenError("A report needs a spread, and n is 1. Ask for 2 or more members.")

        def draw(cases: dict[int, Rows], kriging: bool, whole: bool) -> np.ndarray:
            members = np.empty((len(cases), self._n, self._target.valid.size), np.float32)
            with self._blocks(list(cases), cases.get, kriging, shelf) as (parts, block):
                for index, (places, some) in enumerate(product(*parts)):
                    members[places.start : places.stop, some.start : some.stop] = block(index)
            if whole and kriging == self._kriging:
                self._drawn |= zip(cases, members, strict=True)
            return members

        given = self._observations, self._target, self._n, draw, self._kriging
        trial = (
            holding_back(*given, self._members.seed)
            if truth is None
            else against_truth(*given, _as_fields(truth))
        )
        return replace(trial, source=self._source)

    @contextmanager
    def _blocks(
        self, cases: Sequence[int], read: Callable[[int], Rows | None], kriging: bool, shelf: Shelf | None
    ) -> Iterator[tuple[list[list[range]], Callable[[int], np.ndarray]]]:
        """Yield a division of the cases and one of the members, and a function that gives each block of them.

        Blocks are numbered with the members running fastest. They leave out the cases that `read` skips.
        """
        batch, size, total = self._members.batch_size, self._target.valid.size, len(cases) * self._n
        # Many blocks, so that workers can share them, and the same ones however many workers there are.
        fit = batch * max(1, min(_VALUES_A_BLOCK // (batch * size), total // (batch * _FEWEST_BLOCKS)))
        parts = [_divide(len(cases), max(1, fit // self._n)), _divide(self._n, fit)]

        def pieces() -> Iterator[Piece]:
            for places in parts[0]:
                found = {cases[at]: rows for at in places if (rows := read(cases[at])) is not None}
                yield from (Piece(found, members, kriging) for members in parts[1])

        self._members.prepare(kriging)
        shelf = shelf and shelf.for_job(*self._job)
        with (
            progress_bar("Kriging" if kriging else "Reconstructing", total, self._progress) as advance,
            side_by_side(self._members.device, math.prod(map(len, parts)), size) as threads,
            by_number(
                results(self._members.draw, pieces(), shelf, threads),
                shelf,
                lambda members: advance(members.size // size),
            ) as block,
        ):
            if kriging == self._kriging:
                advance(len(self._drawn) * self._n)
            yield parts, block

    @contextmanager
    def _lazily(self, shelf: Shelf | None) -> Iterator[xr.DataArray]:
        """Yield the members as a dask array, whose blocks are drawn in order when they are first read."""
        shape = self._target.fields.shape[1:]

        def read(case: int) -> Rows | None:
            return None if case in self._drawn else self._observations.case(case)

        def chunk(block_id: Sequence[int]) -> np.ndarray:
            cases, members = parts[0][block_id[0]], parts[1][block_id[1]]
            fresh = iter(block(block_id[0] * len(parts[1]) + block_id[1]))
            found = [self._drawn[case][members] if case in self._drawn else next(fresh) for case in cases]
            return np.stack(found).reshape(len(cases), len(members), *shape)

        with (
            dask.config.set(scheduler="synchronous"),
            self._blocks(range(self.cases), read, self._kriging, shelf) as (parts, block),
        ):
            chunks = (*(tuple(map(len, part)) for part in parts), *((side,) for side in shape))
            meta = np.empty((0,) * len(chunks), np.float32)
            yield self._labelled(dask.array.map_blocks(chunk, chunks=chunks, meta=meta, name="members"))

    def _labelled(self, values: dask.array.Array) -> xr.DataArray:
        context = self._target.fields
        coords = {name: one.variable for name, one in context.coords.items() if "sample" not in one.dims}
        coords |= {name: one for name, one in self._observations.labels.items() if name not in coords}
        coords["member"] = xr.Variable(
            "member", np.arange(self._n, dtype="i4"), {"standard_name": "realization"}
        )
        attrs = {name: context.attrs[name] for name in KEPT_ATTRIBUTES if name in context.attrs}
        attrs |= {"title": "Synthetic reconstructions", "source": self._source, "comment": _COMMENT}
        dims = ("case", "member", *context.dims[1:])
        return xr.DataArray(
            values, coords, dims, context.name, attrs | {"periodic": int(all(self._target.wraps))}
        ).drop_encoding()


def _divide(count: int, size: int) -> list[range]:
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _as_fields(given: Any) -> xr.DataArray:
    if isinstance(given, str | os.PathLike):
        return open_fields(given)
    if isinstance(given, xr.Dataset):
        units = [str(one.attrs.get("units", "")) for one in given.data_vars.values()]
        given = given.to_dataarray("channel").assign_coords(units=("channel", units))
    if isinstance(given, Tensor):
        given = given.detach().cpu().numpy()
    return as_fields(given)


def _read(observed: Any, operator: Any, target: Target, noise: Any) -> Observations:
    if operator is not None:
        return Measured(observed, operator, target, noise)
    if isinstance(observed, pd.DataFrame):
        return Stations(Table.of(observed.reset_index(drop=not any(observed.index.names))), target, noise)
    if isinstance(observed, str | os.PathLike) and is_table(observed):
        return Stations(read_table(Path(observed)), target, noise)
    return Gridded(_as_fields(observed), target, noise)


def _with_moments(dataset: xr.Dataset) -> xr.Dataset:
    for name, members in list(dataset.data_vars.items()):
        wide, label = members.astype(float), members.attrs.get("long_name", name)
        spread = (
            wide.std("member", ddof=1, skipna=False) if members.sizes["member"] > 1 else wide[:, 0] * np.nan
        )
        moments = {
            "mean": ("mean", wide.mean("member", skipna=False)),
            "spread": ("standard_deviation", spread),
        }
        for suffix, (method, values) in moments.items():
            attrs = {
                "long_name": f"{suffix} of the members of {label}",
                "cell_methods": f"realization: {method}",
            }
            attrs |= {key: members.attrs[key] for key in ("units", "periodic") if key in members.attrs}
            dataset[f"{name}_{suffix}"] = xr.Variable(values.dims, values.data.astype(np.float32), attrs)
    return dataset
