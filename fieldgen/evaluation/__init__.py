"""Scores that compare two sets of fields. They need no model, and load neither torch nor matplotlib.

Fields are NumPy arrays, dask arrays or tensors with axes (sample, [channel,] y, x), or DataArrays or Datasets
with their dimensions in any order. Every score takes the keywords of `Dims`. It is a float, or a DataArray
over the axes that are kept. Of tensors, a score that has a gradient is a tensor on their device.
"""

from fieldgen.evaluation.comparison import (
    Accumulator,
    Comparison,
    compare,
    compare_ensembles,
    compare_forecasts,
)
from fieldgen.evaluation.inputs import Dims, area_weights
from fieldgen.evaluation.scores.copies import copy_rate
from fieldgen.evaluation.scores.correlations import correlation_error, cross_correlation_error
from fieldgen.evaluation.scores.densities import jsd
from fieldgen.evaluation.scores.ensembles import (
    crps,
    ensemble_mean_error,
    rank_histogram,
    spread_over_error,
)
from fieldgen.evaluation.scores.flux import energy_flux, enstrophy_flux, flux_error
from fieldgen.evaluation.scores.frechet import frechet_distance
from fieldgen.evaluation.scores.increments import (
    flatness,
    flatness_error,
    structure_error,
    structure_function,
)
from fieldgen.evaluation.scores.maps import mean_map_error, spread_map_error
from fieldgen.evaluation.scores.memory import autocorrelation, autocorrelation_error
from fieldgen.evaluation.scores.patches import patch_copy_rate
from fieldgen.evaluation.scores.quantiles import marginal_w2, tail_error, tail_quantiles
from fieldgen.evaluation.scores.rain import dry_fraction_error, heavy_rain_error, wet_area_error
from fieldgen.evaluation.scores.seasons import (
    block_maximum,
    block_maximum_error,
    longest_spells,
    spell_error,
    total_spread,
    total_spread_error,
)
from fieldgen.evaluation.scores.spectra import energy_spectrum, melr
from fieldgen.evaluation.scores.texture import texture_error
from fieldgen.evaluation.scores.transport import sliced_w2, w2
from fieldgen.evaluation.scores.variety import diversity, novelty
from fieldgen.evaluation.scores.velocity import divergence_error

__all__ = [
    "Accumulator",
    "Comparison",
    "Dims",
    "area_weights",
    "autocorrelation",
    "autocorrelation_error",
    "block_maximum",
    "block_maximum_error",
    "compare",
    "compare_ensembles",
    "compare_forecasts",
    "copy_rate",
    "correlation_error",
    "cross_correlation_error",
    "crps",
    "divergence_error",
    "diversity",
    "dry_fraction_error",
    "energy_flux",
    "energy_spectrum",
    "ensemble_mean_error",
    "enstrophy_flux",
    "flatness",
    "flatness_error",
    "flux_error",
    "frechet_distance",
    "heavy_rain_error",
    "jsd",
    "longest_spells",
    "marginal_w2",
    "mean_map_error",
    "melr",
    "novelty",
    "patch_copy_rate",
    "rank_histogram",
    "sliced_w2",
    "spell_error",
    "spread_map_error",
    "spread_over_error",
    "structure_error",
    "structure_function",
    "tail_error",
    "tail_quantiles",
    "texture_error",
    "total_spread",
    "total_spread_error",
    "w2",
    "wet_area_error",
]
