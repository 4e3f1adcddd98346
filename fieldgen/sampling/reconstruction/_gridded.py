"""Observed fields: on the context's grid or a coarser one, with NaN where unknown, in any of its channels."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import is_curvilinear, is_geographic
from fieldgen.io.era5_names import short_name
from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target, units_of
from fieldgen.sampling.reconstruction._places import cell_means, check_positions

_TILES_A_SIDE = 8


class Gridded(Observations):
    """Each observed cell is the mean of the context's cells that it covers."""

    def __init__(self, fields: xr.DataArray, target: Target, noise: Any = None) -> None:
        self._fields, self.count = fields, fields.sizes["sample"]
        self.labels = {
            name: xr.Variable("case", label.values, label.attrs)
            for name, label in fields.coords.items()
            if label.dims == ("sample",) and name not in ("sample", "member", "is_reference", "block")
        }
        channels = match_channels(fields, target)
        for channel, units in zip(channels, units_of(fields), strict=True):
            target.check_units(channel, units)
        rows, columns = _weights(fields, target)
        plane = sparse.kron(rows, columns, "csr")
        if not plane.nnz:
            raise FieldgenError(
                f"The observed fields span {extent(fields)}, and no cell of theirs lies within the context, "
                f"which spans {extent(target.fields)}. Give both the same region and the same coordinates."
            )
        check_positions(plane, fields, target.fields)
        chosen = sparse.eye_array(target.shape[0], format="csr")[channels]
        operator, self._used = target.averaging(sparse.kron(chosen, plane, "csr"))
        inside = plane.sum(1) > 0
        if not inside.all():
            warnings.warn(
                f"{(~inside).sum():,} of the {inside.size:,} observed cells reach outside the context, "
                f"which spans {extent(target.fields)}, and are left out.",
                stacklevel=5,
            )
        self._operator = operator[self._used]
        errors = target.errors(0 if noise is None else noise)[channels]
        self._errors = np.repeat(errors, inside.size)[self._used]
        tiles = [np.arange(side) * _TILES_A_SIDE // side for side in fields.shape[-2:]]
        self._groups = np.tile(np.add.outer(tiles[0] * _TILES_A_SIDE, tiles[1]).ravel(), len(channels))
        self.is_coarse = bool(np.diff(self._operator.indptr).max(initial=0) > 1)
        self.kind = "means of {}×{} cells".format(*fields.shape[-2:]) if self.is_coarse else "fields"
        if len(channels) < target.shape[0]:
            self.kind += f" of {', '.join(target.names[channel] for channel in channels)}"

    def case(self, index: int) -> Rows:
        values = self._fields.variable[index].values.ravel()[self._used]
        if np.isinf(values).any():
            raise FieldgenError(f"Observed case {index} holds infinite values. Set them to NaN, for unknown.")
        return Rows(self._operator, values.astype(float), self._errors, self._groups[self._used]).known()


def match_channels(fields: xr.DataArray, target: Target, role: str = "observed") -> list[int]:
    """The context's channel for each observed one: by name, or else in order."""
    count, known = fields.sizes.get("channel", 1), [short_name(name).casefold() for name in target.names]
    if count == target.shape[0] == 1:
        return [0]
    labelled = "channel" in fields.coords
    names = np.atleast_1d(fields["channel"].values) if labelled else [fields.name] * count
    keys = [short_name(str(name)).casefold() for name in names]
    if set(keys) <= set(known) and len(set(keys)) == count:
        return [known.index(key) for key in keys]
    if count == target.shape[0] and not (labelled and "channel" in target.fields.coords):
        return list(range(count))
    found = ", ".join(map(str, names)) if labelled or (count == 1 and fields.name) else f"{count} unnamed"
    raise FieldgenError(
        f"The {role} channels ({found}) are not among the context's ({', '.join(target.names)}). Name them "
        "as the context does, or give all its channels, with NaN in those that were not observed."
    )


def _weights(fields: xr.DataArray, target: Target) -> list[sparse.csr_array]:
    """Along y and along x, the share of each observed cell that each of the context's cells makes up."""
    context, pair = target.fields, (fields, target.fields)
    if all(dim in one.coords and one[dim].dtype.kind in "iuf" for dim in "yx" for one in pair) and not any(
        map(is_curvilinear, pair)
    ):
        periods = (None, 360.0 if is_geographic(context) else None)
        return [
            cell_means(fields[dim].values, context[dim].values, wraps, period, dim)
            for dim, wraps, period in zip("yx", target.wraps, periods, strict=True)
        ]
    if any(context.sizes[dim] % fields.sizes[dim] for dim in "yx"):
        raise FieldgenError(
            "The observed fields are {}×{}, and the context's are {}×{}. ".format(
                *fields.shape[-2:], *context.shape[-2:]
            )
            + "Give both coordinates along y and x, or give fields over the same area, whose sides divide "
            "the context's."
        )
    factors = {dim: context.sizes[dim] // fields.sizes[dim] for dim in "yx"}
    return [
        sparse.kron(sparse.eye_array(fields.sizes[dim]), np.ones((1, factor)) / factor, "csr")
        for dim, factor in factors.items()
    ]


def extent(fields: xr.DataArray) -> str:
    """The range of a grid's coordinates, in words."""
    names = ("latitude", "longitude") if "latitude" in fields.coords else ("y", "x")
    return " and ".join(
        f"{name} {fields[name].min().item():g} to {fields[name].max().item():g}" for name in names
    )
