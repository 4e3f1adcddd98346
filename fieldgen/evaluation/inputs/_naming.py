"""Give every axis of what users pass a name, and settle which axes a score keeps."""

import sys
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypedDict

import numpy as np
import xarray as xr

from fieldgen.core.arrays import Array, is_tensor, like, namespace
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.fields import as_array, implied_role, role_of

Names = str | Iterable[Hashable] | None
Gradient = Literal["kept", "refused", "dropped"]
"""What a score does with tensors: it works on them, or it copies them and refuses or drops their gradient."""

COUNTING = ("sample", "trajectory", "member", "time")
"""The roles of axes along which fields are draws from one distribution."""


class Dims(TypedDict, total=False):
    """The keywords about axes that every score takes.

    Attributes
    ----------
    axes
        The names of a bare array's or tensor's axes in order, such as "sample,lead_time,y,x" or "sample,x".
    reduce_dims, preserve_dims
        The axes to reduce, or else those to keep: a name, a list or "all". By default samples, members and
        times are reduced, and lead times, levels, channels and all other axes are kept.
    """

    axes: str | Sequence[str] | None
    reduce_dims: Names
    preserve_dims: Names


def unpacked(dims: Dims | None) -> tuple[str | Sequence[str] | None, Names, Names]:
    """`axes`, `reduce_dims` and `preserve_dims`. No other keyword may have come along with them."""
    dims = dims or {}
    if others := set(dims) - set(Dims.__annotations__):
        raise TypeError(f"This score got an unexpected keyword argument {others.pop()!r}")
    return dims.get("axes"), dims.get("reduce_dims"), dims.get("preserve_dims")


@dataclass(frozen=True)
class Named:
    """Values under named axes. xarray cannot hold a `tensor`, so for one `array` has only the labels.

    A bare array came with no names. `variables` is the axis along which a Dataset's variables lie.
    """

    array: xr.DataArray
    tensor: Array = None
    is_bare: bool = False
    variables: Hashable | None = None

    def relabelled(self, array: xr.DataArray) -> Self:
        """The same values in the same order, as `array` names and shapes them."""
        return replace(
            self, array=array, tensor=None if self.tensor is None else self.tensor.reshape(array.shape)
        )

    def renamed(self, names: Iterable[Hashable]) -> Self:
        new = {old: name for old, name in zip(self.array.dims, names, strict=True) if old != name}
        if not new:
            return self
        in_the_way = [name for name in new.values() if name not in self.array.dims]
        return self.relabelled(self.array.drop_vars(in_the_way, errors="ignore").rename(new))

    def transposed(self, dims: Sequence[Hashable]) -> Self:
        tensor = None if self.tensor is None else self.tensor.permute(self.array.get_axis_num(dims))
        return replace(self, array=self.array.transpose(*dims), tensor=tensor)

    def repeated(self, dim: Hashable, count: int) -> Self:
        """The values along one more axis, which comes first. They are not copied."""
        array = self.array.drop_vars([dim], errors="ignore").expand_dims({dim: count})
        return replace(
            self, array=array, tensor=None if self.tensor is None else self.tensor.expand(array.shape)
        )

    def taken(self, dim: Hashable, places: np.ndarray) -> Self:
        if np.array_equal(places, np.arange(self.array.sizes[dim])):
            return self
        before = [slice(None)] * self.array.get_axis_num(dim)
        tensor = None if self.tensor is None else self.tensor[(*before, places.copy())]
        return replace(self, array=self.array.isel({dim: places}), tensor=tensor)


