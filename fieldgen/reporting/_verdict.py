"""Put a table into plain words: each generator's checks, a headline, and how rivals differ."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from fieldgen.core.text import printable
from fieldgen.evaluation.labels import MINUS
from fieldgen.evaluation.scores import SCORES
from fieldgen.reporting._table import grouped_estimates, heading, judged_generators
from fieldgen.reporting.checks import CLAIMS, Check, checks, count_tests

Checks = dict[str, list[Check]]
"""By the name of the split and channel, which is empty if there is only one of each."""

_WIDTH = 110
_INDENT = 36
_FAULTS = {"No": "fails “{}”", "Partly": "meets “{}” only in part"}


def all_checks(table: pd.DataFrame) -> dict[str, Checks]:
    """The checks of each generator on trial."""
    groups = grouped_estimates(table)
    tests = sum(map(count_tests, groups.values()))
    return {
        generator: {place: list(checks(estimates, generator, tests)) for place, estimates in groups.items()}
        for generator in judged_generators(table)
    }


def subject(generator: str) -> str:
    """A generator's name at the start of a sentence."""
    return "The model" if generator == "generated" else heading(generator)


def verdict(generator: str, found: Checks) -> list[str]:
    """Any loss to a baseline and a headline, then a sentence for each claim that is not met."""
    results = [(place, check) for place, each in found.items() for check in each]
    answers = Counter(check.answer for _, check in results)
    if answers["Unclear"] == len(results):
        return [f"{subject(generator)} cannot be judged on these fields."]
    if answers["No"]:
        outcome = f"fails {answers['No']} of"
    else:
        outcome = "passes all" if answers["Yes"] == len(results) else f"passes {answers['Yes']} of"
    headline = f"{subject(generator)} {outcome} {len(results)} checks"
    headline += f", and meets {answers['Partly']} in part" if answers["Partly"] else ""
    headline += f"; {answers['Unclear']} cannot be judged." if answers["Unclear"] else "."
    faults = []
    for answer, wording in _FAULTS.items():
        for claim, places in _places(found, answer).items():
            faults.append(f"It {wording.format(claim)}{places}. {CLAIMS[claim].if_broken}")
    losses = [
        f"{subject(generator)} loses to a baseline{f' on {place}' if place else ''}. {check.sentence}"
        for place, check in results
        if (check.claim, check.answer) == ("Beats the baselines", "No")
    ]
    return [*losses, headline, *faults]


def what_holds(found: Checks) -> list[str]:
    """A sentence for each claim that is met everywhere, and one on those that cannot be judged."""
    doubted = {check.claim for each in found.values() for check in each if check.answer != "Yes"}
    sentences = [CLAIMS[claim].if_met for claim in _places(found, "Yes") if claim not in doubted]
    if unclear := ", ".join(f"“{claim}”" for claim in _places(found, "Unclear")):
        sentences.append(f"These fields cannot {'everywhere ' * (len(found) > 1)}settle {unclear}.")
    return sentences


def _places(found: Checks, answer: str) -> dict[str, str]:
    """The claims that have this answer, and where, as the end of a sentence."""
    places: dict[str, list[str]] = {}
    for place, each in found.items():
        for check in each:
            if check.answer == answer:
                places.setdefault(check.claim, []).append(place)
    return {claim: f" on {', '.join(names)}" if any(names) else "" for claim, names in places.items()}


def rivalry(table: pd.DataFrame) -> Iterator[str]:
    """For each rival and split, the scores whose paired difference has an interval that leaves out 0."""
    first, *rivals = judged_generators(table) or [""]
    rows = table[table["scope"] == "split"].fillna({"split": "", "channel": ""})
    for rival in rivals:
        for key, group in rows.groupby(["split", "channel"], sort=False):
            scores = group.set_index(["generator", "score"])
            sides: dict[str, list[str]] = {"better": [], "worse": []}
            for score, gap in scores.loc[f"{rival}{MINUS}{first}"].iterrows():
                if gap["low"] > 0 or gap["high"] < 0:
                    best = SCORES[score].best if score in SCORES else 0
                    own, other = (abs(scores["value"][name, score] - best) for name in (rival, first))
                    sides["better" if own < other else "worse"].append(_in_a_sentence(str(score)))
            other_name = "the model" if first == "generated" else first
            found = [
                f"{side} than {other_name} in {', '.join(names)}" for side, names in sides.items() if names
            ]
            outcome = "; and ".join(found) or f"not clearly different from {other_name} in any score"
            place = " · ".join(filter(None, map(str, key)))
            yield f"{f'On {place}, ' if place else ''}{rival} is {outcome}."


def _in_a_sentence(score: str) -> str:
    name = heading(score)
    return name if name[:2].isupper() else name[0].lower() + name[1:]


def summary(table: pd.DataFrame) -> str:
    """The checks of each split and the verdict, as text for a terminal, from the table of `evaluate`."""
    lines, every = [], all_checks(table)
    for generator, found in every.items():
        for place, each in found.items():
            if start := " · ".join(filter(None, [subject(generator) if len(every) > 1 else "", place])):
                lines.append(printable(start))
            for check in each:
                start = f"  {check.claim:<25}{check.answer}".ljust(_INDENT)
                lines += textwrap.wrap(
                    check.sentence, _WIDTH, initial_indent=start, subsequent_indent=" " * _INDENT
                )
        lines += map(printable, verdict(generator, found))
    lines += [textwrap.fill(printable(line), _WIDTH) for line in rivalry(table)]
    return "\n".join(lines)
