"""Scores that compare two sets of fields. They need no model, and load neither torch nor matplotlib.

Fields are NumPy or dask arrays with axes (sample, [channel,] y, x), or DataArrays with their
dimensions in any order. A score is a float for one channel, and a DataArray over several.
"""

from fieldgen.evaluation._comparison import compare
from fieldgen.evaluation._copies import copy_rate
from fieldgen.evaluation._densities import jsd
from fieldgen.evaluation._flux import energy_flux, enstrophy_flux, flux_error
from fieldgen.evaluation._frechet import frechet_distance
from fieldgen.evaluation._increments import flatness, flatness_error, structure_error, structure_function
from fieldgen.evaluation._quantiles import marginal_w2, tail_error, tail_quantiles
from fieldgen.evaluation._spectra import energy_spectrum, melr
from fieldgen.evaluation._texture import texture_error
from fieldgen.evaluation._transport import sliced_w2, w2
from fieldgen.evaluation._variety import diversity, novelty
from fieldgen.evaluation.inputs import area_weights
from fieldgen.evaluation.result import Comparison

__all__ = [
    "Comparison",
    "area_weights",
    "compare",
    "copy_rate",
    "diversity",
    "energy_flux",
    "energy_spectrum",
    "enstrophy_flux",
    "flatness",
    "flatness_error",
    "flux_error",
    "frechet_distance",
    "jsd",
    "marginal_w2",
    "melr",
    "novelty",
    "sliced_w2",
    "structure_error",
    "structure_function",
    "tail_error",
    "tail_quantiles",
    "texture_error",
    "w2",
]
