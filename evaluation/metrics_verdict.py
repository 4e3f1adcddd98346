"""Count how often the verdict finds fault with true fields, and how often diversity's interval covers 1."""

import numpy as np
import pandas as pd
from _results import publish, study_parser
from scipy.ndimage import gaussian_filter

from fieldgen.reporting import judge
from fieldgen.solvers import NavierStokes2D, random_vorticity

FIELDS, CONTEXT, SIDE, RESAMPLES = 32, 16, 24, 30
NEEDED = 3 * FIELDS + CONTEXT
# The scores that the verdict reads, and those that only some fields have.
SCORES = [
    *("jsd", "tail_error", "mean_map_error", "spread_map_error"),
    *("melr_weighted", "melr", "correlation_error", "texture_error", "flatness_error"),
    *("copy_rate", "patch_copy_rate", "novelty", "diversity"),
]
OF_WEATHER = ["dry_fraction_error", "wet_area_error", "heavy_rain_error", "cross_correlation_error"]


def gaussian_fields(random, count=NEEDED):
    fields = gaussian_filter(random.standard_normal((count, SIDE, SIDE)), (0, 1, 1.5), mode="wrap")
    return fields / fields.std()


def weather(random):
    """Temperature over hills, and showers that go with it, on a region with a masked corner."""
    heat, other = (gaussian_fields(random)[:, :12, :16] for _ in range(2))
    wetness = 0.6 * heat + 0.8 * other + random.standard_normal((NEEDED, 1, 1))
    fields = np.stack([280 + np.arange(16) + heat, np.maximum(wetness - 0.5, 0) ** 2], axis=1)
    fields[..., :3, :5] = np.nan
    return fields


def kinds(trials):
    """For each kind of field, how to draw a trial's fields and how to judge them."""
    count = max(NEEDED, 20 * trials)
    initial = np.stack([random_vorticity(32, seed=seed) for seed in range(count)])
    flows = NavierStokes2D(1e-2).solve(initial.astype(np.float32), time=3.0)
    fresh = np.random.default_rng(2**20)
    return {
        "Gaussian": (
            gaussian_fields,
            {"baselines": ["copy", "iaaft"], "generate": lambda _: gaussian_fields(fresh, FIELDS)},
        ),
        "Turbulence": (
            lambda random: flows[random.choice(count, NEEDED, replace=False)],
            {"vorticity": True, "scores": [*SCORES, "flux_error"]},
        ),
        "Temperature and rain": (weather, {"periodic": False, "scores": [*SCORES, *OF_WEATHER]}),
    }


def trial(fields, seed, options):
    own, reference, floor, context = np.split(fields, FIELDS * np.arange(1, 4))
    options = {"scores": SCORES, "baselines": ["copy"], "periodic": True, **options}
    found = judge(own, reference, context, floor=floor, resamples=RESAMPLES, seed=seed, **options)
    checks = [check for each in found.checks.values() for check in each]
    answers = pd.Series([check.answer for check in checks if check.claim != "Keeps extremes in range"])
    diversity = found.table.query("generator == 'generated' and score == 'diversity'")
    return {
        "verdicts with a fault [%]": answers.isin(["No", "Partly"]).any(),
        "checks unclear [%]": (answers == "Unclear").mean(),
        "intervals of diversity that hold 1 [%]": ((diversity["low"] < 1) & (diversity["high"] > 1)).mean(),
    }


def study(trials):
    rows = {}
    for name, (draw, options) in kinds(trials).items():
        found = [trial(draw(np.random.default_rng(seed)), seed, options) for seed in range(trials)]
        rows[name] = 100 * pd.DataFrame(found).mean()
        print(name, rows[name].round(1).to_dict(), flush=True)
    return pd.DataFrame(rows).T.reset_index(names="fields")


if __name__ == "__main__":
    parser = study_parser(__doc__)
    parser.add_argument("--smoke", action="store_true")
    smoke = parser.parse_args().smoke
    trials = 1 if smoke else 100
    publish(
        "How often true fields are flagged",
        f"{trials} trials of each kind. In each, {FIELDS} true fields are judged against {FIELDS} others, "
        f"with a floor of {FIELDS} and a context of {CONTEXT}. A fault is a “No” or a “Partly” in any check "
        "of any channel but that of the extremes. The turbulence is drawn from 2,000 simulated fields, "
        "and the other kinds are made anew. The Gaussian fields also take the check “Uses the context”, "
        "which they can only leave unclear.",
        study(trials),
        save=not smoke,
    )
