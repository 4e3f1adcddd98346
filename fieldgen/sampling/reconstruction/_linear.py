"""Linear maps that serve both NumPy, for the checks, and tensors on any device, for the iterations."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from torch import Tensor

Map = Callable[[Tensor], Tensor]
"""From (vector, value) to (vector, value), in float64, on the device that the vectors came from."""


class Linear(LinearOperator):
    def __init__(self, shape: tuple[int, int], there: Map, back: Map) -> None:
        super().__init__(np.float64, shape)
        self.there, self.back = there, back

    @classmethod
    def of(cls, operator: Any) -> "Linear":
        """From a sparse or dense matrix. Any other LinearOperator is NumPy's, and so runs on the host."""
        if isinstance(operator, Linear):
            return operator
        if isinstance(operator, LinearOperator):
            return cls(operator.shape, _OnHost(operator), _OnHost(operator.H))
        return cls(operator.shape, _Matrix(operator), _Matrix(operator.T))

    def after(self, operator: Any) -> "Linear":
        """The product of this and another, which acts first."""
        first = Linear.of(operator)
        return Linear(
            (self.shape[0], first.shape[1]),
            lambda vectors: self.there(first.there(vectors)),
            lambda vectors: first.back(self.back(vectors)),
        )

    def _matmat(self, columns: np.ndarray) -> np.ndarray:
        return self.there(torch.tensor(columns.T, dtype=torch.float64)).numpy().T

    def _adjoint(self) -> "Linear":
        return Linear(self.shape[::-1], self.back, self.there)


class _OnHost:
    def __init__(self, operator: LinearOperator) -> None:
        self._operator = operator

    def __call__(self, vectors: Tensor) -> Tensor:
        return vectors.new_tensor((self._operator @ vectors.cpu().numpy().T).T)


class _Matrix:
    """It is copied to a device when that first needs it."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._copies = matrix, dict[torch.device, Tensor]()

    def __call__(self, vectors: Tensor) -> Tensor:
        if vectors.device not in self._copies:
            self._copies[vectors.device] = self._as_tensor().to(vectors.device)
        return (self._copies[vectors.device] @ vectors.T.contiguous()).T

    def _as_tensor(self) -> Tensor:
        if not sparse.issparse(self._matrix):
            return torch.tensor(self._matrix, dtype=torch.float64)
        rows = sparse.csr_array(self._matrix, dtype=float, copy=True)
        rows.sum_duplicates()
        starts, columns, values = map(torch.from_numpy, (rows.indptr, rows.indices, rows.data))
        with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors a beta.
            return torch.sparse_csr_tensor(starts, columns, values, rows.shape, check_invariants=False)
