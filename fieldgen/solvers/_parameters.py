"""Let an equation's parameters be tensors, although its functions are written for numpy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldgen.core.arrays import Array, is_tensor

USE_TORCH = "Where a parameter is a tensor, apply torch's functions to it, and not numpy's."


class Operand(np.ndarray):
    """Wavenumbers or coordinates, which become a tensor when they meet one, and so keep its gradient."""

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        return result.view(Operand) if isinstance(result, np.ndarray) else result

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        device = next((each.device for each in args if is_tensor(each)), None)

        def convert(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(convert, value))
            is_array = isinstance(value, np.ndarray)
            return sys.modules["torch"].as_tensor(np.array(value), device=device) if is_array else value

        return function(*convert(args), **{name: convert(value) for name, value in (kwargs or {}).items()})


def stacked(entries: Sequence[Any], shape: tuple[int, ...], dtype: type) -> Array:
    """The entries, each broadcast to `shape`, as floats or complex numbers. One tensor makes all a tensor."""
    if not (tensors := list(filter(is_tensor, entries))):
        values: np.ndarray = np.empty((len(entries), *shape), dtype)
        for index, entry in enumerate(entries):
            values[index] = entry
        return values
    torch = sys.modules["torch"]
    options = {"dtype": torch.complex128 if dtype is complex else torch.float64, "device": tensors[0].device}
    converted = (torch.as_tensor(each if is_tensor(each) else np.array(each), **options) for each in entries)
    return torch.stack([each.expand(shape) for each in converted])
