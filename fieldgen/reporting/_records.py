"""Say how often and how far some fields break the records of others."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from fieldgen.sampling.record.survey import Survey, batches


def broken_records(record: xr.DataArray, called: str, sets: dict[str, xr.DataArray]) -> Iterator[str]:
    """For each channel and side, a sentence on how often and how far each named set goes beyond a record."""
    survey = Survey(record)
    names = record["channel"].values if "channel" in record.dims else [str(record.name or "the field")]
    units = record["units"].values if "units" in record.coords else record.attrs.get("units", "")
    for side, sign, ends in (("greatest", 1, survey.high), ("least", -1, survey.low)):
        found = {name: _Beyond.measure(fields, sign, ends) for name, fields in sets.items()}
        for channel, (name, unit, _) in enumerate(np.broadcast(names, units, range(len(ends)))):
            end, unit = sign * np.nanmax(sign * ends[channel]), f" {unit}".rstrip()
            parts = [f"Of {name}, {each.describe(channel, unit)}." for name, each in found.items()]
            yield " ".join([f"The {side} value of {name} in {called} is {end:.6g}{unit}.", *parts])


class _Beyond(NamedTuple):
    """For each channel: the share of fields that pass the record, the most by which one does, and the share
    of values that pass the record of their own cell."""

    fields: np.ndarray
    excess: np.ndarray
    values: np.ndarray

    @classmethod
    def measure(cls, fields: xr.DataArray, sign: int, ends: np.ndarray) -> Self:
        peaks, local = [], np.zeros(len(ends))
        for _, values in batches(fields, "", progress=False):
            peaks.append(np.nanmax(sign * values, (2, 3)))
            local += (sign * values > sign * ends).sum((0, 2, 3))
        excess = np.concatenate(peaks) - np.nanmax(sign * ends, (1, 2))
        return cls((excess > 0).mean(0), excess.max(0), local / len(fields) / np.isfinite(ends).sum((1, 2)))

    def describe(self, channel: int, unit: str) -> str:
        share, excess, local = (part[channel] for part in self)
        most = float(f"{excess:.3g}")
        whole = f"{100 * share:.3g}% pass it, by at most {most:g}{unit}" if share else "none passes it"
        return f"{whole}, and {100 * local:.2g}% of the values pass their own cell's record"
