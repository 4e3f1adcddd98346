"""The context, as what observations must be lined up with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xarray as xr
from scipy import sparse

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Channel, Description, Grid
from fieldgen.fields.units import convert
from fieldgen.io.era5_names import short_name


@dataclass(frozen=True, eq=False)
class Target:
    """Its cells are those of (channel, y, x), with y and x rising."""

    fields: xr.DataArray
    description: Description
    values: np.ndarray
    """Some of the fields, as (field, channel, y, x)."""
    low: np.ndarray
    high: np.ndarray
    """The least and the greatest value of each channel, in the whole record."""
    device: torch.device
    """The model's."""

    @property
    def grid(self) -> Grid:
        return self.description.grid

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.description.channels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @cached_property
    def names(self) -> list[str]:
        if "channel" in self.fields.dims:
            return [str(name) for name in self.fields["channel"].values]
        return [str(self.fields.name or "fields")]

    @cached_property
    def valid(self) -> np.ndarray:
        """(channel, y, x), false in masked cells."""
        return ~np.isnan(self.values[0])

    @cached_property
    def spread(self) -> np.ndarray:
        """For each channel, the root mean square departure of a field from the context's mean map."""
        mean = self.values.mean(0, dtype=float)
        variance = sum(np.square(field - mean) for field in self.values) / (len(self.values) - 1)
        return np.sqrt(np.nanmean(variance, (1, 2)))

    def channel_named(self, name: object) -> int | None:
        """Case does not matter, and ERA5's long names stand for its short ones."""
        known, key = [_key(one) for one in self.names], _key(name)
        return known.index(key) if key in known else None

    def converted(self, values: Any, channel: int, units: str, spread: bool = False) -> Any:
        """Values in a channel's own units. A `spread`, such as a standard deviation, takes no offset."""
        subject = f"The values given for {self.names[channel]}"
        return convert(values, units, self.channels[channel].units, subject, spread)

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


def _key(name: object) -> str:
    return short_name("_".join(str(name).split())).casefold()


def checked_noise(noise: Any) -> np.ndarray:
    try:
        errors = np.asarray(noise, float).ravel()
    except (TypeError, ValueError):
        errors = np.array([np.nan])
    if not (errors.size and np.isfinite(errors).all() and (errors >= 0).all()):
        raise FieldgenError(
            f"noise is {noise!r}. Give a standard deviation of 0 or more, in the observations' units."
        )
    return errors
