"""Score one channel: the generator, the floor and the baselines, each with its interval."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._bootstrap import fewest_groups, half_width, replicates
from fieldgen.evaluation._copies import share_copied
from fieldgen.evaluation._densities import density_curves, divergence
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._flux import flux_curve, relative_flux_error
from fieldgen.evaluation._increments import (
    flatness_curve,
    flatness_log_ratio,
    structure_curve,
    structure_log_ratio,
)
from fieldgen.evaluation._masks import fill_mask, is_upside_down, remove_mean_map, share_mask
from fieldgen.evaluation._quantiles import marginal_distance, relative_tail_error
from fieldgen.evaluation._spectra import spectral_log_ratio, spectrum_curve
from fieldgen.evaluation._transport import sliced_distance, transport_distance
from fieldgen.evaluation._variety import blend_ratio, neighbour_ratio
from fieldgen.evaluation.baselines import copies, gaussian

SCORES: dict[str, Callable[..., float]] = {
    "melr_weighted": partial(spectral_log_ratio, weighted=True),
    "melr": partial(spectral_log_ratio, weighted=False),
    "jsd": divergence,
    "w2": transport_distance,
    "sliced_w2": sliced_distance,
    "marginal_w2": marginal_distance,
    "tail_error": relative_tail_error,
    "structure_error": structure_log_ratio,
    "flatness_error": flatness_log_ratio,
    "flux_error": relative_flux_error,
    "energy_flux_error": partial(relative_flux_error, of="energy"),
    "diversity": neighbour_ratio,
    "novelty": blend_ratio,
    "copy_rate": lambda generated, _, context: share_copied(generated, context),
}
NEED_VORTICITY = ("flux_error", "energy_flux_error")
NEED_CONTEXT = ("novelty", "copy_rate")

_SPECTRAL = ("melr_weighted", "melr")
_CEILINGS = {"jsd": np.log(2), "copy_rate": 1.0}
_CURVES: dict[str, tuple[Callable[[FieldSet], xr.DataArray], tuple[str, ...]]] = {
    "spectrum": (spectrum_curve, _SPECTRAL),
    "structure_function": (structure_curve, ("structure_error",)),
    "flatness": (flatness_curve, ("flatness_error",)),
    "flux": (flux_curve, ("flux_error",)),
    "energy_flux": (partial(flux_curve, of="energy"), ("energy_flux_error",)),
}
_BASELINE_FIELDS = (16, 1024)
_MOST_HELD_VALUES = 2**26
_MOST_RESAMPLED_PAIRS = 10**7
_FEWEST_TRANSPORT_RESAMPLES = 10
_ENOUGH_BLOCKS = 8
_OVERLAP = 0.5

Pair = tuple[FieldSet, FieldSet]


@dataclass
class Scorer:
    """Scores one channel at a time, and gathers the notes."""

    names: list[str]
    shells: tuple[int, int] | None
    anomalies: bool
    resamples: int
    seed: int
    notes: list[str] = field(default_factory=list)

    def __call__(self, *given: FieldSet) -> xr.Dataset:
        sets = self._prepare(given)
        context, reference = sets.pop("context", None), sets["reference"]
        if self.resamples and (blocks := reference.blocks.max() + 1) < _ENOUGH_BLOCKS:
            self.notes.append(f"The reference has few independent blocks ({blocks}), so intervals are rough.")
        pairs = self._pairs(sets, context)
        every = list({fields: None for pair in pairs.values() for fields in pair} | {reference: None})
        filled = dict(zip(every, fill_mask(*every), strict=True))
        if filled[reference] is not reference:
            self.notes.append(
                "Masked pixels take their nearest valid value in spectra, and count nowhere else."
            )

        def estimate(name: str, generator: str) -> tuple[float, float, float]:
            pair = pairs[generator]
            if name in _SPECTRAL:
                return self._estimate(name, (filled[pair[0]], filled[pair[1]]), shells=self.shells)
            if name not in NEED_CONTEXT:
                return self._estimate(name, pair)
            if generator == "floor":  # a given floor may hold the context, which the reference never does
                pair = (name == "novelty" and _halves(reference, len(reference))) or (reference, reference)
            return self._estimate(name, pair, context=context)

        found = {(name, each): estimate(name, each) for name in self.names for each in pairs}
        if found.get(("copy_rate", "floor"), [0])[0] > _OVERLAP:
            self.notes.append(
                "Most reference fields are in the context, or close to one that is. So the floor's copy rate "
                "is no control, and the other scores favour copies."
            )
        scores = {name: (("scored", "bound"), [found[name, each] for each in pairs]) for name in self.names}
        shown = {generator: pair[0] for generator, pair in pairs.items()} | {"reference": reference}
        coords = {"scored": list(pairs), "bound": ["value", "low", "high"]}
        return xr.Dataset(scores, coords).merge(self._curves(shown, filled))

    def _prepare(self, given: tuple[FieldSet, ...]) -> dict[str, FieldSet]:
        """The sets by role, under one mask. Those that fit are read once, since each score makes a pass."""
        held = [replace(s, data=s.data.compute()) if s.data.size <= _MOST_HELD_VALUES else s for s in given]
        reference = next(fields for fields in held if fields.role == "reference")
        self.notes += [
            f"The {fields.role} fields seem to be upside down: their mean map fits the reference's only with "
            "y reversed. Flip them, or give them coordinates."
            for fields in held
            if not fields.grid.periodic and is_upside_down(fields, reference)
        ]
        sets = share_mask(*held)
        if self.anomalies:
            sets = remove_mean_map(next(s for s in sets if s.role == "reference"), *sets)
        return {fields.role: fields for fields in sets}

    def _pairs(self, sets: dict[str, FieldSet], context: FieldSet | None) -> dict[str, Pair]:
        """Each generator's fields, and the true fields that they are scored against."""
        generated, reference = sets["generated"], sets["reference"]
        pairs = {"generated": (generated, reference)}
        if "floor" in sets:
            pairs["floor"] = sets["floor"], reference
        elif halves := _halves(reference, len(generated)):
            pairs["floor"] = halves
            self.notes.append(
                f"The floor is {len(halves[0])} reference fields against the other {len(halves[1])}, and "
                "smaller sets differ more. For a fair one, give as `floor` as many true fields as were "
                "generated."
            )
        else:
            self.notes.append("There is no floor, because the reference is a single field or block.")
        if context is not None:
            most = np.clip(_MOST_HELD_VALUES // np.prod(context.grid.shape), *_BASELINE_FIELDS)
            count = min(len(generated), int(most))
            if count < len(generated):
                self.notes.append(f"The copy and Gaussian baselines have {count} fields each.")
            pairs["copy"] = copies(context, count), reference
            pairs["gaussian"] = gaussian(context, count, self.seed), reference
        return pairs

    def _estimate(self, name: str, pair: Pair, **options: object) -> tuple[float, float, float]:
        """A score and its interval, or NaN and a note: one that cannot be had does not cost the others."""
        score, value, width = partial(SCORES[name], **options), np.nan, np.nan
        resamples = self.resamples
        if name == "w2":
            affordable = _MOST_RESAMPLED_PAIRS // (len(pair[0]) * len(pair[1]))
            resamples = min(resamples, max(affordable, _FEWEST_TRANSPORT_RESAMPLES))
        try:
            value = score(*pair)
            if resamples and np.isfinite(value):
                width = half_width(replicates(score, pair, resamples, self.seed), fewest_groups(*pair))
        except FieldgenError as error:
            self.notes.append(
                f"{name} is missing. {error}" if np.isnan(value) else f"An interval is missing. {error}"
            )
        low, high = np.clip([value - width, value + width], 0, _CEILINGS.get(name, np.inf))
        return value, low, high

    def _curves(self, sets: dict[str, FieldSet], filled: dict[FieldSet, FieldSet]) -> xr.Dataset:
        curves = density_curves(sets) if "jsd" in self.names else xr.Dataset(coords={"generator": list(sets)})
        for name, (curve, scores) in _CURVES.items():
            if set(scores).isdisjoint(self.names):
                continue
            try:
                parts = [curve(filled[s] if name == "spectrum" else s) for s in sets.values()]
            except FieldgenError:
                continue  # the score that rests on this curve has left a note
            curves[name] = xr.concat(parts, "generator", coords="minimal", compat="override")
        return curves


def _halves(reference: FieldSet, most: int) -> Pair | None:
    """Up to half of the fields, and those in other blocks. Blocks alternate, to share any trend."""
    blocks = reference.blocks
    first = blocks < len(blocks) // 2 if reference.labels is None else blocks % 2 == 1
    chosen = np.flatnonzero(first)[:most]
    others = np.flatnonzero(~np.isin(blocks, blocks[chosen]))
    return (reference[chosen], reference[others]) if len(chosen) else None
