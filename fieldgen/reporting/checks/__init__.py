"""The claims that a verdict tests. A new one is an entry in `CLAIMS`."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from fieldgen.reporting._table import Estimates
from fieldgen.reporting.checks._context import uses_the_context
from fieldgen.reporting.checks._ensembles import beats_the_baselines, has_the_right_spread
from fieldgen.reporting.checks._evidence import FALSE_ALARMS, Answer, Finding
from fieldgen.reporting.checks._extremes import keeps_its_extremes
from fieldgen.reporting.checks._scores import wins_on_fid, within_margins


class Claim(NamedTuple):
    """What a claim means in plain words, and how it is tested.

    `test` takes one channel's estimates, a generator's name, and the chance of a false alarm that each of
    `scores` is allowed. It gives None where the claim does not apply.
    """

    if_met: str
    if_broken: str
    test: Callable[[Estimates, str, float], Finding | None]
    scores: Collection[str] = ()


def _by_scores(if_met: str, if_broken: str, **margins: float) -> Claim:
    """A claim that some scores are near the floor. Each is given with the least fault that matters."""
    return Claim(if_met, if_broken, partial(within_margins, margins), margins)


CLAIMS = {
    "Beats the baselines": Claim(
        "Its members are closer to the truth than any baseline's.",
        "A simpler method comes closer to the truth.",
        beats_the_baselines,
    ),
    "Has the right spread": Claim(
        "The members' spread is a fair guide to their error.",
        "The members' spread is no fair guide to their error.",
        has_the_right_spread,
    ),
    "Matches the values": _by_scores(
        "Its values are distributed like true ones.",
        "Its values are not distributed like true ones.",
        jsd=0.005,  # a shift of a fifth of a standard deviation
        tail_error=0.3,
        mean_map_error=0.25,
        spread_map_error=0.25,
        dry_fraction_error=0.05,
        wet_area_error=0.05,
        heavy_rain_error=0.25,
    ),
    "Keeps extremes in range": Claim(
        "Its extremes are plausible.",
        "Some samples go far beyond the extremes of true fields.",
        keeps_its_extremes,
    ),
    "Matches the spectrum": _by_scores(
        "Large and small scales have the right strength.",
        "Some scales are too strong or too weak.",
        melr_weighted=0.1,
        melr=0.5,
        correlation_error=0.1,
    ),
    "Matches the structure": _by_scores(
        "Its fields have the shapes and texture of true ones.",
        "Its fields lack the shapes or texture of true ones.",
        texture_error=0.2,
        flux_error=0.3,
        flatness_error=0.1,
    ),
    "Links its channels": _by_scores(
        "Its variables go together as true ones do.",
        "Its variables do not go together as true ones do.",
        cross_correlation_error=0.1,
        divergence_error=0.1,
    ),
    "Moves through time": _by_scores(
        "Its sequences persist, and add up to spells and totals, as true ones do.",
        "Its sequences do not persist, or add up to spells and totals, as true ones do.",
        autocorrelation_error=0.2,
        area_autocorrelation_error=0.25,
        spell_error=0.2,
        total_spread_error=0.25,
        block_maximum_error=0.2,
    ),
    "Makes new fields": _by_scores(
        "Its fields are new.",
        "Its fields copy or only blend the context.",
        copy_rate=0.02,
        patch_copy_rate=0.05,
        novelty=0.5,
    ),
    "Varies its fields": _by_scores(
        "Its fields differ from each other as much as true ones do.",
        "Its fields are too much like each other.",
        diversity=0.25,
    ),
    "Wins on FID": Claim(
        "A classifier finds its pictures truer than the baselines'.",
        "A classifier finds a baseline's pictures truer.",
        wins_on_fid,
    ),
    "Uses the context": Claim(
        "Its samples follow the context that it is given.",
        "Its samples change too little with the context.",
        uses_the_context,
    ),
}


@dataclass(frozen=True)
class Check:
    """A claim about some samples, the answer, the score that decided it, and the reason as a sentence.

    "Partly" means worse than true fields, but better than every baseline that makes new ones.
    """

    claim: str
    answer: Answer
    score: str
    sentence: str


def count_tests(estimates: Estimates) -> int:
    """How many of the scores could raise a false alarm."""
    return sum(score in estimates for claim in CLAIMS.values() for score in claim.scores)


def checks(estimates: Estimates, generator: str, tests: int) -> Iterator[Check]:
    """The checks that apply to one channel of one split. A verdict's false alarms are shared by `tests`."""
    for name, claim in CLAIMS.items():
        if finding := claim.test(estimates, generator, FALSE_ALARMS / max(tests, 1)):
            yield Check(name, *finding)
