"""Whether a generator takes more than the spectrum from its context, by its samples from other contexts."""

import numpy as np

from fieldgen.reporting._table import Estimates, control_name
from fieldgen.reporting.checks._evidence import FALSE_ALARMS, MORE_DATA, Answer, Finding, Gap, more_data

_LEAST_TEXTURE_CHANGE = 0.1
_MELR_RATIOS = (1.5, 3.0)  # with another task's context: below the first it is ignored, from the second used
_LEAST_VISCOSITY_RATIO = 3.0


def uses_the_context(estimates: Estimates, generator: str, _chance: float) -> Finding | None:
    """A surrogate context tests for structure, and another task's context for the spectrum."""
    surrogate, wrong = _with_surrogate(estimates, generator), _with_wrong_context(estimates, generator)
    found = [check for check in (surrogate, wrong) if check]
    return min(found, key=lambda check: ["No", "Yes", "Unclear"].index(check.answer), default=None)


def _with_surrogate(estimates: Estimates, generator: str) -> Finding | None:
    name = control_name("surrogate_context", generator)
    if "texture_change" not in estimates:
        return None
    change, by_chance = (estimates[score].get(name) for score in ("texture_change", "texture_change_floor"))
    texture = estimates.get("texture_error", {})

    def check(answer: Answer, sentence: str) -> Finding:
        return Finding(answer, "texture_change", sentence)

    if not (change and by_chance and {"floor", "iaaft"} <= texture.keys()):
        return check("Unclear", "The samples' texture has no value, and the notes say why.")
    start = (
        "A surrogate context with the same spectrum and values changes the samples' texture by "
        f"{change.value:.2f}, where chance gives {by_chance.value:.2f}"
    )
    gap = Gap.between(change, by_chance)
    if gap.is_real(FALSE_ALARMS / 2) and change.value**2 - by_chance.value**2 > _LEAST_TEXTURE_CHANGE**2:
        return check("Yes", f"{start}.")
    mark = max((texture[each] for each in ("floor", "copy") if each in texture), key=lambda each: each.value)
    if not Gap.between(texture["iaaft"], mark).is_real(FALSE_ALARMS / 20):
        return check(
            "Unclear", f"{start}; but these fields are too few, or too near to Gaussian, to differ from it."
        )
    # A generator that followed its context would change by as much as the surrogate differs from it.
    full = texture["iaaft"].value ** 2 - mark.value**2
    most = (change.value + gap.reach(FALSE_ALARMS)) ** 2 - by_chance.value**2
    if most < full / 4:
        return check("No", f"{start} and following it would give {np.sqrt(full):.2f}.")
    return check("Unclear", f"{start}; {more_data([n for n in MORE_DATA if most / n < full / 4])}.")


def _with_wrong_context(estimates: Estimates, generator: str) -> Finding | None:
    name = control_name("wrong_context", generator)
    if name not in estimates.get("melr_ratio", {}):
        return None
    ratio, off = (estimates[score][name].value for score in ("melr_ratio", "viscosity_ratio"))
    sentence = f"The context of a task whose viscosity is {off:.1f}× off makes MELR {ratio:.1f}× as large"
    answer: Answer = "Yes" if ratio >= _MELR_RATIOS[1] else "No"
    if answer == "No" and (ratio >= _MELR_RATIOS[0] or off < _LEAST_VISCOSITY_RATIO):
        answer, sentence = "Unclear", f"{sentence}; tasks that differ more would settle it"
    return Finding(answer, "melr_ratio", f"{sentence}.")
