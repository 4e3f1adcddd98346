"""Scores of ensembles that are each paired with a truth, as reconstructions and forecasts are.

With M members x, their mean x̄ and their unbiased variance s², a truth y, and ⟨ ⟩ a mean over all values:

    CRPS = ⟨ Σ_i |x_i − y| / M − Σ_ij |x_i − x_j| / (2 M (M − 1)) ⟩        the fair estimator (Ferro 2014)
    error of the mean = √⟨(x̄ − y)²⟩,    spread over error = √((1 + 1/M) ⟨s²⟩ / ⟨(x̄ − y)²⟩)
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.evaluation.comparison._bootstrap import check_resamples, half_width
from fieldgen.evaluation.inputs import Fields, Score, as_score
from fieldgen.evaluation.inputs._pairing import Paired, pair

# Each takes the sums of `_case_sums`. The second of a pair is what the ensemble would score were it reliable.
_Rule = Callable[[np.ndarray], np.ndarray]
_WEIGHT, _MISS, _GAP, _SQUARED_ERROR, _VARIANCE = range(5)
_SCORES: dict[str, tuple[_Rule, _Rule]] = {
    "crps": (lambda s: (s[_MISS] - s[_GAP]) / s[_WEIGHT], lambda s: s[_GAP] / s[_WEIGHT]),
    "ensemble_mean_error": (
        lambda s: np.sqrt(s[_SQUARED_ERROR] / s[_WEIGHT]),
        lambda s: np.sqrt(s[_VARIANCE] / s[_WEIGHT]),
    ),
    "spread_over_error": (
        lambda s: np.sqrt(s[_VARIANCE] / s[_SQUARED_ERROR]),
        lambda s: s[_WEIGHT] / s[_WEIGHT],
    ),
}


def crps(
    ensemble: Fields, truth: Fields, *, where: Fields | None = None, area_weighted: bool = False
) -> Score:
    """The fair continuous ranked probability score, in the fields' units. For one member, its absolute error.

    `ensemble` is (case, member, [channel,] y, x) and `truth` is (case, [channel,] y, x). Any other trailing
    axes do too. Only values `where` a mask is true are scored, such as those that were not observed, and
    only those at which the truth and every member are not NaN.
    """
    return _score("crps", pair(ensemble, truth, where, area_weighted))


def ensemble_mean_error(
    ensemble: Fields, truth: Fields, *, where: Fields | None = None, area_weighted: bool = False
) -> Score:
    """The root mean square error of the members' mean. The arguments are those of `crps`."""
    return _score("ensemble_mean_error", pair(ensemble, truth, where, area_weighted))


def spread_over_error(
    ensemble: Fields, truth: Fields, *, where: Fields | None = None, area_weighted: bool = False
) -> Score:
    """1 for a reliable ensemble of any size, and less for an overconfident one. Arguments as for `crps`."""
    paired = pair(ensemble, truth, where, area_weighted)
    if paired.members < 2:
        raise FieldgenError("A spread needs at least 2 members, and 1 was given.")
    return _score("spread_over_error", paired)


def rank_histogram(
    ensemble: Fields, truth: Fields, *, where: Fields | None = None, area_weighted: bool = False
) -> xr.DataArray:
    """How often the truth has each rank among the members, over ([channel,] rank), from 1 for the lowest.

    It is flat for a reliable ensemble. A truth that ties with members, as dry cells do, is shared evenly
    among the ranks that it could have. The arguments are those of `crps`.
    """
    paired = pair(ensemble, truth, where, area_weighted)
    counts = paired.by_case(_rank_counts).sum(axis=0)
    shares = paired.labelled(counts / counts.sum(axis=-1, keepdims=True), "rank")
    return shares.assign_coords(rank=np.arange(1, paired.members + 2)).rename("share")


def compare_ensembles(
    ensemble: Fields | Mapping[str, Fields],
    truth: Fields,
    context: Fields | None = None,
    *,
    where: Fields | None = None,
    area_weighted: bool = False,
    resamples: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """The three paired scores with 95% intervals over cases, as rows of generator, score, value, low, high.

    `ensemble` may be a dict of several, by name. Each after the first adds its paired difference from the
    first, as "B − A". `floor` is what the first would score if the truth were one more of its members.
    A `context` adds `climatology`: those fields as the ensemble of every case.
    """
    named = isinstance(ensemble, Mapping) and not isinstance(ensemble, xr.Dataset)
    given: dict[str, Any] = dict(ensemble) if named else {"generated": ensemble}  # type: ignore[arg-type]
    if not given or {"floor", "climatology"} & set(given):
        raise FieldgenError("Give at least one ensemble, and name none of them floor or climatology.")
    check_resamples(resamples)
    pairs = {name: pair(each, truth, where, area_weighted) for name, each in given.items()}
    first, *others = pairs
    if context is not None:
        pairs["climatology"] = pair(context, truth, where, area_weighted, every_case=True)
    sums = {name: each.by_case(_case_sums) for name, each in pairs.items()}
    cases = len(sums[first])
    draws = np.random.default_rng(check_seed(seed)).multinomial(cases, np.ones(cases) / cases, resamples)
    totals = {name: np.tensordot(np.vstack([np.ones(cases), draws]), s, 1).T for name, s in sums.items()}
    tables = {}
    for score, (rule, if_reliable) in _SCORES.items():
        with np.errstate(invalid="ignore", divide="ignore"):
            found = {name: rule(each) for name, each in totals.items()} | {
                "floor": if_reliable(totals[first])
            }
            found |= {f"{name} − {first}": found[name] - found[first] for name in others}
        for name, values in found.items():
            value, width = values[:, 0], np.array([half_width(each[1:], cases) for each in values])
            low = np.maximum(value - width, 0 if name in (*totals, "floor") else -np.inf)
            bounds = pairs[first].labelled(np.stack([value, low, value + width], axis=-1), "bound")
            tables[name, score] = (
                bounds.assign_coords(bound=["value", "low", "high"]).expand_dims(_=1).to_series()
            )
    table = pd.concat(tables, names=["generator", "score"]).unstack("bound", sort=False).droplevel("_")
    table = table.rename_axis(columns=None).reset_index()
    return table[[*pairs[first].channels.dims, "generator", "score", "value", "low", "high"]]


@np.errstate(invalid="ignore", divide="ignore")
def _score(name: str, paired: Paired) -> Score:
    return as_score(paired.labelled(_SCORES[name][0](paired.by_case(_case_sums).sum(axis=0).T)))


def _case_sums(members: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sums of one case. Sorted, the gaps between all pairs of members take one pass."""
    count = len(members)
    errors = np.sort(members - truth, axis=0)
    gap = (2 * np.arange(count) - count + 1) @ errors / max(count * (count - 1), 1)
    variance = errors.var(axis=0) * ((count + 1) / (count - 1) if count > 1 else np.nan)
    return (
        np.array([np.ones_like(truth), np.abs(errors).mean(axis=0), gap, errors.mean(axis=0) ** 2, variance])
        @ weights
    )


def _rank_counts(members: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    below, ties, size = (members < truth).sum(axis=0), (members == truth).sum(axis=0), len(members) + 2
    shares = weights / (ties + 1)
    steps = np.bincount(below, shares, size) - np.bincount(below + ties + 1, shares, size)
    return np.maximum(steps.cumsum()[:-1], 0)
