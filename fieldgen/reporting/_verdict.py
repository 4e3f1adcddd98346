"""Put the table into plain words. The bars are fixed, and the baselines are always quoted beside them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

_MOST_WEIGHTED_MELR = 0.15
_MOST_FLUX_ERROR = 0.6
_MOST_FLATNESS_SHARE = 0.6
_MOST_COPY_RATE = 0.01
_LEAST_MELR_RATIO = 3.0

_RIVALS = {"copy": "the copied context", "gaussian": "a Gaussian fitted to the context"}


@dataclass(frozen=True)
class Check:
    """One claim about one split, the bar that it must clear, and the figures that it rests on."""

    claim: str
    bar: str
    passed: bool
    value: str
    beside: str
    truth_fails: bool = False


def shown(score: str, value: float) -> str:
    """A score as people read it."""
    if np.isnan(value):
        return "n/a"
    if score == "copy_rate":
        return f"{value:.1%}"
    if score.endswith("_ratio"):
        return f"{value:.1f}×"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def split_scores(table: pd.DataFrame) -> dict[str, pd.Series]:
    """For each split and channel, the values by (score, generator)."""
    groups = table[table["scope"] == "split"].groupby(["split", "channel"], sort=False)
    return {
        " · ".join(filter(None, key)): rows.set_index(["score", "generator"])["value"] for key, rows in groups
    }


def checks(scores: pd.Series) -> Iterator[Check]:
    """The checks that apply to one split. A missing score fails."""

    def at_most(claim: str, bar: str, score: str, limit: float, **others: str) -> Check:
        value = scores[score, "generated"]
        beside = ", ".join(f"{label} {shown(score, scores[score, name])}" for name, label in others.items())
        return Check(
            claim, bar, bool(value <= limit), shown(score, value), beside, scores[score, "floor"] > limit
        )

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
    if ("melr_ratio", "wrong_context") in scores:
        ratio, off = scores["melr_ratio", "wrong_context"], scores["viscosity_ratio", "wrong_context"]
        bar = f"MELR at least {_LEAST_MELR_RATIO:g}× worse with a wrong context"
        passed = bool(ratio >= _LEAST_MELR_RATIO)
        yield Check("Uses the context", bar, passed, f"{ratio:.1f}×", f"viscosity {off:.1f}× off")


def verdict(table: pd.DataFrame) -> list[str]:
    """A headline, then a sentence for each failed check and for each baseline that does better."""
    splits = split_scores(table)
    results = [(name, check) for name, scores in splits.items() for check in checks(scores)]
    failures: dict[str, list[str]] = {}
    for name, check in results:
        if not check.passed:
            caveat = "; true fields miss that bar too" if check.truth_fails else ""
            place = f"{name} ({check.value}{caveat})"
            failures.setdefault(f"“{check.claim}” ({check.bar})", []).append(place)
    failed = sum(map(len, failures.values()))
    lines = [
        f"The model fails {failed} of {len(results)} checks."
        if failed
        else f"The model passes all {len(results)} checks."
    ]
    lines += [f"It fails {claim} on {', '.join(places)}." for claim, places in failures.items()]
    for rival, label in _RIVALS.items():
        better = [n for n, s in splits.items() if s["melr_weighted", rival] < s["melr_weighted", "generated"]]
        if better:
            where = "every split" if len(better) == len(splits) > 1 else ", ".join(better)
            lines.append(f"On {where}, {label} has a lower weighted MELR than the model.")
    return lines


def summary(table: pd.DataFrame) -> str:
    """The checks of each split and the verdict, as text for a terminal, from the table of `evaluate`."""
    lines = []
    for name, scores in split_scores(table).items():
        lines.append(name)
        lines += [
            f"  {c.claim:<21}{'yes' if c.passed else 'NO':<4}{c.value:>8}  ({c.beside})"
            for c in checks(scores)
        ]
    return "\n".join([*lines, *verdict(table)])
