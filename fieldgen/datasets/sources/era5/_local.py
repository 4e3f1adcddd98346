"""ERA5 files that the user already holds."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.sources.era5._source import Source
from fieldgen.datasets.sources.era5._specification import Era5Specification
from fieldgen.fields import has_dates
from fieldgen.fields.orientation import take
from fieldgen.io.opening import open_fields
from fieldgen.io.paths import fingerprints


def local_source(files: Sequence[Path], specification: Era5Specification) -> Source:
    """The fields of some files, within the period if there is one."""
    fields = open_fields(files, specification.variable, specification.level, specification.area)
    if specification.start or specification.end or specification.step_hours:
        fields = _within_period(fields, specification)
    facts = {"files": str(len(files)), "download": "nothing"}
    return Source(fields, lambda: fields, lambda _: facts, fingerprints(files))


def _within_period(fields: xr.DataArray, specification: Era5Specification) -> xr.DataArray:
    if not has_dates(fields):
        raise FieldgenError("The files have no dates. Leave out --start, --end and --step-hours.")
    days = np.sort(fields["time"].dt.strftime("%Y-%m-%d").values)
    span = f"The files run from {days[0]} to {days[-1]}"
    samples = np.flatnonzero(specification.includes(fields["time"]))
    if not len(samples):
        raise FieldgenError(f"{span}, and have no field in the period. Change --start and --end.")
    if (
        str(specification.start or days[0])[:7] < days[0][:7]
        or str(specification.end or days[-1])[:7] > days[-1][:7]
    ):
        warnings.warn(f"{span}, which is only part of the period.", stacklevel=4)
    return take(fields, "sample", samples)
