"""The paired scores of several ensembles at once, with intervals over cases."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.evaluation.comparison._bootstrap import check_resamples, half_width
from fieldgen.evaluation.inputs import Dims, Fields
from fieldgen.evaluation.inputs.pairing import Paired, pair
from fieldgen.evaluation.labels import MINUS
from fieldgen.evaluation.scores.ensembles import crps_terms, spread_terms


def compare_ensembles(
    ensemble: Fields | Mapping[str, Fields],
    truth: Fields,
    context: Fields | None = None,
    *,
    where: Fields | None = None,
    area_weighted: bool | None = None,
    resamples: int = 1000,
    seed: int = 0,
    **dims: Unpack[Dims],
) -> pd.DataFrame:
    """The three paired scores with 95% intervals over cases, as rows of generator, score, value, low, high.

    `ensemble` may be a dict of several, by name. Each after the first adds its paired difference from the
    first, as "B − A". `floor` is what the first would score if the truth were one more of its members.
    A `context` adds `climatology`: those fields as the ensemble of every case. Each kept axis is a column.
    """
    named = isinstance(ensemble, Mapping) and not isinstance(ensemble, xr.Dataset)
    given: dict[str, Any] = dict(ensemble) if named else {"generated": ensemble}  # type: ignore[arg-type]
    if not given or {"floor", "climatology"} & set(given):
        raise FieldgenError("Give at least one ensemble, and name none of them floor or climatology.")
    check_resamples(resamples)
    check_seed(seed)
    first, *others = given
    pairs = {
        name: pair(each, truth, where, area_weighted, gradient="dropped", dims=dims)
        for name, each in given.items()
    }
    if context is not None:
        pairs["climatology"] = pair(
            context, truth, where, area_weighted, gradient="dropped", every_case=True, dims=dims
        )
    totals = {name: _resampled_sums(each, resamples, seed) for name, each in pairs.items()}
    found = {name: _scores(*each) for name, each in totals.items()}
    weight, _, gap, _, variance = totals[first]
    found["floor"] = _scores(weight, 2 * gap, gap, variance, variance)
    found |= {f"{name}{MINUS}{first}": found[name] - found[first] for name in others}

    scores = xr.concat(
        xr.broadcast(*found.values()),
        pd.Index(list(found), name="generator"),
        coords="minimal",
        compat="override",
    )
    value = scores.isel(replicate=0)
    cases = int(np.prod([pairs[first].labels.sizes[dim] for dim in pairs[first].cases]))
    width = scores.reduce(
        lambda each, axis: np.apply_along_axis(lambda row: half_width(row[1:], cases), axis, each),
        "replicate",
    )
    low = (value - width).where(value["generator"].str.contains(MINUS), (value - width).clip(0))
    table = xr.Dataset({"value": value, "low": low, "high": value + width}).reset_coords(drop=True)
    kept = [dim for dim in value.dims if dim not in ("generator", "score")]
    table = table.to_dataframe(["score", "generator", *kept]).reset_index()
    return table[[*kept, "generator", "score", "value", "low", "high"]]


def _resampled_sums(paired: Paired, resamples: int, seed: int) -> xr.DataArray:
    """The sums over all cases, and then over each `replicate`. One seed draws alike for every ensemble."""
    dims = [dim for dim in paired.labels.dims if dim in (*paired.kept, *paired.cases)]
    sums = np.asarray(paired.sums(lambda errors: crps_terms(errors) + spread_terms(errors), by_case=True))
    sums = xr.Variable(("sum", *dims), sums).transpose(*paired.cases, "sum", *paired.kept).values
    sums = sums.reshape(-1, *sums.shape[len(paired.cases) :])
    draws = np.random.default_rng(seed).multinomial(len(sums), np.ones(len(sums)) / len(sums), resamples)
    totals = np.tensordot(np.vstack([np.ones(len(sums)), draws]), sums, 1)
    return paired.labelled(totals, "replicate", "sum").transpose("sum", ...)


def _scores(weight: Any, miss: Any, gap: Any, squared_error: Any, variance: Any) -> xr.DataArray:
    scores = {
        "crps": (miss - gap) / weight,
        "ensemble_mean_error": (squared_error / weight) ** 0.5,
        "spread_over_error": (variance / squared_error) ** 0.5,
    }
    return xr.Dataset(scores).to_dataarray("score")
