"""Put the table into plain words. The baselines are always quoted beside the bars."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldgen._text import printable
from fieldgen.reporting._table import shown, split_scores

_MOST_WEIGHTED_MELR = 0.15
_MOST_FLUX_ERROR = 0.6
_MOST_FLATNESS_SHARE = 0.6
_MOST_COPY_RATE = 0.01
_LEAST_MELR_RATIO = 3.0
_LEAST_VISCOSITY_RATIO = 3.0
_LEAST_DIVERSITY = 0.5
_ALLOWANCE = 1.25  # over what true fields score, where they miss a bar too

_AGAINST_GAUSSIAN = ("flux_error", "flatness_error")
_RIVALS = {"copy": "the copied context", "gaussian": "a Gaussian fitted to the context"}


@dataclass(frozen=True)
class Check:
    """One claim about one split, the bar that it must clear, and the figures that it rests on.

    `passed` is None where the data cannot settle the claim.
    """

    claim: str
    bar: str
    passed: bool | None
    value: str
    beside: str
    remark: str = ""

    @property
    def answer(self) -> str:
        """The outcome in a word."""
        return {True: "Yes", False: "No", None: "Unclear"}[self.passed]


def checks(scores: pd.Series) -> Iterator[Check]:
    """The checks that apply to one split. A missing score fails."""

    def at_most(claim: str, bar: str, score: str, limit: float, **others: str) -> Check:
        value, floor = scores[score, "generated"], scores[score, "floor"]
        beside = ", ".join(f"{label} {shown(score, scores[score, name])}" for name, label in others.items())
        check = Check(claim, bar, bool(value <= limit), shown(score, value), beside)
        if not floor > limit:
            return check
        # A model knows no more than its context, so the copied context is a fair mark too.
        wider = _ALLOWANCE * (floor if score == "copy_rate" else max(floor, scores[score, "copy"]))
        if score in _AGAINST_GAUSSIAN and max(value, scores[score, "gaussian"]) <= wider:
            remark = "true fields do not beat the Gaussian clearly, so this cannot be judged"
            return replace(check, passed=None, remark=remark)
        remark = f"true fields miss the bar too, so it is {shown(score, wider)} here"
        return check if check.passed else replace(check, passed=bool(value <= wider), remark=remark)

    usual = {"floor": "true", "copy": "copied", "gaussian": "Gaussian"}
    bar = f"weighted MELR at most {_MOST_WEIGHTED_MELR}"
    yield at_most("Matches the spectrum", bar, "melr_weighted", _MOST_WEIGHTED_MELR, **usual)
    if ("flux_error", "generated") in scores:
        bar = f"flux error at most {_MOST_FLUX_ERROR}"
        yield at_most("Beats a Gaussian", bar, "flux_error", _MOST_FLUX_ERROR, **usual)
    else:
        bar = f"flatness error at most {_MOST_FLATNESS_SHARE} of the Gaussian's"
        limit = _MOST_FLATNESS_SHARE * scores["flatness_error", "gaussian"]
        yield at_most("Beats a Gaussian", bar, "flatness_error", limit, **usual)
    bar = f"copy rate at most {_MOST_COPY_RATE:.0%}"
    yield at_most("Makes new fields", bar, "copy_rate", _MOST_COPY_RATE, floor="held-out true fields")
    varied, floor = (scores["diversity", name] for name in ("generated", "floor"))
    if not np.isnan(varied):
        bar, beside = f"diversity at least {_LEAST_DIVERSITY}", f"true {shown('diversity', floor)}"
        yield Check(
            "Varies its fields", bar, bool(varied >= _LEAST_DIVERSITY), shown("diversity", varied), beside
        )
    if ("fid", "generated") in scores:
        fid = scores["fid"]
        beside = ", ".join(f"{label} {shown('fid', fid[name])}" for name, label in usual.items())
        beside += f"; the classifier's accuracy is {scores['classifier_accuracy', 'floor']:.1%}"
        bar, passed = "FID below the Gaussian's", bool(fid["generated"] < fid["gaussian"])
        yield Check("Wins on FID", bar, passed, shown("fid", fid["generated"]), beside)
    if ("melr_ratio", "wrong_context") in scores:
        ratio, off = scores["melr_ratio", "wrong_context"], scores["viscosity_ratio", "wrong_context"]
        bar = f"MELR at least {_LEAST_MELR_RATIO:g}× worse with a wrong context"
        passed = bool(ratio >= _LEAST_MELR_RATIO)
        check = Check("Uses the context", bar, passed, f"{ratio:.1f}×", f"viscosity {off:.1f}× off")
        if not passed and off < _LEAST_VISCOSITY_RATIO:
            check = replace(check, passed=None, remark="the tasks are too alike, so this cannot be judged")
        yield check


def verdict(table: pd.DataFrame) -> list[str]:
    """A headline, then a sentence for each failed check and for each baseline that does better."""
    splits = split_scores(table)
    results = [(name, check) for name, scores in splits.items() for check in checks(scores)]
    judged = [(name, check) for name, check in results if check.passed is not None]
    failures: dict[str, list[str]] = {}
    eased: dict[str, list[str]] = {}
    for name, check in judged:
        if not check.passed:
            place = f"{name} ({'; '.join(filter(None, [check.value, check.remark]))})"
            failures.setdefault(f"“{check.claim}” ({check.bar})", []).append(place)
        elif check.remark:
            eased.setdefault(check.claim, []).append(name)
    failed, unclear = sum(map(len, failures.values())), len(results) - len(judged)
    outcome = f"fails {failed} of" if failed else "passes all"
    lines = [
        f"The model {outcome} {len(judged)} checks"
        + (f"; {unclear} more cannot be judged." if unclear else ".")
    ]
    lines += [f"It fails {claim} on {', '.join(places)}." for claim, places in failures.items()]
    lines += [
        f"It passes “{claim}” on {', '.join(places)} only at a wider bar, because true fields miss the "
        "usual one."
        for claim, places in eased.items()
    ]
    return [*lines, *_better_rivals(splits)]


def _better_rivals(splits: dict[str, pd.Series]) -> Iterator[str]:
    rivals: dict[str, list[str]] = {}
    for rival, label in _RIVALS.items():
        better = [n for n, s in splits.items() if s["melr_weighted", rival] < s["melr_weighted", "generated"]]
        if better:
            where = "every split" if len(better) == len(splits) > 1 else ", ".join(better)
            rivals.setdefault(where, []).append(label)
    for where, labels in rivals.items():
        yield f"On {where}, weighted MELR is lower for {' and for '.join(labels)} than for the model."


def summary(table: pd.DataFrame) -> str:
    """The checks of each split and the verdict, as text for a terminal, from the table of `evaluate`."""
    lines = []
    for name, scores in split_scores(table).items():
        lines.append(name)
        lines += [
            f"  {c.claim:<21}{c.answer:<7}{c.value:>8}  ({'; '.join(filter(None, [c.beside, c.remark]))})"
            for c in checks(scores)
        ]
    return "\n".join(map(printable, [*lines, *verdict(table)]))
