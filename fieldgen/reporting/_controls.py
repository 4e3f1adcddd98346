"""Whether a generator takes more than the spectrum from its context: give it a surrogate, and compare."""

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines import iaaft
from fieldgen.evaluation.inputs import Fields
from fieldgen.reporting._table import control_name, rows_of


def surrogate_of(context: Fields, periodic: bool, seed: int) -> np.ndarray | xr.DataArray:
    """A context (sample, [channel,] y, x) with the same spectrum, much the same values, and new phases."""
    given: np.ma.MaskedArray = np.ma.asarray(context)
    values = np.where(given.mask, np.nan, given.data)
    fields = iaaft(values, len(values), seed, periodic=periodic, exact="spectrum")
    fields = fields.astype(np.result_type(values, np.float32))
    return context.copy(data=fields) if isinstance(context, xr.DataArray) else fields


def texture_change(
    from_surrogate: Fields, samples: Fields, generator: str, periodic: bool, resamples: int, seed: int
) -> pd.DataFrame:
    """Rows for the texture error between a generator's samples from the two contexts, and for its floor."""
    options = {"periodic": periodic, "resamples": resamples, "seed": seed}
    rows = rows_of(compare(from_surrogate, samples, scores=["texture_error"], **options))  # type: ignore[arg-type]
    scores = rows["generator"].map({"generated": "texture_change", "floor": "texture_change_floor"})
    return rows.assign(score=scores, generator=control_name("surrogate_context", generator))
