"""A model, a context and some observations, checked against each other and ready to give members."""

import math
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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
from fieldgen._errors import FieldgenError, unknown
from fieldgen._netcdf import write_netcdf
from fieldgen._outputs import PathLike, new_output
from fieldgen._progress import progress_bar
from fieldgen.datasets import open_fields
from fieldgen.datasets.reading.canonical import as_fields
from fieldgen.evaluation.inputs import check_seed
from fieldgen.models import ScoreOperator
from fieldgen.sampling._context import read_context
from fieldgen.sampling.files import as_dataset
from fieldgen.sampling.reconstruction._bounds import Bounds
from fieldgen.sampling.reconstruction._gridded import Gridded
from fieldgen.sampling.reconstruction._members import MOST_MEMBERS, Members
from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target
from fieldgen.sampling.reconstruction._operator import Measured
from fieldgen.sampling.reconstruction._prior import prior_of, wraps_of
from fieldgen.sampling.reconstruction._stations import Stations
from fieldgen.sampling.reconstruction._table import Table, is_table, read_table
from fieldgen.sampling.reconstruction._trials import Trial, against_truth, holding_back

_METHODS = ("model", "kriging")
_VALUES_A_CHUNK = 2**20
_KEPT_ATTRIBUTES = ("units", "standard_name", "long_name", "attribution", "quantity")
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
        fields = (
            fields.rename(description["family"]["variable"]) if fields.name in (None, "fields") else fields
        )
        self._target, self._model = Target(fields, tensor[0].numpy(), wraps_of(model)), description["model"]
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
        return Reconstruction(
            self._target, observations, members, int(n), method == "kriging", source, progress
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
    _progress: bool
    _drawn: dict[int, np.ndarray] = field(default_factory=dict)
    """The members of the cases that a trial has drawn already."""

    @property
    def cases(self) -> int:
        return self._observations.count

    def compute(self) -> xr.DataArray:
        """All members, as (case, member, [channel,] y, x)."""
        members = self._lazily(lambda _: None)
        if 2 * members.nbytes > (free := psutil.virtual_memory().available):
            raise FieldgenError(
                f"Members of shape {members.shape} need {decimal(2 * members.nbytes)} of memory, and "
                f"{decimal(free)} is free. Give fewer cases at a time, or stream them to a file with "
                "`fieldgen reconstruct`."
            )
        return members.compute(scheduler="synchronous")

    def save(self, out: PathLike, overwrite: bool = False) -> None:
        """Write the members, their mean and their spread to a .nc or .zarr file, a few cases at a time."""
        suffix = self.check_name(out)
        with (
            new_output(out, overwrite) as partial,
            progress_bar("Reconstructing", self.cases * self._n, self._progress) as advance,
            dask.config.set(scheduler="synchronous"),
        ):
            dataset = _with_moments(as_dataset(self._lazily(advance)))
            if dataset.nbytes > (free := shutil.disk_usage(partial.parent).free):
                raise FieldgenError(
                    f"The members need {decimal(dataset.nbytes)}, and {partial.parent} has {decimal(free)} "
                    "free. Ask for fewer, or write them elsewhere."
                )
            if suffix == ".zarr":
                dataset.to_zarr(partial, zarr_format=2)
            else:
                write_netcdf(dataset, partial)

    @staticmethod
    def check_name(out: PathLike) -> str:
        """The suffix of a path that `save` can write."""
        if (suffix := Path(out).suffix.lower()) not in (".nc", ".zarr"):
            raise FieldgenError(f"Cannot tell the format of {out}. End its name in .nc or .zarr.")
        return suffix

    def trial(self, truth: Any = None) -> Trial:
        """Members and baselines beside the truth, or else beside some observations that were held back."""
        if self._n < 2:
            raise FieldgenError("A report needs a spread, and n is 1. Ask for 2 or more members.")

        def draw(cases: dict[int, Rows], kriging: bool, whole: bool) -> np.ndarray:
            label = "Kriging" if kriging else "Reconstructing"
            with progress_bar(label, len(cases) * self._n, self._progress) as advance:
                members = self._members.draw(cases, range(self._n), kriging, advance)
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

    def _lazily(self, advance: Callable[[int], None]) -> xr.DataArray:
        def draw(block_info: Mapping[None, Any]) -> np.ndarray:
            cases, members = (range(*ends) for ends in block_info[None]["array-location"][:2])
            found = {case: self._drawn[case][members] for case in cases if case in self._drawn}
            advance(len(found) * len(members))
            if rest := {case: self._observations.case(case) for case in cases if case not in found}:
                found |= zip(rest, self._members.draw(rest, members, self._kriging, advance), strict=True)
            return np.stack([found[case] for case in cases]).reshape(len(cases), len(members), *shape)

        context = self._target.fields
        shape = context.shape[1:]
        fit = max(1, _VALUES_A_CHUNK // math.prod(shape))
        chunks = dask.array.core.normalize_chunks(
            (max(1, fit // self._n), min(fit, self._n), *shape), (self.cases, self._n, *shape)
        )
        values = dask.array.map_blocks(
            draw, chunks=chunks, meta=np.empty((0,) * len(chunks), np.float32), name="members"
        )
        coords = {name: one.variable for name, one in context.coords.items() if "sample" not in one.dims}
        coords |= {name: one for name, one in self._observations.labels.items() if name not in coords}
        coords["member"] = xr.Variable(
            "member", np.arange(self._n, dtype="i4"), {"standard_name": "realization"}
        )
        attrs = {name: context.attrs[name] for name in _KEPT_ATTRIBUTES if name in context.attrs}
        attrs |= {"title": "Synthetic reconstructions", "source": self._source, "comment": _COMMENT}
        dims = ("case", "member", *context.dims[1:])
        return xr.DataArray(
            values, coords, dims, context.name, attrs | {"periodic": int(all(self._target.wraps))}
        ).drop_encoding()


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
