"""Hold one generator's scores against the floor and the best baseline, allowing for sampling error.

A score is faulty if it is worse than true fields' and the context's by more than chance, and by enough to
matter. It is sound if a fault of twice that size is ruled out. Between the two, the data cannot tell.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fieldgen.evaluation.labels import BASELINE_NAMES, NEAR_ONE, SCORE_NAMES
from fieldgen.reporting._table import Estimate, Estimates, control_name, shown

Answer = Literal["Yes", "Partly", "No", "Unclear"]

# The scores behind each claim, and the least fault in each that matters. Any of them can refute the claim,
# and the first that has a value must bear it out.
CLAIMS: dict[str, dict[str, float]] = {
    "Matches the values": {
        "jsd": 0.005,  # a shift of a fifth of a standard deviation
        "tail_error": 0.3,
        "mean_map_error": 0.25,
        "spread_map_error": 0.25,
        "dry_fraction_error": 0.05,
        "wet_area_error": 0.05,
        "heavy_rain_error": 0.25,
    },
    "Matches the spectrum": {"melr_weighted": 0.1, "melr": 0.5, "correlation_error": 0.1},
    "Matches the structure": {"texture_error": 0.2, "flux_error": 0.3, "flatness_error": 0.1},
    "Links its channels": {"cross_correlation_error": 0.1, "divergence_error": 0.1},
    "Makes new fields": {"copy_rate": 0.02, "patch_copy_rate": 0.05, "novelty": 0.5},
    "Varies its fields": {"diversity": 0.25},
}
FALSE_ALARMS = 0.05

_OF_NEWNESS = ("copy_rate", "patch_copy_rate", *NEAR_ONE)  # held against true fields alone
_FITTED = ("gaussian", "copula", "iaaft")
_MORE_DATA = (2, 3, 5, 10, 20, 50, 100)
_LEAST_TEXTURE_CHANGE = 0.1
_MELR_RATIOS = (1.5, 3.0)  # with another task's context: below the first it is ignored, from the second used
_LEAST_VISCOSITY_RATIO = 3.0


@dataclass(frozen=True)
class Check:
    """A claim about some samples, the answer, the score that decided it, and the reason as a sentence.

    "Partly" means worse than true fields, but better than every baseline that makes new ones.
    """

    claim: str
    answer: Answer
    score: str
    sentence: str


class _Gap(NamedTuple):
    """By how much one score is worse than another."""

    size: float
    error: float
    dof: float

    @classmethod
    def between(cls, own: Estimate, other: Estimate, sign: int = 1) -> "_Gap":
        """The errors are added as if independent, which is cautious: both rest on one reference."""
        if np.isnan(other.error):  # a distance between true sets scatters by less than its own size
            other = Estimate(other.value, other.value, own.dof)
        variance = own.error**2 + other.error**2
        weight = sum(each.error**4 / each.dof for each in (own, other))  # Welch and Satterthwaite
        dof = variance**2 / weight if weight else np.inf
        return cls(sign * (own.value - other.value), np.sqrt(variance), dof)

    def reach(self, chance: float, times: float = 1) -> float:
        """The size that sampling error exceeds with this chance, given so many times the data."""
        return float(stdtrit(self.dof * times, 1 - chance) * self.error / np.sqrt(times))

    def is_real(self, chance: float, times: float = 1) -> bool:
        return self.size == np.inf or self.size > self.reach(chance, times)


@dataclass(frozen=True)
class _Test:
    """One score of one generator. `chance` is the share of the false alarms that it may raise."""

    score: str
    margin: float
    own: Estimate
    others: Mapping[str, Estimate]
    chance: float

    @property
    def power(self) -> int:
        """Errors in distances add as squares. JSD is a square already."""
        return 1 if self.score in ("jsd", *_OF_NEWNESS) else 2

    @property
    def mark(self) -> str:
        """A generator knows no more than its context, so where that scores worse it sets the mark."""
        names = ["floor"] if self.score in _OF_NEWNESS else ["floor", "copy"]
        return max((name for name in names if name in self.others), key=lambda name: self.others[name].value)

    @property
    def baseline(self) -> str | None:
        names = [name for name in _FITTED if name in self.others and self.score not in _OF_NEWNESS]
        return min(names, key=lambda name: self.others[name].value, default=None)

    def gap(self, name: str) -> _Gap:
        return _Gap.between(self.own, self.others[name], -1 if self.score in NEAR_ONE else 1)

    def excess(self, name: str, size: float) -> float:
        """The fault that a gap of this size amounts to, in margins, raised to `power`."""
        base = 0 if self.power == 1 else self.others[name].value
        return (max(base + size, 0) ** self.power - base**self.power) / self.margin**self.power

    def is_faulty(self, times: float = 1) -> bool:
        gap = self.gap(self.mark)
        return self.excess(self.mark, gap.size) > 1 and gap.is_real(self.chance, times)

    def is_sound(self, times: float = 1) -> bool:
        """With more data, a gap that is only sampling error shrinks along with the floor."""
        gap, most = self.gap("floor"), 2 if self.score in _OF_NEWNESS else 4
        return self.excess("floor", gap.size + gap.reach(FALSE_ALARMS)) / times <= most

    @property
    def standing(self) -> str:
        """How the generator fares against the best baseline."""
        gap = self.gap(self.baseline or "floor")
        if self.baseline and gap._replace(size=-gap.size).is_real(FALSE_ALARMS / 2):
            return "better than"
        return "worse than" if gap.is_real(FALSE_ALARMS / 2) else "level with"

    def check(self, claim: str) -> Check:
        value, floor = (shown(self.score, each.value) for each in (self.own, self.others["floor"]))
        start, true = f"{SCORE_NAMES[self.score]} is {value}", f"the {floor} of true fields"
        both = true
        if self.mark == "copy":
            both += f" and the {shown(self.score, self.others['copy'].value)} of the context"
        beside = ""
        if name := self.baseline:
            best = f"{BASELINE_NAMES[name]}, {shown(self.score, self.others[name].value)}"
            beside = f", and {self.standing} the best baseline ({best})"
        if self.is_faulty():
            side = "below" if self.score in NEAR_ONE else "above"
            answer: Answer = "Partly" if self.standing == "better than" else "No"
            beside = beside.replace(", and", ", but") if answer == "Partly" else beside
            return Check(claim, answer, self.score, f"{start}, clearly {side} {both}{beside}.")
        if self.is_sound():
            return Check(claim, "Yes", self.score, f"{start}, close enough to {true}{beside}.")
        if np.isnan(self.own.error):
            remedy = "it would take at least 2 independent blocks of fields in each set to tell"
        else:
            remedy = _more_data([times for times in _MORE_DATA if self._is_settled(times)])
        return Check(claim, "Unclear", self.score, f"{start} beside {both}{beside}; {remedy}.")

    def _is_settled(self, times: float) -> bool:
        """Whether so many times the data would tell, be the gap real or not."""
        matters = self.excess(self.mark, self.gap(self.mark).size) > 1
        return self.is_sound(times) and (self.is_faulty(times) or not matters)


def _more_data(enough: list[int]) -> str:
    amount = f"about {enough[0]}" if enough else f"over {_MORE_DATA[-1]}"
    return f"{amount} times as many independent fields in each set would settle it"


def count_tests(estimates: Estimates) -> int:
    """How many of the scores could raise a false alarm."""
    return sum(score in estimates for margins in CLAIMS.values() for score in margins)


def checks(estimates: Estimates, generator: str, tests: int) -> Iterator[Check]:
    """The checks that apply to one channel of one split. A verdict's false alarms are shared by `tests`."""
    chance = FALSE_ALARMS / max(tests, 1)
    for claim, margins in CLAIMS.items():
        if not (scores := [score for score in margins if score in estimates]):
            continue
        found = [
            _Test(score, margins[score], estimates[score][generator], estimates[score], chance).check(claim)
            for score in scores
            if generator in estimates[score] and np.isfinite(estimates[score].get("floor", Estimate()).value)
        ]
        faults = [check for answer in ("No", "Partly") for check in found if check.answer == answer]
        missing = (
            f"{SCORE_NAMES[scores[0]]} or its floor has no value on these fields, and the notes say why."
        )
        yield [*faults, *found, Check(claim, "Unclear", scores[0], missing)][0]
    if generator in estimates.get("fid", {}):
        yield _wins_on_fid(estimates, generator)
    if check := _uses_the_context(estimates, generator):
        yield check


