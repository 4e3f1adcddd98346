"""How long sequences remember their past: the autocorrelation of cells and of the area mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Unpack

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.inputs import Dims, Fields, Score
from fieldgen.evaluation.inputs.sequences import score_sequences
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.sequences import area_mean, holds_rain, mean_map, present_and_total

Of = Literal["cells", "area mean"]

_SCORED_LAGS, _MOST_LAG = (1, 5), 10
_CONSERVED = 1e-8  # of a cell's variance: an area mean that varies less is round-off, as that of vorticity


def autocorrelation(
    fields: Fields,
    *,
    lags: Sequence[int] | None = None,
    of: Of = "cells",
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """The correlation in time at each `lag`, by default from 1 to 10 steps. No pair spans a break.

        ρ(k) = 1 − ⟨(a(t + k) − a(t))²⟩ / 2⟨a²⟩

    a is each cell's departure from its own mean over its standard deviation, or `of` the area mean. Cycles
    are not removed, so take one season at a time.

    Examples
    --------
    >>> fields = np.cos(np.arange(24) * np.pi / 2)[:, None, None] * np.ones((4, 6))  # a period of 4 steps
    >>> autocorrelation(fields, lags=[2, 4], axes="time,y,x").values.round(3)
    array([-1.,  1.])
    """
    curve = partial(autocorrelation_curve, lags=lags, of=of)
    return score_sequences(curve, {"given": fields}, None, area_weighted, dims)


def autocorrelation_error(
    generated: Fields,
    reference: Fields,
    *,
    lags: Sequence[int] | None = None,
    of: Of = "cells",
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The relative error of the mean square change over `lags`, by default 1 and 5, where it is greatest.

        max_k |ρ_generated(k) − ρ_reference(k)| / (1 − ρ_reference(k)),   for the `autocorrelation` ρ

    For rain, ρ is that of the cube root, since a few storms would otherwise decide it.

    Examples
    --------
    >>> slow, fast = (np.cos(np.arange(2400) * np.pi / n)[:, None, None] * np.ones((4, 6)) for n in (3, 2))
    >>> round(autocorrelation_error(fast, slow, lags=[1], axes="time,y,x"), 1)  # 0.5 / 0.5
    1.0
    """
    sets = {"generated": generated, "reference": reference}
    return score_sequences(partial(memory_distance, lags=lags, of=of), sets, None, area_weighted, dims)


def memory_distance(
    generated: FieldSet, reference: FieldSet, lags: Sequence[int] | None = None, of: Of = "cells"
) -> float:
    """The autocorrelation error of two sets of sequences."""
    lags = lags or [lag for lag in _SCORED_LAGS if lag < reference.data.shape[1]]
    if holds_rain(reference):
        generated, reference = map(_cube_root, (generated, reference))
    own, truth = (_correlations(each, tuple(lags), of) for each in (generated, reference))
    scale = 1 - _correlations(reference.whole, tuple(lags), of)
    if not (scale > 0).all():
        raise FieldgenError(f"In the true sequences, nothing in the {of} changes with time.")
    return float(np.max(abs(np.nan_to_num(own, nan=1) - truth) / scale))


def autocorrelation_curve(
    sequences: FieldSet, lags: Sequence[int] | None = None, of: Of = "cells"
) -> xr.DataArray:
    """ρ over `lag`. It is NaN if nothing varies."""
    lags = list(lags or range(1, min(_MOST_LAG + 1, sequences.data.shape[1])))
    return xr.DataArray(_correlations(sequences, tuple(lags), of), {"lag": lags}, name="autocorrelation")


def _cube_root(sequences: FieldSet) -> FieldSet:
    """The replicates of a set share one root of it, and so its sums."""
    root = sequences.keep("cube root", lambda: sequences.whole.then(np.cbrt))
    return root if sequences.draw is None else replace(root, origin=root, draw=sequences.draw)


@np.errstate(invalid="ignore", divide="ignore")
def _correlations(sequences: FieldSet, lags: tuple[int, ...], of: Of) -> np.ndarray:
    if of not in ("cells", "area mean"):
        raise unknown("`of`", of, ("cells", "area mean"))
    if not 0 < min(lags) <= max(lags) < (length := sequences.data.shape[1]):
        raise FieldgenError(f"The lags are {list(lags)}. Give lags from 1 to {length - 1} steps.")
    grid, centre = sequences.grid, mean_map(sequences)
    variance = np.divide(
        *sequences.whole.total("variance", lambda batch: present_and_total((batch - centre) ** 2, (0, 1)))[
            ::-1
        ]
    )
    typical = area_mean(variance, grid)
    spread = np.sqrt(np.where(variance > _CONSERVED * typical, variance, np.nan))

    def sums(batch: np.ndarray) -> np.ndarray:
        if of == "cells":
            anomalies = (batch - centre) / spread
        else:
            anomalies = area_mean(batch - centre, grid)[..., None, None] / np.sqrt(typical)
        changes = [anomalies, *(anomalies[:, lag:] - anomalies[:, :-lag] for lag in lags)]
        means = (area_mean(each**2, grid) if of == "cells" else each**2 for each in changes)
        return np.stack([present_and_total(each.ravel(), 0) for each in means], 1)

    count, total = sequences.total(("changes", lags, of), sums)
    square, *changes = total / count
    return 1 - np.array(changes) / (2 * square if square > _CONSERVED else np.nan)