def read(given: Any, subject: str, gradient: Gradient) -> Named:
    """Anything as real numbers, not yet loaded. The axes of a bare array are dim_0, dim_1 and so on."""
    if isinstance(given, list | tuple) and given and all(map(is_tensor, given)):
        given = namespace(given[0]).stack(list(given))
    tensor = given if is_tensor(given) and gradient == "kept" else None
    if gradient == "refused":
        refuse_gradient(given, "This score has no gradient")
    array = as_array(given) if tensor is None else np.broadcast_to(as_array(given.new_zeros(())), given.shape)
    array = array if isinstance(array, xr.DataArray) else xr.DataArray(array).rename(None)
    if array.dtype.kind not in "fiub":
        raise FieldgenError(f"{subject} have type {array.dtype}. Pass an array of real numbers.")
    if not array.size:
        raise FieldgenError(f"{subject} are empty, with shape {array.shape}. Pass at least one.")
    made = [dim for dim in array.dims if isinstance(given, xr.Dataset) and dim not in given.dims]
    is_bare = array.ndim > 0 and array.dims == tuple(f"dim_{at}" for at in range(array.ndim))
    return Named(array, tensor, is_bare, *made)


def refuse_gradient(given: Any, reason: str) -> None:
    """Stop where a tensor would lose its gradient in silence."""
    if is_tensor(given) and given.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise FieldgenError(
            f"{reason}, and a tensor requires one. Pass tensor.detach(). As a loss, use melr, flux_error, "
            "sliced_w2, texture_error or crps, which have a gradient with respect to the generated fields."
        )


def on_one_device(sets: Sequence[Named]) -> list[Array]:
    """If any set is a tensor, all of them as tensors on its device, in double precision where that exists."""
    model = next((each.tensor for each in sets if each.tensor is not None), None)
    if model is None:
        return []
    model = model.new_zeros(()).float() if model.device.type == "mps" else model.new_zeros(()).double()
    return [
        like(each.array.values.astype(float), model) if each.tensor is None else each.tensor.to(model)
        for each in sets
    ]


def score_type(sets: Iterable[Named]) -> Any:
    """The type of a score of tensors: that of the first, or float32 if that is coarser."""
    tensor = next((each.tensor for each in sets if each.tensor is not None), None)
    if tensor is None:
        return None
    xp = namespace(tensor)
    return xp.float64 if tensor.dtype == xp.float64 else xp.float32


def stated_axes(axes: str | Sequence[str], shape: tuple[int, ...], subject: str) -> list[str]:
    """The names in `axes`, which must fit the shape."""
    names = [name.strip() for name in axes.split(",")] if isinstance(axes, str) else list(axes)
    if not len(names) == len(set(names)) == len(shape):
        raise FieldgenError(f"{subject} have shape {shape}, and axes is {axes!r}. Name each axis once.")
    return names


def role(array: xr.DataArray, dim: Hashable) -> str | None:
    """What an axis is, by its name or the coordinates along it."""
    return role_of(array, dim) or implied_role(array, dim)


def listed(names: Names) -> list[Hashable]:
    """The axes that a keyword names one by one."""
    if isinstance(names, str):
        return [] if names == "all" else [names]
    return [] if names is None else list(names)


def preserved(dims: Collection[Hashable], reduce_dims: Names, preserve_dims: Names) -> set[Hashable] | None:
    """Which of `dims` the user chose to keep, as in the `scores` package, or None if there was no choice."""
    if reduce_dims is not None and preserve_dims is not None:
        raise FieldgenError("Both reduce_dims and preserve_dims are given. Give one: it settles the other.")
    if (given := reduce_dims if preserve_dims is None else preserve_dims) is None:
        return None
    names = list(dims) if isinstance(given, str) and given == "all" else listed(given)
    for name in names:
        if name not in dims:
            raise unknown("axis", name, dict.fromkeys(dims))
    return {dim for dim in dims if (dim in names) == (preserve_dims is not None)}


def doubtful_axis(subject: str, dim: Hashable) -> FieldgenError:
    """The error for an axis that nothing explains."""
    return FieldgenError(
        f"{subject} have an axis {dim}, which could count samples, to be pooled, or be one of levels or lead "
        f"times, to be scored apart. Pass reduce_dims=[{dim!r}] or preserve_dims=[{dim!r}], or rename it."
    )
