"""Scores that compare two sets of fields. They need no model, and load neither torch nor matplotlib.

Fields are NumPy or dask arrays with axes (sample, [channel,] y, x), or DataArrays with their
dimensions in any order. A score is a float for one channel, and a DataArray over several.
"""

from fieldgen.evaluation._comparison import Comparison, compare
from fieldgen.evaluation._copies import copy_rate
from fieldgen.evaluation._densities import jsd
from fieldgen.evaluation._flux import enstrophy_flux, flux_error
from fieldgen.evaluation._frechet import frechet_distance
from fieldgen.evaluation._increments import flatness
from fieldgen.evaluation._spectra import energy_spectrum, melr
from fieldgen.evaluation._transport import w2

__all__ = [
    "Comparison",
    "compare",
    "copy_rate",
    "energy_spectrum",
    "enstrophy_flux",
    "flatness",
    "flux_error",
    "frechet_distance",
    "jsd",
    "melr",
    "w2",
]
