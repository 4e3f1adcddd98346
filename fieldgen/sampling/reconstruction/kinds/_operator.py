"""Observations through a linear operator of the user's own."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.sampling.reconstruction._linear import Linear
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._target import Target, checked_noise

_HOST = torch.device("cpu")


class Measurements(NamedTuple):
    values: Any
    operator: Any
    """A matrix or a LinearOperator of flattened fields, or a torch function of fields."""


class Measured(Observations):
    """The operator sees fields with their rows and columns in the order of the user's context."""

    kind = "an operator's values"

    @staticmethod
    def accepts(observed: Any) -> bool:
        return isinstance(observed, Measurements)

    def __init__(self, observed: Measurements, target: Target, noise: Any = None) -> None:
        axes, cells = target.description.axes, np.arange(target.valid.size).reshape(target.fields.shape[1:])
        cells = cells[..., axes.order["y"], :][..., axes.order["x"]]
        cells = cells.swapaxes(-1, -2) if axes.is_transposed else cells
        operator = _as_operator(observed.operator, cells.shape, target.device)
        _check_linear(operator)
        self._operator = operator.after(sparse.eye_array(cells.size, format="csr")[cells.ravel()])
        rows = self._operator.shape[0]
        values: np.ndarray = np.ma.filled(np.ma.asarray(observed.values, float), np.nan)
        if not values.size or rows not in (values.size, math.prod(values.shape[1:])):
            raise FieldgenError(
                f"The observed values have shape {values.shape}, and the operator gives {rows} a field. "
                "Give them as (case, value)."
            )
        if np.isinf(values).any():
            raise FieldgenError("Some observed values are infinite. Set them to NaN, for unknown.")
        self._values = values.reshape(-1, rows)
        self.count = len(self._values)
        errors = checked_noise(0 if noise is None else noise)
        if errors.size not in (1, rows):
            raise FieldgenError(
                f"noise has {errors.size} values. Give one, or one for each of the {rows} rows."
            )
        self._errors = np.broadcast_to(errors, rows)

    def case(self, index: int) -> Rows:
        return Rows(self._operator, self._values[index], self._errors, np.arange(len(self._errors))).known()


def _as_operator(operator: Any, shape: tuple[int, ...], device: torch.device) -> Linear:
    if callable(operator) and not isinstance(operator, LinearOperator):
        return _from_function(operator, shape, device)
    if not (sparse.issparse(operator) or isinstance(operator, LinearOperator)):
        operator = np.atleast_1d(np.asarray(operator, float))
        operator = operator.reshape(len(operator), -1)
    if operator.shape[1] != math.prod(shape):
        raise FieldgenError(
            f"The operator has shape {operator.shape}, and a field of shape {shape} has {math.prod(shape)} "
            "values. Give a matrix with one column for each."
        )
    return Linear.of(operator)


def _from_function(
    function: Callable[[Tensor], Tensor], shape: tuple[int, ...], device: torch.device
) -> Linear:
    """Its adjoint is its gradient. It runs on the model's device, unless it holds tensors of the host."""

    def flat(fields: Tensor) -> Tensor:
        return function(fields).reshape(len(fields), -1)

    def there(fields: Tensor) -> Tensor:
        return flat(fields.to(device, torch.float32).reshape(-1, *shape)).detach().to(fields)

    @torch.enable_grad()
    def back(weights: Tensor) -> Tensor:
        fields = torch.zeros(len(weights), *shape, device=device, requires_grad=True)
        values = flat(fields)
        return torch.autograd.grad(values, fields, weights.to(values))[0].flatten(1).to(weights)

    try:
        values = there(torch.zeros(2, math.prod(shape)))
        back(values)
    except (TypeError, RuntimeError, AttributeError, IndexError, ValueError) as error:
        if device != _HOST:
            return _from_function(function, shape, _HOST)
        raise FieldgenError(
            f"The operator failed on a tensor of shape {(2, *shape)}: {error}. Write it with torch "
            "operations, for a batch of fields, or give a matrix."
        ) from error
    return Linear((values.shape[1], math.prod(shape)), there, back)


def _check_linear(operator: LinearOperator) -> None:
    """⟨w, A x⟩ = ⟨Aᵀ w, x⟩ holds only if A is linear and the adjoint is its own."""
    random = np.random.default_rng(0)
    fields = random.standard_normal((operator.shape[1], 2))
    values = operator @ fields
    try:
        there, back = (values * values).sum(0), (operator.H @ values * fields).sum(0)
    except (TypeError, NotImplementedError):
        raise FieldgenError("The operator has no adjoint. Give the LinearOperator an rmatvec.") from None
    if not np.allclose(there, back, rtol=1e-3, atol=0):
        raise FieldgenError(
            "The operator is not linear, or its adjoint is not its own, or it gives NaN. Give one for which "
            "A(a x + b z) = a A(x) + b A(z), and take any constant from the observed values."
        )
