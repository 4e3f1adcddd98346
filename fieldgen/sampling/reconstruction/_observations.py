"""What every kind of observation becomes: for each case, y = A x + noise.

x is a field of the context's grid, flattened from (channel, y, x). A row of A is one observed value.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from fieldgen.sampling.reconstruction._linear import Linear
from fieldgen.sampling.reconstruction._target import Target


class Rows(NamedTuple):
    """The observations of one case."""

    operator: Any
    """A, as a sparse array whose rows each average some cells of one channel, or else a `Linear`."""
    values: np.ndarray
    errors: np.ndarray
    """The standard deviation of each row's noise."""
    groups: np.ndarray
    """A number for each row. Rows that share one are held back together, when there is no truth."""
    versions: np.ndarray | None = None
    """Where the `values` are only a best guess, what they may have been, as (version, row)."""

    def of_member(self, number: int) -> "Rows":
        """With one of the `versions` as its values, in turn."""
        if self.versions is None:
            return self
        return self._replace(values=self.versions[number % len(self.versions)], versions=None)

    @property
    def averages(self) -> bool:
        return sparse.issparse(self.operator)

    @property
    def cells(self) -> np.ndarray:
        """The first cell that each row averages."""
        return self.operator.indices[self.operator.indptr[:-1]]

    @property
    def single_cells(self) -> np.ndarray:
        """The cells that are observed one by one."""
        return self.cells[np.diff(self.operator.indptr) == 1] if self.averages else np.zeros(0, int)

    @property
    def fingerprint(self) -> tuple[np.ndarray, ...]:
        """Arrays that differ if the operator does."""
        if self.averages:
            return self.operator.indptr, self.operator.indices, self.operator.data
        return (self.operator @ np.random.default_rng(0).standard_normal((self.operator.shape[1], 1)),)

    def observe(self, fields: np.ndarray) -> np.ndarray:
        """A x for fields (field, ...), as (field, row). Masked cells add nothing."""
        return (self.operator @ np.nan_to_num(fields).reshape(len(fields), -1).T).T

    def on_grid(self) -> np.ndarray:
        """Each observed value in the cells that it averages, and elsewhere NaN."""
        if not self.averages:
            return np.full(self.operator.shape[1], np.nan)
        totals = self.operator.sum(0)
        return self.values @ self.operator / np.where(totals > 0, totals, np.nan)

    def select(self, kept: np.ndarray) -> "Rows":
        """The rows in which `kept` is true."""
        if kept.all():
            return self
        if self.averages:
            operator = self.operator[kept]
        else:
            operator = Linear.of(sparse.eye_array(len(kept), format="csr")[kept]).after(self.operator)
        versions = None if self.versions is None else self.versions[:, kept]
        return Rows(operator, self.values[kept], self.errors[kept], self.groups[kept], versions)

    def known(self) -> "Rows":
        """The rows that have a value."""
        return self.select(~np.isnan(self.values))


class Observations(ABC):
    """Any number of cases, of which only those asked for are read."""

    count: int
    kind: str
    """What was observed, in a few words."""
    labels: Mapping[Hashable, xr.Variable] = MappingProxyType({})
    """Coordinates along `case`. If `time` holds dates, each case gets its own season, hour and trend."""

    @staticmethod
    @abstractmethod
    def accepts(observed: Any) -> bool:
        """Whether what the user gave is of this kind."""

    @abstractmethod
    def __init__(self, observed: Any, target: Target, noise: Any = None) -> None:
        """Line the observations up with the context. `noise` is the user's, or None."""

    @abstractmethod
    def case(self, index: int) -> Rows:
        """Read the rows that one case has a value for, in the context's units."""
