"""Score each channel: the generators, the floor and the baselines, each with its interval."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.comparison._bootstrap import Bootstrap, fewest_groups, half_width, standard_error
from fieldgen.evaluation.comparison._lineup import Pair, halves, line_up, line_up_sequences
from fieldgen.evaluation.comparison._pictured import pictured
from fieldgen.evaluation.inputs import Inputs
from fieldgen.evaluation.inputs.sequences import runs_by_role
from fieldgen.evaluation.labels import MINUS
from fieldgen.evaluation.scores import CURVES, SCORES
from fieldgen.evaluation.scores.copies import count_leaked
from fieldgen.evaluation.scores.correlations import channel_correlations
from fieldgen.evaluation.scores.densities import density_curves
from fieldgen.evaluation.scores.rain import is_rain
from fieldgen.evaluation.scores.velocity import components, vorticity_of
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.masks import fill_mask, is_upside_down, remove_mean_map, share_mask
from fieldgen.evaluation.sets.sequences import piece_length

_MOST_HELD_VALUES = 2**25
_MOST_RESAMPLED_PAIRS = 10**7
_FEWEST_TRANSPORT_RESAMPLES = 10
_ENOUGH_BLOCKS = 8
_OVERLAP = 0.5


class _Estimate(NamedTuple):
    value: float = np.nan
    replicates: np.ndarray = np.zeros(0)
    groups: int = 0

    def bounds(self, least: float, most: float) -> list[float]:
        width = half_width(self.replicates, self.groups)
        ends = np.clip([self.value - width, self.value + width], least, most)
        return [self.value, *ends, *standard_error(self.replicates, self.groups)]

    def less(self, other: "_Estimate") -> "_Estimate":
        """The paired difference: replicates of one number drew the same reference fields."""
        shared = min(len(self.replicates), len(other.replicates))
        with np.errstate(invalid="ignore"):
            gaps = self.replicates[:shared] - other.replicates[:shared]
        return _Estimate(self.value - other.value, gaps, min(self.groups, other.groups))


@dataclass
class Scorer:
    """Scores one channel at a time, and gathers the notes. `candidates` gives each generator's role."""

    inputs: Inputs
    candidates: dict[str, str]
    names: list[str]
    shells: tuple[int, int] | None
    anomalies: bool
    rain: bool | None
    velocity: tuple[int, int] | None
    resamples: int
    seed: int
    length: int
    """That of the sequences which the sets are cut into."""
    notes: list[str] = field(default_factory=list)

    def score(self) -> xr.Dataset:
        """Scores over (scored, bound), curves over generator, and what is pictured, for every channel."""
        channels = count()
        return self.inputs.each(
            self.inputs.kept, lambda part: self._channel(next(channels), [*part.sets().values()])
        )

    def _channel(self, channel: int, given: list[FieldSet]) -> xr.Dataset:
        held = [replace(s, data=s.data.compute()) if s.data.size <= _MOST_HELD_VALUES else s for s in given]
        sets = self._prepared(held)
        pairs, context = line_up(sets, self.candidates), sets.get("context")
        rain = is_rain(sets["reference"], self._label(channel)) if self.rain is None else self.rain
        self._note_data(held, sets, pairs)
        forms = self._forms(channel, pairs, context, rain) | self._in_time(sets)
        options: dict[str, dict[str, object]] = {
            "no gaps": {"shells": self.shells},
            "context": {"context": context},
            "channels": {"channel": channel},
        }
        first, *others = self.candidates
        scores, bootstrap = {}, Bootstrap(self.resamples, self.seed)
        for name in self.names:
            _, function, needs, ceiling, _ = SCORES[name]
            found = dict.fromkeys(pairs, _Estimate())
            for generator, pair in forms.get(needs, {}).items():
                if name == "novelty" and generator == "floor":
                    # The reference against itself would score exactly 1, so its halves are compared.
                    pair = halves(pair[1], len(pair[1])) or pair
                found[generator] = self._estimate(
                    name, partial(function, **options.get(needs, {})), pair, bootstrap
                )
            rows = [each.bounds(0, ceiling) for each in found.values()]
            rows += [found[each].less(found[first]).bounds(-np.inf, np.inf) for each in others]
            scores[name] = ("scored", "bound"), rows
            if name == "copy_rate" and found.get("floor", _Estimate()).value > _OVERLAP:
                self.notes.append(
                    "Most reference fields are in the context, or close to one that is. So the floor's copy "
                    "rate is no control, and the other scores favour copies."
                )
        coords = {
            "scored": [*pairs, *(f"{each}{MINUS}{first}" for each in others)],
            "bound": ["value", "low", "high", "error", "dof"],
        }
        shown = {"context": context} if context else {}
        shown |= {name: pairs[name][0] for name in self.candidates} | {"reference": sets["reference"]}
        parts = self._curves(channel, forms), pictured(shown, rain and not self.anomalies, self.names)
        return xr.merge([xr.Dataset(scores, coords), *parts], join="outer", compat="override")

    @cached_property
    def _channel_names(self) -> list[str]:
        return self.inputs.names(self.inputs.kept)

    def _label(self, channel: int) -> str:
        """All that a channel is called."""
        if name := self._channel_names[channel]:
            return name
        keys = ("variable", "long_name", "standard_name")
        return " ".join(str(each.attrs.get(key, "")) for each in self.inputs.arrays.values() for key in keys)

    def _prepared(self, given: list[FieldSet], as_anomalies: bool = True) -> dict[str, FieldSet]:
        """The sets by role, under one mask."""
        sets = share_mask(*given)
        if self.anomalies and as_anomalies:
            sets = remove_mean_map(next(s for s in sets if s.role == "reference"), *sets)
        return {fields.role: fields for fields in sets}

    @cached_property
    def _joint(self) -> dict[str, Pair]:
        return line_up(self._prepared(list(self.inputs.joint().values()), False), self.candidates)

    @cached_property
    def _flows(self) -> dict[str, dict[str, Pair]]:
        """The velocity and its vorticity, which serve both of its channels."""
        if self.velocity is None:
            return {}
        flows = _converted(self._joint, partial(components, channels=self.velocity))
        return {"velocity": flows, "vorticity": _converted(flows, vorticity_of)}

    def _forms(
        self, channel: int, pairs: dict[str, Pair], context: FieldSet | None, rain: bool
    ) -> dict[str, dict[str, Pair]]:
        """The pairs in each form that a score needs. A form that this channel does not have is left out."""
        needed = {SCORES[name].needs for name in self.names}
        every = list({fields: None for pair in pairs.values() for fields in pair})
        filled = dict(zip(every, fill_mask(*every), strict=True))
        if filled[every[0]] is not every[0]:
            self.notes.append(
                "Masked pixels take their nearest valid value in spectra, and count nowhere else."
            )
        forms = {"fields": pairs, "no gaps": _converted(pairs, filled.__getitem__)}
        if context:  # a given floor may hold the context, which the reference never does
            reference = every[1]
            forms["context"] = pairs | ({"floor": (reference, reference)} if "floor" in pairs else {})
        if rain:
            forms["rain"] = pairs
        if "channels" in needed:
            forms["channels"] = self._joint
        if self.velocity is None:
            forms["vorticity"] = pairs
        elif channel in self.velocity and needed & {"velocity", "vorticity"}:
            forms |= self._flows
        return forms

    def _in_time(self, sets: dict[str, FieldSet]) -> dict[str, dict[str, Pair]]:
        """The pairs as sequences, and as shorter pieces of them, if a score needs those."""
        if not (needed := {SCORES[name].needs for name in self.names} & {"steps", "sequences"}):
            return {}
        runs = runs_by_role(self.inputs, "reference")
        lengths = {"steps": piece_length(runs["reference"], self.length), "sequences": self.length}
        return {needs: line_up_sequences(sets, self.candidates, runs, lengths[needs]) for needs in needed}

    def _note_data(self, given: list[FieldSet], sets: dict[str, FieldSet], pairs: dict[str, Pair]) -> None:
        reference = next(fields for fields in given if fields.role == "reference")
        self.notes += [
            f"The {fields.role} fields seem to be upside down: their mean map fits the reference's only with "
            "y reversed. Flip them, or give them coordinates."
            for fields in given
            if fields.role in (*self.candidates.values(), "context", "floor")
            and not fields.grid.periodic
            and is_upside_down(fields, reference)
        ]
        if "context" in sets and (leaked := count_leaked(sets["reference"], sets["context"])):
            self.notes.append(
                f"{leaked} of the {len(reference)} reference fields are in the context, so the scores favour "
                "copies and novelty is too high. Leave them out of one of the two."
            )
        if self.resamples and (blocks := reference.blocks.max() + 1) < _ENOUGH_BLOCKS:
            self.notes.append(f"The reference has few independent blocks ({blocks}), so intervals are rough.")
        if "floor" not in pairs:
            self.notes.append("There is no floor, because the reference is a single field or block.")
        elif "floor" not in sets:
            first, second = map(len, pairs["floor"])
            self.notes.append(
                f"The floor is {first} reference fields against the other {second}, and smaller sets differ "
                "more. For a fair one, give as `floor` as many true fields as were generated."
            )

    def _estimate(
        self, name: str, score: Callable[..., float], pair: Pair, bootstrap: Bootstrap
    ) -> _Estimate:
        """A score and its replicates, or NaN and a note: one that cannot be had does not cost the others."""
        resamples, value = self.resamples, np.nan
        if name == "w2":
            affordable = _MOST_RESAMPLED_PAIRS // (len(pair[0]) * len(pair[1]))
            resamples = min(resamples, max(affordable, _FEWEST_TRANSPORT_RESAMPLES))
        try:
            value = score(*pair)
            if resamples and np.isfinite(value):
                return _Estimate(value, bootstrap.scores(score, pair, resamples), fewest_groups(*pair))
        except FieldgenError as error:
            self.notes.append(
                f"{name} is missing. {error}" if np.isnan(value) else f"An interval is missing. {error}"
            )
        return _Estimate(value)

    def _curves(self, channel: int, forms: dict[str, dict[str, Pair]]) -> xr.Dataset:
        def sets_of(needs: str) -> dict[str, FieldSet]:
            pairs = forms[needs]
            return {name: pair[0] for name, pair in pairs.items()} | {
                "reference": next(iter(pairs.values()))[1]
            }

        sets = sets_of("fields")
        curves = density_curves(sets) if "jsd" in self.names else xr.Dataset(coords={"generator": list(sets)})
        link = partial(_link_curve, channel, self._channel_names)
        for name, (curve, scores) in (CURVES | {"link": (link, ("cross_correlation_error",))}).items():
            if set(scores).isdisjoint(self.names) or (needs := SCORES[scores[0]].needs) not in forms:
                continue
            try:
                parts = {generator: curve(fields) for generator, fields in sets_of(needs).items()}
            except FieldgenError:
                continue  # the score that rests on this curve has left a note
            joined = xr.concat(parts.values(), "generator", coords="minimal", compat="override")
            curves[name] = joined.assign_coords(generator=list(parts))
        return curves


def _link_curve(channel: int, names: list[str], joint: FieldSet) -> xr.DataArray:
    return xr.DataArray(channel_correlations(joint)[channel], {"partner": names})


def _converted(pairs: dict[str, Pair], convert: Callable[[FieldSet], FieldSet]) -> dict[str, Pair]:
    """Each set is converted once, so that the pairs still share what is known of the reference."""
    new = {fields: convert(fields) for pair in pairs.values() for fields in pair}
    return {name: (new[first], new[second]) for name, (first, second) in pairs.items()}