def _wins_on_fid(estimates: Estimates, generator: str) -> Check:
    fids = {name: estimate.value for name, estimate in estimates["fid"].items()}
    best = min((name for name in _FITTED if name in fids), key=fids.__getitem__)
    own, floor = fids[generator], fids["floor"]
    sentence = (
        f"FID is {shown('fid', own)}, beside {shown('fid', floor)} for true pictures and "
        f"{shown('fid', fids[best])} for the best baseline ({BASELINE_NAMES[best]}), "
        "by a classifier that is right "
        f"{estimates['classifier_accuracy']['floor'].value:.1%} of the time."
    )
    return Check("Wins on FID", "Yes" if own < fids[best] else "No", "fid", sentence)


def _uses_the_context(estimates: Estimates, generator: str) -> Check | None:
    """A surrogate context tests for structure, and another task's context for the spectrum."""
    surrogate, wrong = _with_surrogate(estimates, generator), _with_wrong_context(estimates, generator)
    found = [check for check in (surrogate, wrong) if check]
    return min(found, key=lambda check: ["No", "Yes", "Unclear"].index(check.answer), default=None)


def _with_surrogate(estimates: Estimates, generator: str) -> Check | None:
    name = control_name("surrogate_context", generator)
    if "texture_change" not in estimates:
        return None
    change, by_chance = (estimates[score].get(name) for score in ("texture_change", "texture_change_floor"))
    texture = estimates.get("texture_error", {})

    def check(answer: Answer, sentence: str) -> Check:
        return Check("Uses the context", answer, "texture_change", sentence)

    if not (change and by_chance and {"floor", "iaaft"} <= texture.keys()):
        return check("Unclear", "The samples' texture has no value, and the notes say why.")
    start = (
        "A surrogate context with the same spectrum and values changes the samples' texture by "
        f"{change.value:.2f}, where chance gives {by_chance.value:.2f}"
    )
    gap = _Gap.between(change, by_chance)
    if gap.is_real(FALSE_ALARMS / 2) and change.value**2 - by_chance.value**2 > _LEAST_TEXTURE_CHANGE**2:
        return check("Yes", f"{start}.")
    mark = max((texture[each] for each in ("floor", "copy") if each in texture), key=lambda each: each.value)
    if not _Gap.between(texture["iaaft"], mark).is_real(FALSE_ALARMS / 20):
        return check(
            "Unclear", f"{start}; but these fields are too few, or too near to Gaussian, to differ from it."
        )
    # A generator that followed its context would change by as much as the surrogate differs from it.
    full = texture["iaaft"].value ** 2 - mark.value**2
    most = (change.value + gap.reach(FALSE_ALARMS)) ** 2 - by_chance.value**2
    if most < full / 4:
        return check("No", f"{start} and following it would give {np.sqrt(full):.2f}.")
    return check("Unclear", f"{start}; {_more_data([n for n in _MORE_DATA if most / n < full / 4])}.")


def _with_wrong_context(estimates: Estimates, generator: str) -> Check | None:
    name = control_name("wrong_context", generator)
    if name not in estimates.get("melr_ratio", {}):
        return None
    ratio, off = (estimates[score][name].value for score in ("melr_ratio", "viscosity_ratio"))
    sentence = f"The context of a task whose viscosity is {off:.1f}× off makes MELR {ratio:.1f}× as large"
    answer: Answer = "Yes" if ratio >= _MELR_RATIOS[1] else "No"
    if answer == "No" and (ratio >= _MELR_RATIOS[0] or off < _LEAST_VISCOSITY_RATIO):
        answer, sentence = "Unclear", f"{sentence}; tasks that differ more would settle it"
    return Check("Uses the context", answer, "melr_ratio", f"{sentence}.")
