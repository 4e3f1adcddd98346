"""Every score and curve of `compare`, and what each needs."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation._copies import share_copied
from fieldgen.evaluation._correlations import correlation_curve, correlation_distance, link_distance
from fieldgen.evaluation._densities import divergence
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._flux import flux_curve, relative_flux_error
from fieldgen.evaluation._increments import (
    flatness_curve,
    flatness_log_ratio,
    structure_curve,
    structure_log_ratio,
)
from fieldgen.evaluation._maps import mean_map_distance, spread_map_distance
from fieldgen.evaluation._patches import share_pasted
from fieldgen.evaluation._quantiles import marginal_distance, quantile_curve, relative_tail_error
from fieldgen.evaluation._rain import dry_distance, heavy_rain_distance, wet_area_distance
from fieldgen.evaluation._spectra import spectral_log_ratio, spectrum_curve
from fieldgen.evaluation._texture import texture_distance
from fieldgen.evaluation._transport import sliced_distance, transport_distance
from fieldgen.evaluation._variety import blend_ratio, neighbour_ratio
from fieldgen.evaluation._velocity import divergence_distance

Needs = Literal["fields", "no gaps", "context", "rain", "channels", "velocity", "vorticity"]


class Entry(NamedTuple):
    """A score of two sets, the form in which it needs them, and the most that it can be."""

    function: Callable[..., float]
    needs: Needs = "fields"
    ceiling: float = np.inf


SCORES = {
    "melr_weighted": Entry(partial(spectral_log_ratio, weighted=True), "no gaps"),
    "melr": Entry(partial(spectral_log_ratio, weighted=False), "no gaps"),
    "jsd": Entry(divergence, ceiling=np.log(2)),
    "w2": Entry(transport_distance),
    "sliced_w2": Entry(sliced_distance),
    "marginal_w2": Entry(marginal_distance),
    "tail_error": Entry(relative_tail_error),
    "mean_map_error": Entry(mean_map_distance),
    "spread_map_error": Entry(spread_map_distance),
    "dry_fraction_error": Entry(dry_distance, "rain", 1),
    "wet_area_error": Entry(wet_area_distance, "rain", 1),
    "heavy_rain_error": Entry(heavy_rain_distance, "rain"),
    "correlation_error": Entry(correlation_distance),
    "structure_error": Entry(structure_log_ratio),
    "flatness_error": Entry(flatness_log_ratio),
    "texture_error": Entry(texture_distance),
    "flux_error": Entry(relative_flux_error, "vorticity"),
    "energy_flux_error": Entry(partial(relative_flux_error, of="energy"), "vorticity"),
    "cross_correlation_error": Entry(link_distance, "channels"),
    "divergence_error": Entry(divergence_distance, "velocity", 1),
    "diversity": Entry(neighbour_ratio),
    "novelty": Entry(blend_ratio, "context"),
    "copy_rate": Entry(lambda generated, _, context: share_copied(generated, context), "context", 1),
    "patch_copy_rate": Entry(lambda generated, _, context: share_pasted(generated, context), "context", 1),
}
# Each curve, and the scores that bring it along.
CURVES: dict[str, tuple[Callable[[FieldSet], xr.DataArray], tuple[str, ...]]] = {
    "spectrum": (spectrum_curve, ("melr_weighted", "melr")),
    "quantiles": (quantile_curve, ("tail_error", "marginal_w2", "jsd")),
    "correlation": (correlation_curve, ("correlation_error",)),
    "structure_function": (structure_curve, ("structure_error",)),
    "flatness": (flatness_curve, ("flatness_error",)),
    "flux": (flux_curve, ("flux_error",)),
    "energy_flux": (partial(flux_curve, of="energy"), ("energy_flux_error",)),
}
FOR_SOME_CHANNELS = [
    name for name, entry in SCORES.items() if entry.needs in ("rain", "velocity", "vorticity")
]

_REMEDIES = {
    "context": "a context",
    "rain": "whole fields of rain, without anomalies=True or rain=False",
    "channels": "2 channels or more",
    "velocity": "channels named as u and v are, or velocity=True",
    "vorticity": "vorticity=True, or a velocity on a periodic grid",
}


def choose_scores(wanted: Sequence[str] | None, lacking: Collection[str]) -> list[str]:
    """The scores that were asked for, or all whose needs are met."""
    if wanted is None:
        return [name for name, entry in SCORES.items() if entry.needs not in lacking]
    names = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    for name in names or [""]:
        if name not in SCORES:
            raise unknown("score", name, SCORES)
        if (needs := SCORES[name].needs) in lacking:
            raise FieldgenError(f"{name} needs {_REMEDIES[needs]}. Give that, or leave the score out.")
    return names
