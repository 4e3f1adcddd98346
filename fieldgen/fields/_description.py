"""The one description of fields, made where they enter and carried through all later work."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.fields._channels import Channel, describe_channels, find_copies, find_orderings, varying
from fieldgen.fields._grid import Grid, describe_grid
from fieldgen.fields._inspection import refuse_outliers, some_fields
from fieldgen.fields._winds import warn_of_winds
from fieldgen.fields.canonical import as_fields, as_labelled, has_dates
from fieldgen.fields.own_axes import OwnAxes, file_axes, numbered, unnumbered

_MOST_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Description:
    """What fields are. It holds none of their values, so it is cheap to send to another process."""

    grid: Grid
    times: xr.DataArray | None
    """The date of each field, in any calendar."""
    channels: tuple[Channel, ...]
    orderings: tuple[tuple[int, int], ...]
    """Pairs (lower, upper) of channels of which the first never exceeds the second."""
    copies: tuple[tuple[int, int], ...]
    """Pairs (copy, original) of channels that are equal everywhere."""
    axes: OwnAxes
    """Those of the array that was given. Results in memory go back on them."""
    file_axes: OwnAxes
    """Those of the file that `open_fields` read it from, or else the same. Results on disk go on them."""

    def relate(self, values: np.ndarray, seen: np.ndarray) -> None:
        """Keep the orderings and the copies in `values` (channel, ...). What was `seen` gives way last."""
        for lower, upper in self.orderings:
            values[upper] = np.where(seen[lower] & ~seen[upper], values[[lower, upper]].max(0), values[upper])
            values[lower] = np.minimum(values[lower], values[upper])
        for copy, original in self.copies:
            values[original] = np.where(seen[copy] & ~seen[original], values[copy], values[original])
            values[copy] = values[original]


def describe(given: Any, periodic: bool | None = None) -> tuple[xr.DataArray, Description]:
    """Fields as (sample, [channel,] y, x), with y and x rising, and their description.

    `given` is an array, a masked array, a tensor, a DataArray or a Dataset. Lazy fields stay lazy, and a
    long record is judged by some four million values from all along it. An outlier among them is refused.
    """
    given = as_labelled(given)
    fields = as_fields(numbered(given))
    axes, fields = OwnAxes.between(given, fields), unnumbered(fields)
    values = some_fields(fields.variable, _MOST_VALUES)
    values = values.reshape(len(values), -1, *fields.shape[-2:])
    channels = describe_channels(fields, values)
    for channel, own in zip(channels, values.swapaxes(0, 1), strict=True):
        refuse_outliers(varying(own), "the fields" if channel.name in ("", "fields") else channel.name)
    warn_of_winds(fields)
    return fields, Description(
        grid=describe_grid(fields, periodic),
        times=xr.DataArray(fields["time"].variable, name="time") if has_dates(fields) else None,
        channels=channels,
        orderings=find_orderings(values, channels),
        copies=find_copies(values),
        axes=axes,
        file_axes=file_axes(given) or axes,
    )
