"""The boundary: turn what users pass into aligned, single-channel sets of fields, and results back."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.arrays import Array, is_tensor, namespace
from fieldgen.evaluation.inputs._geometry import area_weights, read_grid
from fieldgen.evaluation.inputs._layout import (
    find_grid,
    is_of_unstated_rank,
    laid_out,
    named_fields,
    refuse_other_rank,
)
from fieldgen.evaluation.inputs._naming import (
    COUNTING,
    Dims,
    Gradient,
    listed,
    on_one_device,
    preserved,
    refuse_gradient,
    role,
    score_type,
    unpacked,
)
from fieldgen.evaluation.inputs.alignment import align
from fieldgen.evaluation.inputs.blocks import block_labels
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid, Transform
from fieldgen.fields import edges_repeat

__all__ = [
    "Dims",
    "Fields",
    "Inputs",
    "Score",
    "area_weights",
    "as_score",
    "read_inputs",
    "read_pair",
    "refuse_gradient",
]

Fields = ArrayLike | xr.DataArray | xr.Dataset
Score = Any
"""A float, or a DataArray over the axes that are kept. Of tensors, a score with a gradient is a tensor."""

_FIELDS_INSPECTED = 4


@dataclass(frozen=True)
class Inputs:
    """Sets on one grid, by role, each with axes (snapshots, *kept axes, *grid).

    Of the kept axes, `channels` hold different quantities, as against lead times or single samples.
    `reduced` is None unless the user chose axes. It then has the channel axes to average the scores over.
    """

    arrays: dict[str, xr.DataArray]
    grid: Grid
    channels: tuple[Hashable, ...] = ()
    reduced: tuple[Hashable, ...] | None = None
    variables: Hashable | None = None
    tensors: dict[str, Array] = field(default_factory=dict)
    score_type: Any = None
    is_lazy: bool = False
    labels: dict[str, np.ndarray | None] = field(default_factory=dict)

    def in_blocks(self, block: int | str | None = None) -> Self:
        """The same sets, with their correlated fields labelled."""
        return replace(self, labels=block_labels(self.arrays, block))

    @property
    def kept(self) -> tuple[Hashable, ...]:
        return next(iter(self.arrays.values())).dims[1 : -len(self.grid.shape)]

    @property
    def linked(self) -> tuple[Hashable, ...]:
        """The axes whose channels a score between channels takes together: those that it does not keep."""
        if self.reduced is None:
            return self.channels
        return tuple(dim for dim in self.channels if dim in (*self.reduced, self.variables))

    @property
    def units(self) -> xr.Variable:
        """The units of the values: one text, which may be empty, or one for each channel."""
        stated = (array["units"].variable for array in self.arrays.values())
        return max(stated, key=lambda units: all(units.values.flat))

    def coordinate(self, dim: Hashable) -> xr.Variable:
        """The labels along a kept axis, or its places if no set has any."""
        return max(self.arrays.values(), key=lambda array: dim in array.coords)[dim].variable

    def names(self, dims: Sequence[Hashable]) -> list[str]:
        """The labels of each channel along `dims`, in the order of `map` and `joint`."""
        return [" ".join(map(str, each)) for each in product(*(self.coordinate(dim).values for dim in dims))]

    def sets(self) -> dict[str, FieldSet]:
        """Each set, with whatever kept axes it still has."""
        return {
            role: FieldSet(array.variable, self.grid, role, self.labels.get(role), self.tensors.get(role))
            for role, array in self.arrays.items()
        }

    def joint(self) -> dict[str, FieldSet]:
        """Each set with all its channels, read as (sample, channel, y, x)."""
        shape = self.grid.shape
        return {
            role: fields.then(lambda block: block.reshape(len(block), -1, *shape))
            for role, fields in self.sets().items()
        }

    def each(self, dims: Sequence[Hashable], function: Callable[[Self], Any]) -> Any:
        """Call `function` on the inputs at each place along `dims`, and join its results along them."""
        if not dims:
            return function(self)
        dim, labels = dims[0], self.coordinate(dims[0])
        parts = [self._at(dim, at).each(dims[1:], function) for at in range(len(labels))]
        if is_tensor(parts[0]):
            return namespace(parts[0]).stack(parts)
        if isinstance(parts[0], float):
            return xr.DataArray(parts, {dim: labels}, [dim])
        return xr.concat(parts, dim, join="outer").assign_coords({dim: labels})

    def _at(self, dim: Hashable, at: int) -> Self:
        axis = 1 + self.kept.index(dim)
        return replace(
            self,
            arrays={role: array.isel({dim: at}) for role, array in self.arrays.items()},
            tensors={role: tensor.select(axis, at) for role, tensor in self.tensors.items()},
        )

    def map(self, function: Callable[..., Any], together: Sequence[Hashable] | None = None) -> Any:
        """`function` of each channel's sets, or of the `joint` sets of the channels along `together`."""
        apart = [dim for dim in self.kept if dim not in (together or ())]
        found = self.each(
            apart, lambda part: function(*(part.sets() if together is None else part.joint()).values())
        )
        averaged = [dim for dim in apart if dim in (self.reduced or ())]
        if is_tensor(found):
            axes = tuple(map(apart.index, averaged))
            return namespace(found).mean(found, axis=axes).to(self.score_type)
        return found.mean(averaged, skipna=False, keep_attrs=True) if averaged else found

    def score(self, function: Callable[..., Any], together: Sequence[Hashable] | None = None) -> Score:
        """The same for a function that gives one number. Over chosen axes of dask arrays, it is lazy."""
        if self.is_lazy and np.ndim(layout := self.map(lambda *_: np.nan, together)):
            import dask.array

            values = dask.delayed(lambda: self.map(function, together).values)()
            return layout.copy(data=dask.array.from_delayed(values, layout.shape, float))
        return as_score(self.map(function, together), self.reduced is not None)


