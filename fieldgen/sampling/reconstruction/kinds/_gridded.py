"""Observed fields: on the context's grid or a coarser one, with NaN where unknown, in any of its channels."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import OwnAxes, as_fields, describe_grid
from fieldgen.fields.canonical import as_labelled
from fieldgen.fields.own_axes import file_axes, numbered, unnumbered
from fieldgen.io.opening import open_fields
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._screening import is_code
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds._footprints import areas, blocks, footprints
from fieldgen.sampling.reconstruction.kinds._places import extent

_TILES_A_SIDE = 8
_SLIVER = 0.25
"""A cell with less than this share of the greatest overlap says too little of its part of the context."""


class Gridded(Observations):
    """Each observed cell is the mean of the context's cells that it covers."""

    @staticmethod
    def accepts(observed: Any) -> bool:
        return True

    def __init__(
        self,
        observed: Any,
        target: Target,
        noise: Any = None,
        role: str = "observed",
        whole_cells: bool = True,
    ) -> None:
        """Unless it needs `whole_cells`, one that is partly outside the context stands for the rest."""
        fields, plane = _within_context(*_placed(observed, target), target, role, whole_cells)
        self.fields, self._target, self._role, self.count = fields, target, role, len(fields)
        self.labels = {
            name: xr.Variable("case", label.values, label.attrs)
            for name, label in fields.coords.items()
            if label.dims == ("sample",) and name not in ("sample", "member", "is_reference", "block")
        }
        channels = _match_channels(fields, target, role)
        units = fields["units"].values if "units" in fields.coords else fields.attrs.get("units", "")
        self._channels = list(zip(channels, map(str, np.broadcast_to(units, len(channels))), strict=True))
        chosen = sparse.eye_array(target.shape[0], format="csr")[channels]
        operator, self._used = target.averaging(sparse.kron(chosen, plane * areas(target.grid), "csr"))
        operator, stated = operator[self._used], target.errors(0 if noise is None else noise)
        errors = [target.converted(stated[at], at, units, spread=True) for at, units in self._channels]
        row_errors = np.repeat(errors, plane.shape[0])[self._used]
        tiles = [np.arange(side) * _TILES_A_SIDE // side for side in fields.shape[-2:]]
        groups = np.tile(np.add.outer(tiles[0] * _TILES_A_SIDE, tiles[1]).ravel(), len(channels))
        self.rows = Rows(operator, np.full(len(row_errors), np.nan), row_errors, groups[self._used])
        self.is_coarse = bool(np.diff(operator.indptr).max(initial=0) > 1)
        self.kind = "means of {}×{} cells".format(*fields.shape[-2:]) if self.is_coarse else "fields"
        if len(channels) < target.shape[0]:
            self.kind += f" of {', '.join(target.names[channel] for channel in channels)}"

    def values(self, cases: Sequence[int] | np.ndarray) -> np.ndarray:
        """Those of all the `rows` in some cases, as (case, row), with NaN where unknown."""
        stored = self.fields.variable[cases].values.reshape(len(cases), len(self._channels), -1).astype(float)
        if (is_infinite := np.isinf(stored).any((1, 2))).any():
            raise FieldgenError(
                f"{self._role.capitalize()} case {cases[is_infinite.argmax()]} holds infinite values. "
                "Set them to NaN, for unknown."
            )
        parts = []
        for written, (channel, units) in zip(stored.swapaxes(0, 1), self._channels, strict=True):
            values = self._target.converted(written, channel, units)
            if (coded := is_code(written, values, channel, self._target)).any():
                warnings.warn(
                    f"The {self._role} value {written[coded][0]:g} is taken as missing.", stacklevel=1
                )
            parts.append(np.where(coded, np.nan, values))
        return np.concatenate(parts, 1)[:, self._used]

    def case(self, index: int) -> Rows:
        return self.rows._replace(values=self.values([index])[0]).known()


def _placed(observed: Any, target: Target) -> tuple[xr.DataArray, sparse.csr_array]:
    """Fields as (sample, [channel,] y, x), and the footprint of each of their cells.

    Where either grid lacks coordinates, both are taken to cover one area and to be stored in one order.
    """
    given = open_fields(observed) if isinstance(observed, str | os.PathLike) else as_labelled(observed)
    fields = as_fields(numbered(given))
    own, fields = OwnAxes.between(given, fields), unnumbered(fields)
    if (plane := footprints(describe_grid(fields, _unless_on_earth(fields)), target.grid)) is not None:
        return fields, plane
    in_file = file_axes(given)
    own, ours = (in_file, target.description.file_axes) if in_file else (own, target.description.axes)
    if own.is_transposed or (isinstance(observed, xr.DataArray) and not in_file):
        ours = replace(ours, is_transposed=False)  # Their names tell the axes apart.
    cells = np.arange(fields.shape[-2] * fields.shape[-1]).reshape(fields.shape[-2:])
    cells = ours.orient(cells[own.order["y"]][:, own.order["x"]])
    return fields, blocks(cells.shape, target.grid)[np.argsort(cells.ravel())]


def _unless_on_earth(fields: xr.DataArray) -> bool | None:
    """Only a globe's wrapping matters here, so no values are read to judge any other's."""
    return None if "latitude" in fields.coords else False


def _within_context(
    fields: xr.DataArray, plane: sparse.csr_array, target: Target, role: str, whole_cells: bool
) -> tuple[xr.DataArray, sparse.csr_array]:
    """The rows and columns that have a cell far enough inside the context. No others are read."""
    covered = plane.sum(1)
    if not (whole := covered > (1 - 1e-9 if whole_cells else _SLIVER * covered.max(initial=0))).any():
        raise FieldgenError(
            f"The {role} fields span {extent(describe_grid(fields, False))}, and no cell of theirs lies "
            f"within the context, which spans {extent(target.grid)}. Give both the same region and the same "
            "coordinates."
        )
    if partly := np.count_nonzero(covered[~whole]):
        warnings.warn(
            f"{partly:,} {role} cells lie partly outside the context, which spans {extent(target.grid)}. "
            f"They are left out, and {whole.sum():,} are used.",
            stacklevel=6,
        )
    plane = sparse.csr_array(sparse.diags_array(whole.astype(float)) @ plane)
    if (whole := whole.reshape(fields.shape[-2:])).all():
        return fields, plane
    rows, columns = np.flatnonzero(whole.any(1)), np.flatnonzero(whole.any(0))
    return fields.isel(y=rows, x=columns), plane[np.add.outer(rows * whole.shape[1], columns).ravel()]


def _match_channels(fields: xr.DataArray, target: Target, role: str) -> list[int]:
    """The context's channel for each observed one: by name, or else in order."""
    count = fields.sizes.get("channel", 1)
    if count == target.shape[0] == 1:
        return [0]
    labelled = "channel" in fields.coords
    names = fields["channel"].values if labelled else [fields.name] * count
    channels = [channel for name in names if (channel := target.channel_named(name)) is not None]
    if len(set(channels)) == count:
        return channels
    if count == target.shape[0] and not (labelled and "channel" in target.fields.coords):
        return list(range(count))
    found = ", ".join(map(str, names)) if labelled or (count == 1 and fields.name) else f"{count} unnamed"
    raise FieldgenError(
        f"The {role} channels ({found}) are not among the context's ({', '.join(target.names)}). Name them "
        "as the context does, or give all its channels, with NaN in those that were not observed."
    )
