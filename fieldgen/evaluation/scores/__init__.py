"""The scores, a family to a file, and the registry of those that `compare` computes."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.scores.copies import share_copied
from fieldgen.evaluation.scores.correlations import correlation_curve, correlation_distance, link_distance
from fieldgen.evaluation.scores.densities import divergence
from fieldgen.evaluation.scores.flux import flux_curve, relative_flux_error
from fieldgen.evaluation.scores.increments import (
    flatness_curve,
    flatness_log_ratio,
    structure_curve,
    structure_log_ratio,
)
from fieldgen.evaluation.scores.maps import mean_map_distance, spread_map_distance
from fieldgen.evaluation.scores.memory import autocorrelation_curve, memory_distance
from fieldgen.evaluation.scores.patches import share_pasted
from fieldgen.evaluation.scores.quantiles import marginal_distance, quantile_curve, relative_tail_error
from fieldgen.evaluation.scores.rain import dry_distance, heavy_rain_distance, wet_area_distance
from fieldgen.evaluation.scores.seasons import maximum_distance, spell_distance, total_spread_distance
from fieldgen.evaluation.scores.spectra import spectral_log_ratio, spectrum_curve
from fieldgen.evaluation.scores.texture import texture_distance
from fieldgen.evaluation.scores.transport import sliced_distance, transport_distance
from fieldgen.evaluation.scores.variety import blend_ratio, neighbour_ratio
from fieldgen.evaluation.scores.velocity import divergence_distance
from fieldgen.evaluation.sets.fields import FieldSet

Needs = Literal[
    "fields", "no gaps", "context", "rain", "channels", "velocity", "vorticity", "steps", "sequences"
]


class Metric(NamedTuple):
    """A score's name in tables, its `function(generated, reference)`, and what it `needs` of those sets.

    It lies between 0 and `ceiling`, and is `best` for a perfect generator and endless fields.
    """

    title: str
    function: Callable[..., float]
    needs: Needs = "fields"
    ceiling: float = np.inf
    best: float = 0


SCORES = {
    "melr_weighted": Metric("Weighted MELR", partial(spectral_log_ratio, weighted=True), "no gaps"),
    "melr": Metric("Unweighted MELR", partial(spectral_log_ratio, weighted=False), "no gaps"),
    "jsd": Metric("JSD", divergence, ceiling=np.log(2)),
    "w2": Metric("W2", transport_distance),
    "sliced_w2": Metric("Sliced W2", sliced_distance),
    "marginal_w2": Metric("Marginal W2", marginal_distance),
    "tail_error": Metric("Tail error", relative_tail_error),
    "mean_map_error": Metric("Mean map error", mean_map_distance),
    "spread_map_error": Metric("Spread map error", spread_map_distance),
    "dry_fraction_error": Metric("Dry fraction error", dry_distance, "rain", 1),
    "wet_area_error": Metric("Wet area error", wet_area_distance, "rain", 1),
    "heavy_rain_error": Metric("Heavy rain error", heavy_rain_distance, "rain"),
    "correlation_error": Metric("Correlation error", correlation_distance),
    "structure_error": Metric("Structure error", structure_log_ratio),
    "flatness_error": Metric("Flatness error", flatness_log_ratio),
    "texture_error": Metric("Texture error", texture_distance),
    "flux_error": Metric("Flux error", relative_flux_error, "vorticity"),
    "energy_flux_error": Metric("Energy flux error", partial(relative_flux_error, of="energy"), "vorticity"),
    "cross_correlation_error": Metric("Cross-correlation error", link_distance, "channels"),
    "divergence_error": Metric("Divergence error", divergence_distance, "velocity", 1),
    "autocorrelation_error": Metric("Autocorrelation error", memory_distance, "steps"),
    "area_autocorrelation_error": Metric(
        "Area autocorrelation error", partial(memory_distance, of="area mean"), "steps"
    ),
    "spell_error": Metric("Spell error", spell_distance, "sequences"),
    "total_spread_error": Metric("Total spread error", total_spread_distance, "sequences"),
    "block_maximum_error": Metric("Block maximum error", maximum_distance, "sequences"),
    "diversity": Metric("Diversity", neighbour_ratio, best=1),
    "novelty": Metric("Novelty", blend_ratio, "context", best=1),
    "copy_rate": Metric(
        "Copy rate", lambda generated, _, context: share_copied(generated, context), "context", 1
    ),
    "patch_copy_rate": Metric(
        "Patch copy rate", lambda generated, _, context: share_pasted(generated, context), "context", 1
    ),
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
    "autocorrelation": (autocorrelation_curve, ("autocorrelation_error",)),
    "area_autocorrelation": (partial(autocorrelation_curve, of="area mean"), ("area_autocorrelation_error",)),
}
FOR_SOME_CHANNELS = [
    name for name, metric in SCORES.items() if metric.needs in ("rain", "velocity", "vorticity")
]

_REMEDIES = {
    "context": "a context",
    "rain": "whole fields of rain, without anomalies=True or rain=False",
    "channels": "2 channels or more",
    "velocity": "channels named as u and v are, or velocity=True",
    "vorticity": "vorticity=True, or a velocity on a periodic grid",
    **dict.fromkeys(("steps", "sequences"), "sequences of 6 times or more in both sets, with one even step"),
}


def choose_scores(wanted: Sequence[str] | None, lacking: Collection[str]) -> list[str]:
    """The scores that were asked for, or all whose needs are met."""
    if wanted is None:
        return [name for name, metric in SCORES.items() if metric.needs not in lacking]
    names = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    for name in names or [""]:
        if name not in SCORES:
            raise unknown("score", name, SCORES)
        if (needs := SCORES[name].needs) in lacking:
            raise FieldgenError(f"{name} needs {_REMEDIES[needs]}. Give that, or leave the score out.")
    return names
