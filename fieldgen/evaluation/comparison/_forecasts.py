"""The paired scores of forecasts by lead time, beside baselines that go on from the same fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.baselines import LinearInverseModel
from fieldgen.evaluation.comparison._ensembles import compare_ensembles
from fieldgen.fields import as_fields
from fieldgen.fields.subsets import spread_in_time

Forecasts = xr.DataArray | Sequence[xr.DataArray]

_MOST_CLIMATOLOGY = 64


def compare_forecasts(
    forecasts: Forecasts | Mapping[str, Forecasts],
    truths: Forecasts,
    context: xr.DataArray | None = None,
    *,
    periodic: bool | None = None,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """The table of `compare_ensembles`, with the CRPS and the other paired scores at each `lead_time`.

    Parameters
    ----------
    forecasts
        An ensemble (sample, time, [channel,] y, x), a list with one for each case, or a dict of several
        generators' by name. The lead time counts steps from 1.
    truths
        One trajectory (time, [channel,] y, x) that holds the forecasts' times, or a list with one for each
        case. Its fields before a forecast give the baseline `persistence`, which repeats the last of them.
    context
        Consecutive fields that lie apart from the truth. They add `climatology`, and `lim`: a
        `LinearInverseModel` that goes on from the same fields.
    periodic, seed, options
        For that model, and for `compare_ensembles`.
    """
    named = forecasts if isinstance(forecasts, Mapping) else {"generated": forecasts}
    cases = {name: [_by_lead(each) for each in _listed(given)] for name, given in named.items()}
    first, records = next(iter(cases.values())), [as_fields(each) for each in _listed(truths)]
    records = records * len(first) if len(records) == 1 else records
    if len(records) != len(first):
        raise FieldgenError(f"There are {len(first)} forecasts and {len(records)} truths. Give one each.")
    places = [_places(forecast, record) for forecast, record in zip(first, records, strict=True)]
    true = [_leads(record[at], "sample") for record, at in zip(records, places, strict=True)]
    if all(at[0] for at in places):
        pasts = [record[: at[0]] for record, at in zip(records, places, strict=True)]
        like, count = true[0], first[0].sizes["member"]

        def labelled(values: np.ndarray) -> xr.DataArray:
            return like.expand_dims(member=len(values)).copy(data=values)

        cases["persistence"] = [labelled(np.broadcast_to(past[-1], (1, *like.shape))) for past in pasts]
        if context is not None:
            model = LinearInverseModel(context, periodic)
            drawn = (model.sample(count, len(like), seed + at, start=past) for at, past in enumerate(pasts))
            cases["lim"] = list(map(labelled, drawn))
    if context is not None:
        context = (fields := as_fields(context))[spread_in_time(fields, _MOST_CLIMATOLOGY)]
    ensembles = {name: _joined(each) for name, each in cases.items()}
    return compare_ensembles(ensembles, _joined(true), context, seed=seed, **options)


def _listed(given: Forecasts) -> list[xr.DataArray]:
    return [given] if isinstance(given, xr.DataArray | xr.Dataset) else list(given)


def _by_lead(forecast: xr.DataArray) -> xr.DataArray:
    """As (member, lead_time, [channel,] y, x), with the `time` of each lead."""
    fields = as_fields(forecast)
    times = fields["time"].values if "time" in fields.coords else np.zeros(0)
    if (
        not (leads := len(np.unique(times)))
        or len(times) % leads
        or (times.reshape(-1, leads) != times[:leads]).any()
    ):
        raise FieldgenError("A forecast's members must share their times. Give axes (sample, time, y, x).")
    grid = _leads(fields[:leads], "sample").expand_dims(member=len(times) // leads)
    return grid.copy(data=fields.values.reshape(grid.shape)).assign_coords(time=("lead_time", times[:leads]))


def _leads(fields: xr.DataArray, dim: str) -> xr.DataArray:
    unlabelled = fields.drop_vars([name for name, each in fields.coords.items() if dim in each.dims])
    return unlabelled.rename({dim: "lead_time"}).assign_coords(lead_time=1 + np.arange(len(fields)))


def _places(forecast: xr.DataArray, record: xr.DataArray) -> np.ndarray:
    wanted, times = (
        forecast["time"].values,
        pd.Index(record["time"].values if "time" in record.coords else []),
    )
    if not times.is_unique:
        raise FieldgenError("The truth has some times twice. Give one trajectory for each forecast.")
    near = {"method": "nearest", "tolerance": 1e-5 * abs(wanted).max()} if wanted.dtype.kind == "f" else {}
    if not len(times) or (places := times.get_indexer(wanted, **near)).min() < 0:
        raise FieldgenError(f"The truth lacks some of a forecast's times, {wanted[0]} to {wanted[-1]}.")
    return places


def _joined(cases: Sequence[xr.DataArray]) -> xr.DataArray:
    return xr.concat([each.drop_vars("time", errors="ignore") for each in cases], "case")
