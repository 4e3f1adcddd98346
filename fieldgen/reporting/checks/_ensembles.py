"""The checks of ensembles that each have a truth, as reconstructions do."""

from fieldgen.evaluation.labels import MINUS
from fieldgen.reporting._table import Estimates, heading, shown
from fieldgen.reporting.checks._evidence import Finding

_RELIABLE = (0.85, 1.15)


def beats_the_baselines(estimates: Estimates, generator: str, _chance: float) -> Finding | None:
    """By the interval of the paired difference in CRPS from the best baseline."""
    crps = estimates.get("crps", {})
    if not (baselines := [name for name in crps if f"{name}{MINUS}{generator}" in crps]):
        return None
    best = min(baselines, key=lambda name: crps[name].value)
    own, theirs = (shown("crps", crps[name].value) for name in (generator, best))
    start = f"CRPS is {own}, against {theirs} for the best baseline ({heading(best)})"
    gain = crps[f"{best}{MINUS}{generator}"]
    if not gain.high > gain.low:
        return Finding("Unclear", "crps", f"{start}, in too few cases to be sure.")
    if gain.low > 0:
        return Finding("Yes", "crps", f"{start}: better by more than chance.")
    if gain.high < 0:
        return Finding("No", "crps", f"{start}: worse by more than chance.")
    return Finding("Unclear", "crps", f"{start}: no clear difference.")


def has_the_right_spread(estimates: Estimates, generator: str, _chance: float) -> Finding | None:
    """A ratio outside the reliable range is a fault if its interval leaves out 1."""
    if not (ratio := estimates.get("spread_over_error", {}).get(generator)):
        return None
    start = f"The spread is {ratio.value:.2f} times the error"
    if _RELIABLE[0] <= ratio.value <= _RELIABLE[1]:
        return Finding("Yes", "spread_over_error", f"{start}: about right.")
    start += ": too narrow" if ratio.value < 1 else ": too wide"
    if ratio.high < 1 or ratio.low > 1:
        return Finding("No", "spread_over_error", f"{start}.")
    return Finding("Unclear", "spread_over_error", f"{start}, but in too few cases to be sure.")
