"""Put a table into plain words: each generator's checks, a headline, and how rivals differ."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from fieldgen.core.text import printable
from fieldgen.evaluation.labels import MINUS, NEAR_ONE, SCORE_NAMES
from fieldgen.reporting._checks import Check, checks, count_tests
from fieldgen.reporting._table import grouped_estimates, judged_generators

Checks = dict[str, list[Check]]
"""By the name of the split and channel, which is empty if there is only one of each."""

_WIDTH = 110
_INDENT = 34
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
    return "The model" if generator == "generated" else generator


def verdict(generator: str, found: Checks) -> list[str]:
    """A headline, then a sentence for each claim that is not met."""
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
    faults: dict[str, list[str]] = {}
    for answer, wording in _FAULTS.items():
        for place, check in results:
            if check.answer == answer:
                faults.setdefault(wording.format(check.claim), []).append(place)
    return [headline] + [
        f"It {fault} on {', '.join(places)}." if any(places) else f"It {fault}."
        for fault, places in faults.items()
    ]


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
                    best = score in NEAR_ONE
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
    name = SCORE_NAMES[score]
    return name if name.isupper() else name[0].lower() + name[1:]


def summary(table: pd.DataFrame) -> str:
    """The checks of each split and the verdict, as text for a terminal, from the table of `evaluate`."""
    lines, every = [], all_checks(table)
    for generator, found in every.items():
        for place, each in found.items():
            if heading := " · ".join(filter(None, [subject(generator) if len(every) > 1 else "", place])):
                lines.append(printable(heading))
            for check in each:
                start = f"  {check.claim:<23}{check.answer}".ljust(_INDENT)
                lines += textwrap.wrap(
                    check.sentence, _WIDTH, initial_indent=start, subsequent_indent=" " * _INDENT
                )
        lines += map(printable, verdict(generator, found))
    lines += [textwrap.fill(printable(line), _WIDTH) for line in rivalry(table)]
    return "\n".join(lines)
