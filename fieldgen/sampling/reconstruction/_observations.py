"""What every kind of observation becomes: for each case, y = A x + noise.

x is a field of the context's grid, flattened from (channel, y, x). A row of A is one observed value.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from fieldgen.core.errors import FieldgenError
from fieldgen.fields.units import same_units


class Rows(NamedTuple):
    """The observations of one case."""

    operator: Any
    """A, as a sparse array whose rows each average some cells of one channel, or else a LinearOperator."""
    values: np.ndarray
    errors: np.ndarray
    """The standard deviation of each row's noise."""
    groups: np.ndarray
    """A number for each row. Rows that share one are held back together, when there is no truth."""

    @property
    def averages(self) -> bool:
        return sparse.issparse(self.operator)

    @property
    def cells(self) -> np.ndarray:
        """The first cell that each row averages."""
        return self.operator.indices[self.operator.indptr[:-1]]

    @property
    def fingerprint(self) -> tuple[np.ndarray, ...]:
        """Arrays that differ if the operator does."""
        if self.averages:
            return self.operator.indptr, self.operator.indices, self.operator.data
        return (self.operator @ np.random.default_rng(0).standard_normal((self.operator.shape[1], 1)),)

    def observe(self, fields: np.ndarray) -> np.ndarray:
        """A x for fields (field, ...), as (field, row). Masked cells add nothing."""
        return (self.operator @ np.nan_to_num(fields).reshape(len(fields), -1).T).T

    def select(self, kept: np.ndarray) -> "Rows":
        """The rows in which `kept` is true."""
        if kept.all():
            return self
        if self.averages:
            operator = self.operator[kept]
        else:
            operator = aslinearoperator(sparse.eye_array(len(kept), format="csr")[kept]) @ self.operator
        return Rows(operator, self.values[kept], self.errors[kept], self.groups[kept])

    def known(self) -> "Rows":
        """The rows that have a value."""
        return self.select(~np.isnan(self.values))


class Observations(ABC):
    """Any number of cases, of which only those asked for are read."""

    count: int
    labels: Mapping[Hashable, xr.Variable]
    """Coordinates along `case`, such as its time."""
    kind: str
    """What was observed, in a few words."""

    @abstractmethod
    def case(self, index: int) -> Rows:
        """Read the rows that one case has a value for."""


@dataclass(frozen=True)
class Target:
    """The context, as what the observations must be lined up with."""

    fields: xr.DataArray
    values: np.ndarray
    """(field, channel, y, x)"""
    wraps: tuple[bool, bool]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @cached_property
    def names(self) -> list[str]:
        if "channel" in self.fields.dims:
            return [str(name) for name in self.fields["channel"].values]
        return [str(self.fields.name or "fields")]

    @cached_property
    def units(self) -> list[str]:
        return units_of(self.fields)

    @cached_property
    def valid(self) -> np.ndarray:
        """(channel, y, x), false in masked cells."""
        return ~np.isnan(self.values[0])

    @cached_property
    def spread(self) -> np.ndarray:
        """For each channel, the root mean square departure of a field from the context's mean map."""
        variance = sum(np.square(field - self._mean_map) for field in self.values) / (len(self.values) - 1)
        return np.sqrt(np.nanmean(variance, (1, 2)))

    @cached_property
    def _mean_map(self) -> np.ndarray:
        return self.values.mean(0, dtype=float)

    def check_units(self, channel: int, units: str, role: str = "observed") -> None:
        if units and self.units[channel] and not same_units(units, self.units[channel]):
            raise FieldgenError(
                f"The {role} {self.names[channel]} is in {units}, and the context's is in "
                f"{self.units[channel]}. Convert one of them."
            )

    def errors(self, noise: Any) -> np.ndarray:
        """`noise` as a standard deviation for each channel."""
        errors = checked_noise(noise)
        if errors.size not in (1, self.shape[0]):
            raise FieldgenError(
                f"noise has {errors.size} values, and the context has {self.shape[0]} channel(s): "
                f"{', '.join(self.names)}. Give one value, or one for each."
            )
        return np.broadcast_to(errors, self.shape[0])

    def averaging(self, weights: Any) -> tuple[sparse.csr_array, np.ndarray]:
        """Rows of weights made to sum to 1 over the cells that are not masked, and which rows have any."""
        weights = sparse.csr_array(weights @ sparse.diags_array(self.valid.ravel().astype(float)))
        weights.eliminate_zeros()
        totals = weights.sum(1)
        return sparse.csr_array(sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ weights), totals > 0


def units_of(fields: xr.DataArray) -> list[str]:
    """Each channel's units, which are empty if unknown."""
    if "units" in fields.coords:
        return [str(units) for units in np.atleast_1d(fields["units"].values)]
    return [str(fields.attrs.get("units", ""))] * fields.sizes.get("channel", 1)


def checked_noise(noise: Any) -> np.ndarray:
    try:
        errors = np.asarray(noise, float).ravel()
    except (TypeError, ValueError):
        errors = np.array([np.nan])
    if not (errors.size and np.isfinite(errors).all() and (errors >= 0).all()):
        raise FieldgenError(
            f"noise is {noise!r}. Give a standard deviation of 0 or more, in the fields' units."
        )
    return errors
