"""Hold one generator's scores against the floor and the best baseline, allowing for sampling error.

A score is faulty if it is worse than true fields' and the context's by more than chance, and by enough to
matter. It is sound if a fault of twice that size is ruled out. Between the two, the data cannot tell.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.labels import title
from fieldgen.evaluation.scores import SCORES
from fieldgen.reporting._table import Estimate, Estimates, shown
from fieldgen.reporting.checks._evidence import FALSE_ALARMS, MORE_DATA, Answer, Finding, Gap, more_data

_OF_NEWNESS = ("copy_rate", "patch_copy_rate", "diversity", "novelty")  # held against true fields alone
# Each is the difference in one statistic, so it is tested against 0, and not against a noisy floor.
_IN_TIME = [name for name, metric in SCORES.items() if metric.needs in ("steps", "sequences")]


def within_margins(
    margins: Mapping[str, float], estimates: Estimates, generator: str, chance: float
) -> Finding | None:
    """`margins` are the least fault in each score that matters.

    Any of the scores can refute the claim, and the first that has a value must bear it out.
    """
    if not (scores := [score for score in margins if score in estimates]):
        return None
    found = [
        _Test(score, margins[score], estimates[score][generator], estimates[score], chance).finding()
        for score in scores
        if generator in estimates[score] and np.isfinite(estimates[score].get("floor", Estimate()).value)
    ]
    faults = [each for answer in ("No", "Partly") for each in found if each.answer == answer]
    missing = f"{title(scores[0])} or its floor has no value on these fields, and the notes say why."
    return next(iter(faults + found), Finding("Unclear", scores[0], missing))


def wins_on_fid(estimates: Estimates, generator: str, _chance: float) -> Finding | None:
    """FID has no interval, so the lower one wins."""
    if generator not in estimates.get("fid", {}):
        return None
    fids = {name: estimate.value for name, estimate in estimates["fid"].items()}
    best = min(_fitted(fids), key=fids.__getitem__)
    own, floor = fids[generator], fids["floor"]
    sentence = (
        f"FID is {shown('fid', own)}, beside {shown('fid', floor)} for true pictures and "
        f"{shown('fid', fids[best])} for the best baseline ({title(best)}), "
        "by a classifier that is right "
        f"{estimates['classifier_accuracy']['floor'].value:.1%} of the time."
    )
    return Finding("Yes" if own < fids[best] else "No", "fid", sentence)


def _fitted(scored: Mapping[str, object]) -> list[str]:
    """The baselines that make new fields."""
    return [name for name in BASELINES if name in scored and name != "copy"]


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
        names = [] if self.score in _OF_NEWNESS else _fitted(self.others)
        return min(names, key=lambda name: self.others[name].value, default=None)

    def gap(self, name: str) -> Gap:
        return Gap.between(self.own, self.others[name], -1 if SCORES[self.score].best else 1)

    @property
    def error(self) -> Gap:
        """The score itself. A generator is no surer of a statistic than its context is."""
        context = self.others.get("copy", Estimate())
        return Gap(self.own.value, np.fmax(self.own.error, context.error), self.own.dof)

    def excess(self, name: str, size: float) -> float:
        """The fault that a gap of this size amounts to, in margins, raised to `power`."""
        base = 0 if self.power == 1 else self.others[name].value
        return (max(base + size, 0) ** self.power - base**self.power) / self.margin**self.power

    def is_faulty(self, times: float = 1) -> bool:
        gap = self.gap(self.mark)
        if self.score in _IN_TIME:
            return (
                gap.size > 0 and self.own.value > self.margin and self.error.is_real(self.chance / 2, times)
            )
        return self.excess(self.mark, gap.size) > 1 and gap.is_real(self.chance, times)

    def is_sound(self, times: float = 1) -> bool:
        """With more data, a gap that is only sampling error shrinks along with the floor."""
        if (
            self.score in _IN_TIME
            and self.own.value + self.error.reach(FALSE_ALARMS, times) <= 2 * self.margin
        ):
            return True
        gap, most = self.gap("floor"), 2 if self.score in _OF_NEWNESS else 4
        return self.excess("floor", gap.size + gap.reach(FALSE_ALARMS)) / times <= most

    @property
    def standing(self) -> str:
        """How the generator fares against the best baseline."""
        gap = self.gap(self.baseline or "floor")
        if self.baseline and gap._replace(size=-gap.size).is_real(FALSE_ALARMS / 2):
            return "better than"
        return "worse than" if gap.is_real(FALSE_ALARMS / 2) else "level with"

    def finding(self) -> Finding:
        value, floor = (shown(self.score, each.value) for each in (self.own, self.others["floor"]))
        start, true = f"{title(self.score)} is {value}", f"the {floor} of true fields"
        both = true
        if self.mark == "copy":
            both += f" and the {shown(self.score, self.others['copy'].value)} of the context"
        beside = ""
        if name := self.baseline:
            best = f"{title(name)}, {shown(self.score, self.others[name].value)}"
            beside = f", and {self.standing} the best baseline ({best})"
        if self.is_faulty():
            side = "below" if SCORES[self.score].best else "above"
            answer: Answer = "Partly" if self.standing == "better than" else "No"
            beside = beside.replace(", and", ", but") if answer == "Partly" else beside
            return Finding(answer, self.score, f"{start}, clearly {side} {both}{beside}.")
        if self.is_sound():
            return Finding("Yes", self.score, f"{start}, close enough to {true}{beside}.")
        if np.isnan(self.own.error):
            remedy = "it would take at least 2 independent blocks of fields in each set to tell"
        else:
            remedy = more_data([times for times in MORE_DATA if self._is_settled(times)])
        return Finding("Unclear", self.score, f"{start} beside {both}{beside}; {remedy}.")

    def _is_settled(self, times: float) -> bool:
        """Whether so many times the data would tell, be the gap real or not."""
        matters = self.excess(self.mark, self.gap(self.mark).size) > 1
        return self.is_sound(times) and (self.is_faulty(times) or not matters)
