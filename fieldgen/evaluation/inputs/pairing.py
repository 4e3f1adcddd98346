"""Line up an ensemble with its truth by the names of their axes, and sum over them a piece at a time."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.arrays import Array, is_tensor, namespace
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs._geometry import area_weights, row_latitudes
from fieldgen.evaluation.inputs._naming import (
    COUNTING,
    Dims,
    Gradient,
    Named,
    doubtful_axis,
    on_one_device,
    preserved,
    read,
    role,
    score_type,
    stated_axes,
    unpacked,
)
from fieldgen.evaluation.inputs.alignment import in_units, places_of
from fieldgen.fields import find_axis, grid_dims, role_of
from fieldgen.fields.canonical import positional_dims

Terms = Callable[[Array], list[Array]]
"""What to sum at each value, given the members' errors along the last axis."""

_MEMBER = "ensemble member"
_VALUES_AT_ONCE = 2**17  # in float64, they and their temporaries stay in the cache
_VALUES_IN_A_TASK = 2**23


@dataclass(frozen=True)
class Paired:
    """The members (*dims, member), and with the same dims the truth, a mask and the areas of the cells.

    The last three have length 1 along an axis that they lack. `labels` has the dims and their coordinates.
    """

    members: Any
    others: tuple[Any, Any, Any]
    labels: xr.DataArray
    kept: list[Hashable]
    cases: list[Hashable]
    is_chosen: bool
    is_lazy: bool
    score_type: Any

    def sums(self, terms: Terms, by_case: bool = False) -> Array:
        """The sum of the weights, and then the weighted sum of each term, as (sum, *kept axes)."""
        kept = [*self.kept, *(self.cases if by_case else ())]
        axes = tuple(at for at, dim in enumerate(self.labels.dims) if dim not in kept)
        sizes = [size for at, size in enumerate(self.labels.shape) if at not in axes]
        work, arrays = partial(_sums, terms, axes), (self.members, *self.others)
        if any(getattr(each, "chunks", None) for each in arrays):
            totals = _lazy_sums(work, arrays, axes, 1 + len(terms(np.zeros((1, self.members.shape[-1])))))
            totals = totals if self.is_lazy and sizes else totals.compute()
        else:
            totals = work(*arrays).reshape(-1, *sizes)
        if not hasattr(totals, "dask") and not totals[0].any():
            raise FieldgenError(
                "No value is left to score: all are NaN, or outside `where`. Check the masks."
            )
        return totals if by_case else namespace(totals).where(totals[0] > 0, totals, np.nan)

    def labelled(self, values: Array, *first: str) -> Any:
        """Values with axes (*first, *kept) under their names, and with the `first` axes last."""
        if is_tensor(values):
            return values.to(self.score_type)
        coords = {
            name: item.variable for name, item in self.labels.coords.items() if {*item.dims} <= {*self.kept}
        }
        return xr.DataArray(values, coords, (*first, *self.kept)).transpose(..., *first)


