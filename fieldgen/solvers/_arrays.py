"""Treat numpy arrays and torch tensors alike, and check what callers pass."""

import math
import sys
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from fieldgen.core.arrays import is_tensor
from fieldgen.core.errors import FieldgenError

# A numpy array or a torch tensor. torch is imported only when it is needed, as that takes seconds.
Fields = Any


def library_of(fields: Fields) -> Any:
    """torch for a tensor, and numpy for all else."""
    torch = sys.modules.get("torch")
    return torch if isinstance(fields, getattr(torch, "Tensor", ())) else np


def is_tracked(tensor: Fields) -> bool:
    """Whether it is a tensor that autograd follows, backwards or forwards."""
    if (torch := library_of(tensor)) is np:
        return False
    backwards = tensor.requires_grad and torch.is_grad_enabled()
    return backwards or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def tracking(fields: Fields, parameters: Iterable[Any]) -> Fields:
    """The fields, which become a tensor if autograd follows one of the parameters."""
    tracked = next(filter(is_tracked, parameters), None)
    if tracked is None or is_tensor(fields):
        return fields
    return library_of(tracked).as_tensor(fields.copy(), device=tracked.device)


def norm(fields: Fields) -> Fields:
    """The root of the sum of squares of each field."""
    return library_of(fields).einsum("...yx,...yx->...", fields, fields) ** 0.5


def as_fields(given: Fields, noun: str) -> Fields:
    """Finite real fields in float32 or float64. Errors call them `noun`."""
    library = library_of(given)
    if library is np:
        fields: Fields = np.asarray(np.ma.filled(given, np.nan) if np.ma.is_masked(given) else given)
        real, floating = fields.dtype.kind in "biuf", fields.dtype.kind == "f"
    else:
        fields, real, floating = given, not given.is_complex(), given.is_floating_point()
    if not real:
        raise FieldgenError(f"The {noun} has type {fields.dtype}. It must hold real numbers.")
    if fields.ndim < 2 or min(fields.shape[-2:]) < 4:
        raise FieldgenError(
            f"The {noun} has shape {tuple(fields.shape)}. It needs axes (..., y, x), at least 4×4."
        )
    if not library.isfinite(fields).all():
        raise FieldgenError(f"The {noun} holds NaN or infinity. Give finite values.")
    dtype = library.float32 if floating and fields.dtype.itemsize <= 4 else library.float64
    return fields.astype(dtype, copy=False) if library is np else fields.to(dtype)


def as_number(value: Any) -> Any:
    """The number in a tensor that has no axes. All else is left as it is."""
    return value.detach().item() if is_tensor(value) and value.ndim == 0 else value


def check_constant(**numbers: Any) -> None:
    """Refuse, by name, any that is a tensor."""
    for name, value in numbers.items():
        if any(map(is_tensor, value if isinstance(value, list | tuple) else [value])):
            raise FieldgenError(f"{name} is a tensor, but no gradient reaches it. Give a plain number.")


def check_finite(**numbers: Any) -> None:
    """Refuse, by name, any that is not a finite number."""
    _check(numbers, "", lambda value: True)


def check_positive(**numbers: Any) -> None:
    """Refuse, by name, any that is not a finite number above 0."""
    _check(numbers, " > 0", lambda value: value > 0)


def check_not_negative(**numbers: Any) -> None:
    """Refuse, by name, any that is not a finite number of at least 0."""
    _check(numbers, " ≥ 0", lambda value: value >= 0)


def _check(numbers: dict[str, Any], bound: str, holds: Any) -> None:
    for name, given in numbers.items():
        value = as_number(given)
        if not (isinstance(value, Real) and math.isfinite(value) and holds(value)):
            raise FieldgenError(f"{name} is {value!r}. It must be a finite number{bound}.")


def as_sides(length: Any) -> tuple[float, float]:
    """A domain's sides (y, x), from one or two."""
    check_constant(length=length)
    if np.shape(length) not in ((), (2,)):
        raise FieldgenError(f"length is {length}. Give one side, or two in the order (y, x).")
    sides = np.ravel(length).tolist()
    for side in sides:
        check_positive(length=side)
    return float(sides[0]), float(sides[-1])
