"""Every score of a generator, beside what true fields, copies and Gaussian noise would score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._baselines import copies, gaussian
from fieldgen.evaluation._copies import share_copied
from fieldgen.evaluation._densities import density_curves, divergence
from fieldgen.evaluation._fields import FieldSet, fill_mask, share_mask
from fieldgen.evaluation._flux import flux_curve, relative_flux_error
from fieldgen.evaluation._increments import flatness_curve, flatness_error
from fieldgen.evaluation._inputs import Fields, read_inputs
from fieldgen.evaluation._spectra import log_ratio, spectrum_curve
from fieldgen.evaluation._transport import transport_distance

_MOST_BASELINE_FIELDS = 1024


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    scores
        One variable a score, over ([channel,] generator); lower is better. The generators are `generated`,
        `floor`, `copy` and `gaussian`. Its attributes record the conventions.
    curves
        The `spectrum`, `density` (at `value`), `flatness` and `flux` of each generator and the `reference`.
    notes
        What a reader must know, such as why a score is NaN.
    """

    scores: xr.Dataset
    curves: xr.Dataset
    notes: tuple[str, ...]

    def to_dataframe(self) -> pd.DataFrame:
        """The scores as a tidy table, with columns ([channel,] generator, score, value)."""
        scores = self.scores.to_dataarray("score").transpose(..., "generator", "score")
        return scores.to_series().rename("value").reset_index()

    def __repr__(self) -> str:
        table = self.scores.to_dataframe().to_string(float_format="{:.3g}".format)
        return "\n".join([table, *self.notes])


def compare(
    generated: Fields,
    reference: Fields,
    context: Fields | None = None,
    *,
    floor: Fields | None = None,
    periodic: bool | None = None,
    vorticity: bool = False,
    seed: int = 0,
) -> Comparison:
    """Score generated fields against a reference, beside a floor and, given a context, two baselines.

    Parameters
    ----------
    context
        The fields that the generator was shown. They add the copy rate, and the `copy` and `gaussian`
        baselines. The floor's copy rate is that of the reference, which the generator never saw.
    floor
        True fields that are not in the reference, ideally as many as were generated. Without them,
        the floor is the first half of the reference against the second.
    periodic
        Whether the grid wraps round. By default it does, unless it has latitude and longitude.
    vorticity
        The fields are vorticity on a periodic grid: add the enstrophy-flux error.
    seed
        Seeds the Gaussian baseline.
    """
    given = {"generated": generated, "reference": reference, "context": context, "floor": floor}
    inputs = read_inputs(periodic, **{role: fields for role, fields in given.items() if fields is not None})
    if vorticity and not inputs.grid.periodic:
        raise FieldgenError("The enstrophy flux needs a periodic grid. On a region, leave vorticity=False.")
    scorer = _Scorer(vorticity, seed)
    results = inputs.map(scorer)
    names = [name for name, values in results.items() if values.dims[-1] == "scored"]
    scores = (
        results[names]
        .rename(scored="generator")
        .assign_attrs(
            units=inputs.units,
            transform="FFT" if inputs.grid.periodic else "DCT-II",
            melr=f"natural logarithm, shells 1 to {inputs.grid.last_shell}",
            jsd="divergence in nats, pooled Scott bandwidth",
            w2="rooted, exact, Euclidean on flattened fields",
            **{f"{role}_fields": array.sizes["sample"] for role, array in inputs.arrays.items()},
        )
    )
    return Comparison(scores, results.drop_dims("scored"), tuple(dict.fromkeys(scorer.notes)))


@dataclass
class _Scorer:
    """Scores one channel at a time, and gathers the notes."""

    vorticity: bool
    seed: int
    notes: list[str] = field(default_factory=list)

    def __call__(self, *given: FieldSet) -> xr.Dataset:
        sets = dict(zip((fields.role for fields in given), share_mask(*given), strict=True))
        context = sets.pop("context", None)
        truths = self._add_floor(sets)
        if context is not None:
            self._add_baselines(sets, context)
        every = [*sets.values(), *truths.values()]
        filled = dict(zip(every, fill_mask(*every), strict=True))
        if filled[every[0]] is not every[0]:
            self.notes.append(
                "Masked pixels take their nearest valid value in spectra, and count nowhere else."
            )

        rows = {}
        for name in (name for name in sets if name != "reference"):
            rows[name] = self._scores(sets[name], truths.get(name, sets["reference"]), filled)
            if context is not None:
                searched = sets["reference" if name == "floor" else name]
                rows[name]["copy_rate"] = self._attempt("copy_rate", share_copied, searched, context)
        scores = xr.Dataset(pd.DataFrame(rows).T.rename_axis("scored"))
        return scores.merge(self._curves(sets, filled))

    def _add_floor(self, sets: dict[str, FieldSet]) -> dict[str, FieldSet]:
        """Make a floor if none was given. Return its reference, if it has one of its own."""
        reference, half = sets["reference"], len(sets["reference"]) // 2
        if "floor" in sets:
            return {}
        if not half:
            self.notes.append("There is no floor, because the reference is a single field.")
            return {}
        self.notes.append(
            f"The floor is {half} reference fields against the other {len(reference) - half}. Smaller sets "
            "differ more: pass `floor` for one at the generated count."
        )
        sets["floor"] = reference[:half]
        return {"floor": reference[half:]}

    def _add_baselines(self, sets: dict[str, FieldSet], context: FieldSet) -> None:
        count = min(len(sets["generated"]), _MOST_BASELINE_FIELDS)
        if count < len(sets["generated"]):
            self.notes.append(f"The copy and Gaussian baselines have {count} fields each.")
        sets["copy"], sets["gaussian"] = copies(context, count), gaussian(context, count, self.seed)

    def _scores(
        self, fields: FieldSet, truth: FieldSet, filled: dict[FieldSet, FieldSet]
    ) -> dict[str, float]:
        scores = {
            "melr_weighted": partial(log_ratio, filled[fields], filled[truth], weighted=True),
            "melr": partial(log_ratio, filled[fields], filled[truth], weighted=False),
            "jsd": partial(divergence, fields, truth),
            "w2": partial(transport_distance, fields, truth),
            "flatness_error": partial(flatness_error, fields, truth),
        }
        if self.vorticity:
            scores["flux_error"] = partial(relative_flux_error, fields, truth)
        return {name: self._attempt(name, score) for name, score in scores.items()}

    def _curves(self, sets: dict[str, FieldSet], filled: dict[FieldSet, FieldSet]) -> xr.Dataset:
        curves = density_curves(sets)
        kinds = {"spectrum": lambda fields: spectrum_curve(filled[fields]), "flatness": flatness_curve}
        for name, curve in (kinds | ({"flux": flux_curve} if self.vorticity else {})).items():
            try:
                parts = [curve(fields) for fields in sets.values()]
            except FieldgenError:
                continue  # the score that rests on this curve has left a note
            curves[name] = xr.concat(parts, "generator", coords="minimal", compat="override")
        return curves

    def _attempt(self, name: str, score: Callable[..., float], *sets: FieldSet) -> float:
        """A score, or NaN and a note: one that cannot be had does not cost the user the others."""
        try:
            return score(*sets)
        except FieldgenError as error:
            self.notes.append(f"{name} is missing. {error}")
            return np.nan
