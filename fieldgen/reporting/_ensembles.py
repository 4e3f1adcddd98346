"""Judge ensembles that each have a truth, as reconstructions do."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.evaluation import compare_ensembles, rank_histogram
from fieldgen.reporting._judgement import Judgement

_RATIOS = ("spread_over_error", "coverage")


def judge_ensembles(
    ensembles: Mapping[str, xr.DataArray],
    truth: xr.DataArray,
    pictures: xr.Dataset,
    *,
    notes: Sequence[str] = (),
    outline: str = "",
) -> Judgement:
    """Check the first ensemble's CRPS against that of the others, which are baselines, and its spread.

    Each is (case, member, channel, y, x), and the `truth` is (case, channel, y, x), with NaN in what is not
    to be scored. `pictures` has the maps of a few cases, and the `units` of each channel.
    """
    scores = compare_ensembles(ensembles, truth)
    first, members = next(iter(ensembles.items()))
    ranks = xr.Dataset(
        {
            name: rank_histogram(one, truth)
            for name, one in ensembles.items()
            if name in (first, "kriging") and one.sizes["member"] == members.sizes["member"]
        }
    )
    coverage = ranks.isel(rank=slice(1, -1)).sum("rank").reset_coords(drop=True).to_dataframe().reset_index()
    table = pd.concat(
        [
            scores[scores["generator"] != "floor"],
            coverage.melt("channel", var_name="generator").assign(score="coverage"),
            _amounts(members, truth).assign(generator=first),
        ]
    )
    units = table["channel"].map(pictures["units"].to_series()).mask(table["score"].isin(_RATIOS))
    table = table.assign(scope="split", split="", task="", units=units).reset_index(drop=True)
    return Judgement(table, "Reconstructions", outline, notes, cases=pictures, ranks=ranks)


def _amounts(members: xr.DataArray, truth: xr.DataArray) -> pd.DataFrame:
    """The members' mean and spread, and the true mean, where there is a truth."""
    members, places = members.astype(float).where(truth.notnull()), ["case", "y", "x"]
    mean, variance = members.mean("member"), members.var("member", ddof=1, skipna=False)
    found = {
        "mean": mean.mean(places),
        "mean_true": truth.where(mean.notnull()).astype(float).mean(places),
        "spread": np.sqrt(variance.mean(places)),
    }
    rows = xr.Dataset(found).reset_coords(drop=True).to_dataframe().reset_index()
    return rows.melt("channel", var_name="score")
