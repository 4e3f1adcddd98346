"""Count how often true fields fail the check of the extremes, and measure how far out its limits lie."""

import numpy as np
import pandas as pd
from _results import publish, study_parser
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from fieldgen.reporting.amounts import EXTREMES, FALSE_ALARMS

FIELDS, TRIALS = 50_000, 400
SIZES = [(48, 32), (48, 256), (288, 256), (1800, 256), (1800, 10_000)]


def weather(random, persistence=0.0):
    """Gaussian fields of 12×12, with a third of their variance in the area mean."""
    fields = gaussian_filter(random.standard_normal((FIELDS, 12, 12)), (0, 1.2, 1.2), mode="wrap")
    fields = 0.8 * fields / fields.std() + 0.6 * random.standard_normal((FIELDS, 1, 1))
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], fields, axis=0)


def kinds(random):
    plain, persistent = weather(random), weather(random, 0.9)
    yield "Gaussian", plain
    yield "Gaussian, lag-1 correlation 0.9", persistent
    yield "Rain, 38% wet", np.maximum(plain - 0.3, 0) ** 2
    yield "Rain, from the persistent fields", np.maximum(persistent - 0.3, 0) ** 2
    yield "Rain, 0.6% wet", np.maximum(plain - 2.5, 0) ** 2
    yield "Lognormal", np.exp(plain)
    yield "sinh of a Gaussian", np.sinh(plain)


def trial(statistics, true, drawn):
    """Whether an extreme passes its limit, and how far out that of the greatest area mean lies."""
    spread = np.sqrt(max(statistics["squares"][true].mean() - statistics["field_mean"][true].mean() ** 2, 0))
    limits, fails = {}, False
    for name, extreme in EXTREMES.items():
        values = statistics[extreme.statistic]
        limits[name], _ = extreme.limit(values[true], len(drawn), spread, FALSE_ALARMS / len(EXTREMES))
        fails |= (extreme.sign * (values[drawn] - limits[name]) > 0).any()
    means = statistics["field_mean"][true]
    with np.errstate(invalid="ignore"):
        return fails, (limits["greatest_area_mean"] - means.mean()) / (means.max() - means.mean())


def study(trials):
    random, alarms, reaches = np.random.default_rng(1), {}, {}
    for name, fields in kinds(random):
        ends = {"field_greatest": fields.max((1, 2)), "field_least": fields.min((1, 2))}
        statistics = {**ends, "field_mean": fields.mean((1, 2)), "squares": (fields**2).mean((1, 2))}
        for true, count in SIZES:
            starts = random.integers(FIELDS - true, size=trials)
            found = [trial(statistics, slice(at, at + true), random.choice(FIELDS, count)) for at in starts]
            fails, reach = np.transpose(found)
            column = f"{count:,} beside {true:,}"
            alarms.setdefault(column, {})[name] = 100 * fails.mean()
            reaches.setdefault(column, {})[name] = np.nanmedian(reach)
    return [pd.DataFrame(each).reset_index(names="fields") for each in (alarms, reaches)]


if __name__ == "__main__":
    study_parser(__doc__).parse_args()
    alarms, reaches = study(TRIALS)
    publish(
        "The check of the extremes",
        f"Each column takes so many true fields as samples, beside so many consecutive true fields, in "
        f"{TRIALS} trials. The limit's constants were chosen on fields of these kinds, with another seed.",
        "## False alarms, in percent",
        alarms,
        "## Where the limit lies",
        "The median limit of the greatest area mean, as a multiple of the greatest true one. Both are "
        "measured from the true mean. A sample beyond it fails.",
        reaches,
    )