def _sums(terms: Terms, axes: tuple[int, ...], members: Any, *others: Any) -> Array:
    """As (sum, *dims), with length 1 along `axes`. Large arrays are halved until they fit in the cache."""
    sizes = members.shape[:-1]
    if not is_tensor(members) and members.size > max(_VALUES_AT_ONCE, members.shape[-1]):
        axis = next(at for at, size in enumerate(sizes) if size > 1)
        halves = (
            [
                each[(*[slice(None)] * axis, half)] if each.shape[axis] > 1 else each
                for each in (members, *others)
            ]
            for half in (slice(sizes[axis] // 2), slice(sizes[axis] // 2, None))
        )
        first, second = (_sums(terms, axes, *half) for half in halves)
        return first + second if axis in axes else np.concatenate([first, second], axis + 1)
    xp = namespace(members)
    if not is_tensor(members):
        members, others = np.asarray(members).astype(float, order="C"), tuple(map(np.asarray, others))
    truth, where, areas = others
    with np.errstate(invalid="ignore"):
        errors = members - truth[..., None]
    weights = xp.broadcast_to(xp.where(where == 0, 0.0, areas), sizes)
    if not xp.all(xp.isfinite(errors)) or xp.any(xp.isnan(where)):
        if xp.any(xp.isinf(members)) or xp.any(xp.isinf(truth)):
            raise FieldgenError("The ensemble or the truth holds infinite values. Set them to NaN.")
        known = ~xp.any(xp.isnan(errors), axis=-1) & ~xp.isnan(where)
        errors, weights = xp.where(known[..., None], errors, 0.0), weights * known
    return xp.stack([xp.sum(weights * term, axis=axes, keepdims=True) for term in (1, *terms(errors))])


def _lazy_sums(work: Callable[..., Array], arrays: Sequence[Any], axes: tuple[int, ...], count: int) -> Any:
    import dask.array as da

    members, *others = (each.data if each.chunks else each.chunk(-1).data for each in arrays)
    rank = members.ndim - 1
    members = members.rechunk({rank: -1})
    if np.prod(members.chunksize) > _VALUES_IN_A_TASK:
        members = members.rechunk(
            ("auto",) * rank + (-1,), block_size_limit=members.itemsize * _VALUES_IN_A_TASK
        )
    others = [
        each.rechunk(
            [chunks if size > 1 else 1 for chunks, size in zip(members.chunks, each.shape, strict=False)]
        )
        for each in others
    ]
    index = tuple(f"axis {at}" for at in range(rank))
    blocks = da.blockwise(
        lambda block, *rest: work(block[0], *rest),
        ("sum", *index),
        *(members, (*index, "member"), *(part for each in others for part in (each, index))),
        new_axes={"sum": count},
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * (rank + 1)),
    )
    return blocks.sum(tuple(axis + 1 for axis in axes))


def pair(
    ensemble: Any,
    truth: Any,
    where: Any,
    area_weighted: bool | None,
    *,
    gradient: Gradient = "refused",
    every_case: bool = False,
    dims: Dims | None = None,
) -> Paired:
    """Check and align. With `every_case`, the ensemble is one set of fields that serves each case."""
    axes, reduce_dims, preserve_dims = unpacked(dims)
    is_dask = any(getattr(each, "chunks", None) for each in (ensemble, truth))
    members, true = _named(
        read(ensemble, "The members", gradient), read(truth, "The true values", gradient), axes, every_case
    )
    members = _on_axes_of(members, true.array, every_case)
    sizes = {dim: size for dim, size in members.array.sizes.items() if dim != _MEMBER}
    for dim, size in true.array.sizes.items():
        members = members if dim in sizes else members.repeated(dim, size)
    order = [*(dim for dim in sizes if dim not in true.array.dims), *true.array.dims]
    members = _in_order_of(members, true.array, "The members").transposed([*order, _MEMBER])
    if all((units := _with_units(true).array["units"].variable).values.flat):
        members = in_units(_with_units(members), units, "The members")
    coords = {name: item.variable for each in (members, true) for name, item in each.array.coords.items()}
    coords = {name: item for name, item in coords.items() if _MEMBER not in item.dims and name != "units"}
    labels = xr.DataArray(np.broadcast_to(0, members.array.shape[:-1]), coords, order)

    is_weighted = row_latitudes(labels) is not None if area_weighted is None else area_weighted
    areas = Named(area_weights(labels) if is_weighted else xr.DataArray(1.0))
    sets = [members, *(_along(each, order) for each in (true, _mask(where, labels, true.array), areas))]
    values = on_one_device(sets) or [each.array.variable for each in sets]
    chosen = preserved(order, reduce_dims, preserve_dims)
    cases, kept = _cases_and_kept(labels, is_settled=chosen is not None or true.is_bare)
    kept = kept if chosen is None else [dim for dim in order if dim in (*chosen, true.variables)]
    return Paired(
        members=values[0],
        others=(values[1], values[2], values[3]),
        labels=labels,
        kept=kept,
        cases=[dim for dim in cases if dim not in kept],
        is_chosen=chosen is not None,
        is_lazy=is_dask and chosen is not None,
        score_type=score_type(sets),
    )


def _named(
    members: Named, true: Named, axes: str | Sequence[str] | None, every_case: bool
) -> tuple[Named, Named]:
    """Bare arrays are (case, member, ...) and (case, ...), unless `axes` names the ensemble's."""
    if axes is not None and not every_case:
        members = replace(
            members.renamed(stated_axes(axes, members.array.shape, "The members")), is_bare=False
        )
    shapes = members.array.shape, true.array.shape
    if (members.is_bare or true.is_bare) and (
        len(shapes[0]) != len(shapes[1]) + 1 - every_case or not shapes[1]
    ):
        raise _unlike(members.array, true.array)
    if true.is_bare and not members.is_bare and not every_case:
        dims = members.array.dims
        member = next((dim for dim in dims if role(members.array, dim) == "member"), dims[1])
        true = true.renamed([dim for dim in dims if dim != member])
    elif true.is_bare:
        rank = len(shapes[1])
        rest = positional_dims(shapes[1])[1:] if rank in (3, 4) else ("x",) * (rank == 2)
        true = true.renamed(["case", *(rest if rank < 5 else (*true.array.dims[1:-2], "y", "x"))])
    if members.is_bare or (true.is_bare and every_case):
        first, *others = true.array.dims
        members = members.renamed([*[first] * (not every_case), "member", *others])
    return members, true


def _on_axes_of(members: Named, truth: xr.DataArray, every_case: bool) -> Named:
    """The ensemble with the truth's names for its axes: matched by name, then by role, and then by length."""
    array = members.array
    if every_case:
        drawn = [dim for dim in array.dims if role(array, dim) in COUNTING] or array.dims[:1]
        array = array.drop_vars([name for name, item in array.coords.items() if {*item.dims} & {*drawn}])
        members = members.relabelled(array).repeated(_MEMBER, 1)
        array = members.array.stack(_drawn=[_MEMBER, *drawn], create_index=False).rename(_drawn=_MEMBER)
        members = replace(members, array=array)
    names = {dim: dim for dim in array.dims if dim in truth.dims}
    own = [dim for dim in array.dims if dim not in names]
    marked = [dim for dim in own if dim == _MEMBER or role(array, dim) == "member"]
    for dim in (dim for dim in truth.dims if dim not in names):
        free = [
            each for each in own if each not in (*names, *marked) and array.sizes[each] == truth.sizes[dim]
        ]
        by_role = [each for each in free if role(array, each) == role(truth, dim)]
        by_length = [each for each in free if {role(array, each), role(truth, dim)} <= {*COUNTING, None}]
        if len(found := by_role or by_length) == 1:
            names[found[0]] = dim
            members = (
                members if by_role else members.relabelled(members.array.drop_vars(found, errors="ignore"))
            )
        elif not found and not every_case:
            raise _unlike(array, truth)
    spare = marked or [
        dim for dim in own if dim not in names and role(array, dim) in ("sample", "trajectory", None)
    ]
    if len(spare) != 1:
        raise FieldgenError(
            f"The ensemble has axes {array.dims}, and the truth {truth.dims}, so that "
            f"{' or '.join(map(str, spare)) + ' could count' if spare else 'none counts'} the members. Give "
            "the ensemble one axis named member, which the truth lacks."
        )
    members = members.renamed([_MEMBER if dim in spare else names.get(dim, dim) for dim in array.dims])
    if any(members.array.sizes.get(dim, size) != size for dim, size in truth.sizes.items()):
        raise _unlike(array, truth)
    return members


def _unlike(members: xr.DataArray, truth: xr.DataArray) -> FieldgenError:
    return FieldgenError(
        f"The ensemble has axes {dict(members.sizes)}, and the truth {dict(truth.sizes)}. Give (case, "
        "member, ...) and (case, ...), with the same cases on one grid."
    )


def _in_order_of(values: Named, template: xr.DataArray, subject: str) -> Named:
    for dim in template.dims:
        if dim in template.coords and dim in values.array.dims and dim in values.array.coords:
            values = values.taken(dim, places_of(template[dim], values.array[dim], subject, "true"))
    return values


def _with_units(values: Named) -> Named:
    array = values.array
    return values.relabelled(
        array.assign_coords(units=array.coords.get("units", array.attrs.get("units", "")))
    )


def _along(values: Named, dims: list[Hashable]) -> Named:
    for dim in dims:
        values = values if dim in values.array.dims else values.repeated(dim, 1)
    return values.transposed(dims)


def _mask(where: Any, labels: xr.DataArray, truth: xr.DataArray) -> Named:
    """A bare mask lines up with the truth's last axes."""
    mask = read(True if where is None else where, "The values of `where`", "dropped")
    if mask.array.ndim <= truth.ndim and (mask.is_bare or not {*mask.array.dims} & {*labels.dims}):
        mask = mask.renamed(truth.dims[truth.ndim - mask.array.ndim :])
    if any(
        size not in (1, labels.sizes[dim]) if dim in labels.dims else True
        for dim, size in mask.array.sizes.items()
    ):
        raise FieldgenError(
            f"`where` has axes {dict(mask.array.sizes)}, which do not fit the truth's {dict(truth.sizes)}."
        )
    return _in_order_of(mask, labels, "The values of `where`")


def _cases_and_kept(labels: xr.DataArray, is_settled: bool) -> tuple[list[Hashable], list[Hashable]]:
    """The axes that count cases, and those that are neither these nor places, which by default are kept."""
    grid = [find_axis(labels, "y"), find_axis(labels, "x")]
    if None in grid:  # Stations, or a grid with nameless axes.
        last = grid_dims(labels) or labels.dims[1:][-1:]
        roles = {dim: (role_of if dim == labels.dims[-1] else role)(labels, dim) for dim in last}
        grid += [dim for dim in last if roles[dim] not in ("level", "channel", "lead")]
    cases = [dim for dim in labels.dims if role(labels, dim) in COUNTING]
    nameless = [dim for dim in labels.dims if dim not in grid and role(labels, dim) is None]
    if not cases and nameless[1:] and not is_settled:
        raise doubtful_axis("The true values", nameless[0])
    cases = cases or nameless[:1]
    return cases, [dim for dim in labels.dims if dim not in (*cases, *grid)]
