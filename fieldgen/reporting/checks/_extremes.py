"""Whether any sample's cells or area mean go far beyond those of true fields."""

from fieldgen.evaluation.labels import with_units
from fieldgen.reporting._table import Estimates, shown_amount
from fieldgen.reporting.amounts import EXTREMES
from fieldgen.reporting.checks._evidence import Finding

_FEWEST_EVENTS = 4
"""With fewer, the limit lies so far out that to keep within it shows nothing."""


def keeps_its_extremes(estimates: Estimates, generator: str, _chance: float) -> Finding | None:
    """One sample beyond a limit refutes the claim."""
    if generator not in estimates.get("spread_true", {}) or not EXTREMES.keys() <= estimates.keys():
        return None
    spread = estimates["spread_true"][generator]

    def amount(score: str) -> str:
        return shown_amount(estimates[score][generator].value, spread.value)

    def passes_its_limit(name: str) -> bool:
        own, limit = (estimates[score][generator].value for score in (name, f"{name}_limit"))
        return EXTREMES[name].sign * (own - limit) > 0

    units = with_units("", spread.units).strip(" []")
    units = units and f" {units}"
    if beyond := list(filter(passes_its_limit, EXTREMES)):
        sentences = [
            f"The {EXTREMES[name].title.lower()} is {amount(name)}{units}, where true fields reach "
            f"{amount(f'{name}_true')} and could plausibly reach {amount(f'{name}_limit')}."
            for name in beyond
        ]
        return Finding("No", beyond[0], " ".join(sentences))
    spans = [
        f"{amount(f'least_{name}')} to {amount(f'greatest_{name}')}{units}, beside "
        f"{amount(f'least_{name}_true')} to {amount(f'greatest_{name}_true')}"
        for name in ("cell", "area_mean")
    ]
    start = f"Cells run from {spans[0]} in true fields; area means from {spans[1]}"
    fewest = min(EXTREMES, key=lambda name: estimates[name][generator].dof)
    if estimates[fewest][generator].dof < _FEWEST_EVENTS:
        return Finding("Unclear", fewest, f"{start}; the true fields hold too few separate events to tell.")
    return Finding("Yes", fewest, f"{start}.")
