"""Check observations against a fitted context."""

import os
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen import __version__
from fieldgen.core.errors import FieldgenError, check_seed, unknown
from fieldgen.core.progress import progress_bar
from fieldgen.fields import holds_dates
from fieldgen.fields.subsets import spread_in_time
from fieldgen.io.stations import Table, TableFormat, is_table, read_table
from fieldgen.sampling.context import check_memory
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.reconstruction._anomalies import Anomalies
from fieldgen.sampling.reconstruction._folds import Folds, left_out
from fieldgen.sampling.reconstruction._members import MOST_MEMBERS
from fieldgen.sampling.reconstruction._observations import Observations
from fieldgen.sampling.reconstruction._preconditioner import neighbours_for
from fieldgen.sampling.reconstruction._reconstruction import Reconstruction
from fieldgen.sampling.reconstruction._screening import screen
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds import Measurements, Projection, read_observations
from fieldgen.sampling.record.dates import Dates

_MOST_EXAMPLES = 512
"""Of the context's fields, so many stand for it in the bounds and the baselines."""
_METHODS = ("model", "kriging")
_BYTES_A_VALUE, _BYTES_A_NEIGHBOUR = 5800, 70
"""For the record of the network's operations and for the preconditioners."""


class Reconstructor:
    """A fitted context that serves any number of sets of observations."""

    def __init__(self, fit: FittedContext) -> None:
        fields, survey = fit.fields, fit.survey
        shape = (min(fit.most, _MOST_EXAMPLES), *survey.low.shape)
        check_memory((fit.most, *shape[1:]), _BYTES_A_VALUE + _BYTES_A_NEIGHBOUR * neighbours_for(shape[1]))
        values = fields.variable[spread_in_time(fields, shape[0])].values.astype(fit.cellwise.dtype)
        low, high = np.nanmin(survey.low, (1, 2)), np.nanmax(survey.high, (1, 2))
        if fields.name in (None, "fields"):
            fields = fields.rename(fit.run["family"]["variable"])
        self._fit = fit
        self._target = Target(fields, fit.description, values.reshape(shape), low, high, fit.device)
        self._anomalies = cache(
            lambda dated, fold: Anomalies(fit, self._target, dated, left_out(fold, len(fields)))
        )

    def given(
        self,
        observed: Any,
        n: int = 16,
        seed: int = 0,
        noise: Any = None,
        *,
        operator: Any = None,
        historical: Any = None,
        method: str = "model",
        calibrate: bool = True,
        table_format: TableFormat | None = None,
        progress: bool = False,
    ) -> Reconstruction:
        """Check some observations. The arguments are those of `Generator.reconstruct`."""
        if not isinstance(n, Integral) or not 1 <= n <= MOST_MEMBERS:
            raise FieldgenError(f"n is {n!r}. Ask for a whole number of members, from 1 to {MOST_MEMBERS:,}.")
        if method not in _METHODS:
            raise unknown("method", method, _METHODS)
        if operator is not None:
            observed = Measurements(observed, operator)
        elif isinstance(observed, pd.DataFrame):
            frame = observed.reset_index(drop=not any(observed.index.names))
            observed = Table.of(frame, table_format or TableFormat())
        elif isinstance(observed, str | os.PathLike) and is_table(observed):
            observed = read_table(observed, table_format or TableFormat())
        if historical is not None:
            if isinstance(observed, Table | Measurements):
                raise FieldgenError(
                    "A historical run corrects fields, and not stations or an operator's values."
                )
            observed = Projection(observed, historical)
        observations = read_observations(observed, self._target, noise)
        with progress_bar("Checking", observations.count, progress and observations.count > 100) as advance:
            screen(observations, self._target, advance)
        dates = self._dates(observations)
        anomalies = partial(self._anomalies, dates is not None)
        members = Folds(self._fit, self._target, anomalies, observations, dates, check_seed(seed), calibrate)
        how = "kriging" if method == "kriging" else f"model {self._fit.run['model']}"
        basis = f"{observations.kind} and {self._fit.most} examples"
        source = f"fieldgen {__version__}, {how}, from {basis}, seed {seed}"
        job = (self._fit.token, seed, calibrate, dates and vars(dates))
        return Reconstruction(
            self._target, observations, members, int(n), method == "kriging", source, job, progress
        )

    def _dates(self, observations: Observations) -> Dates | None:
        """Those of the cases, if both they and the context have them."""
        if "time" not in observations.labels or self._fit.cellwise.dates is None:
            return None
        times = xr.DataArray(observations.labels["time"].values, dims="sample")
        if not holds_dates(times) or times.isnull().any() or not observations.case(0).averages:
            return None
        return Dates.at(times)


def check_own_context(observed: Any, historical: Any = None, operator: Any = None) -> None:
    """Refuse observations of a kind that cannot do without a context."""
    is_path = isinstance(observed, str | os.PathLike)
    is_stations = isinstance(observed, pd.DataFrame) or (is_path and is_table(observed))
    if is_stations or historical is not None or operator is not None:
        raise FieldgenError(
            "Only fields with gaps can be their own context. For stations, an operator or a climate model, "
            "give example fields on the grid that you want as the --context (in Python, context=)."
        )