def as_score(scores: Any, is_chosen: bool) -> Score:
    """One number, unless there are several or the user chose to keep an axis."""
    if np.shape(scores) and (is_chosen or np.prod(np.shape(scores)) > 1):
        return scores
    return scores.reshape(()) if is_tensor(scores) else float(np.asarray(scores).item())


def read_pair(generated: Any, reference: Any, **options: Any) -> Inputs:
    """`read_inputs` of the two sets that most scores take."""
    return read_inputs({"generated": generated, "reference": reference}, **options)


def read_inputs(
    given: Mapping[str, Any],
    *,
    takes: Literal["2-D fields", "any fields", "values"] = "2-D fields",
    gradient: Gradient = "refused",
    periodic: bool | None = False,
    transform: Transform | None = None,
    area_weighted: bool | None = None,
    dims: Dims | None = None,
) -> Inputs:
    """Check and align sets of fields, by role. An array without coordinates takes those of the others.

    A score that `takes` values pools them, so that it is all one to it how they are split into fields.
    One that does not look across the edges leaves `periodic` false, and then they are not inspected.
    """
    axes, reduce_dims, preserve_dims = unpacked(dims)
    subjects = {name: f"The {name} fields" for name in given}
    truth = next((name for name in given if name.startswith(("reference", "context"))), next(iter(given)))
    sets = {name: named_fields(each, subjects[name], axes, gradient) for name, each in given.items()}
    if takes != "values" and axes is None and all(map(is_of_unstated_rank, sets.values())):
        refuse_other_rank(max(sets[truth], *sets.values(), key=lambda each: each.array.ndim), subjects[truth])

    names = [dim for each in sets.values() for dim in each.array.dims]
    chosen, apart = preserved(names, reduce_dims, preserve_dims), listed(preserve_dims)
    if chosen and preserve_dims is not None:
        chosen |= _namesakes([each.array for each in sets.values()], chosen)
    grids = {
        name: find_grid(each.array, subjects[name], takes != "2-D fields", apart)
        for name, each in sets.items()
    }
    rank = max(2, *map(len, grids.values()))
    sets = {name: laid_out(each, subjects[name], grids[name], chosen) for name, each in sets.items()}
    sets = align(sets, rank, truth)

    grid = read_grid(sets, truth, rank, periodic, transform, area_weighted)
    kept = sets[truth].array.dims[1:-rank]
    in_time = {dim for dim in kept for each in sets.values() if role(each.array, dim) in (*COUNTING, "lead")}
    variables = next((each.variables for each in sets.values() if each.variables), None)
    inputs = Inputs(
        arrays={name: each.array for name, each in sets.items()},
        grid=grid,
        channels=tuple(dim for dim in kept if dim not in in_time),
        reduced=None if chosen is None else tuple(dim for dim in kept if dim not in (*chosen, variables)),
        variables=variables,
        tensors=dict(zip(sets, on_one_device(list(sets.values())), strict=False)),
        score_type=score_type(sets.values()),
    )
    if inputs.tensors:
        return inputs
    if chosen is not None and any(getattr(each, "chunks", None) for each in given.values()):
        return replace(inputs, is_lazy=True)
    first = sets[truth].array.variable[(slice(_FIELDS_INSPECTED), *[0] * (len(kept) + rank - 2))]
    if grid.periodic and any(edges_repeat(first)):
        warnings.warn(
            "The last row or column of the fields repeats the first, which blurs a periodic spectrum. Leave "
            "it out, as in fields[..., :-1, :-1].",
            stacklevel=4,
        )
    return inputs


def _namesakes(arrays: list[xr.DataArray], chosen: set[Hashable]) -> set[Hashable]:
    """What other sets call a chosen axis of times or lead times, such as `step` for `lead_time`."""
    own = [{role(array, dim) for dim in chosen if dim in array.dims} for array in arrays]
    wanted = set().union(*own) & {"lead", "time"}
    return {
        dim
        for array, has in zip(arrays, own, strict=True)
        for dim in array.dims
        if role(array, dim) in wanted - has
    }
