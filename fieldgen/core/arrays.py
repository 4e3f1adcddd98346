"""What one piece of code needs to serve both NumPy arrays and torch tensors. It never imports torch."""

from typing import Any

import numpy as np
import scipy.fft
from array_api_compat import array_namespace, is_torch_array

Array = Any
"""A NumPy array, or a tensor on any device."""


def is_tensor(values: object) -> bool:
    """Whether values are a torch tensor."""
    return bool(is_torch_array(values))


def namespace(values: Array) -> Any:
    """The functions of the array API for these values."""
    return array_namespace(values) if is_tensor(values) else np


def fft_for(values: Array) -> Any:
    """Fourier transforms for these values. SciPy's are faster than NumPy's."""
    return namespace(values).fft if is_tensor(values) else scipy.fft


def like(constant: Array, values: Array) -> Array:
    """A constant, on the device of `values` and in their precision."""
    if not is_tensor(values):
        return constant
    tensor = constant if is_tensor(constant) else namespace(values).asarray(np.array(constant, order="C"))
    if tensor.is_complex():
        return tensor.to(values.device, values.dtype.to_complex())
    return tensor.to(values.device, values.dtype.to_real() if tensor.is_floating_point() else None)


def on_host(values: Array) -> np.ndarray:
    """Values as a NumPy array, for a decision through which no gradient flows."""
    return values.numpy(force=True) if is_tensor(values) else values


def root(squares: Array) -> Array:
    """The square root. At 0 its gradient is 0 and not infinite, so that a perfect match can be trained on."""
    if not is_tensor(squares):
        return np.sqrt(squares)
    zero = squares == 0
    return (squares + zero).sqrt() * ~zero


def cosine_transform(fields: Array) -> Array:
    """The orthonormal DCT-II along every axis but the first. torch has none, so it multiplies matrices."""
    axes = range(1, fields.ndim)
    if not is_tensor(fields):
        return scipy.fft.dctn(fields, axes=axes, norm="ortho")
    for axis in axes:
        basis = like(scipy.fft.dct(np.eye(fields.shape[axis]), norm="ortho"), fields)
        fields = (fields.swapaxes(axis, -1) @ basis).swapaxes(axis, -1)
    return fields


def sum_by_bin(values: Array, bins: np.ndarray) -> Array:
    """Sum (sample, ...) values over the places that share a bin, into (sample, bin)."""
    count, rows = int(bins.max()) + 1, values.reshape(len(values), -1)
    if is_tensor(values):
        return rows.new_zeros(len(rows), count).index_add(1, like(bins.ravel(), values), rows)
    labels = bins.ravel() + count * np.arange(len(rows))[:, None]
    return np.bincount(labels.ravel(), rows.ravel(), count * len(rows)).reshape(-1, count)
