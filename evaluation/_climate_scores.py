"""The generators of the climate benchmark that learn nothing, and the scores that all generators get."""

from functools import partial

import numpy as np
import pandas as pd

from fieldgen.evaluation import compare
from fieldgen.evaluation.baselines import gaussian, gaussian_copula, iaaft, in_turn
from fieldgen.fields import describe
from fieldgen.sampling.record.dates import Occasion
from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.sampler import RecordSampler
from fieldgen.sampling.record.survey import Survey

MODEL, TUNED = "fieldgen", "fieldgen, tuned"
FLOOR, COPIED, AIDED = "True fields (the floor)", "The context, copied", ", aided"
FITTED = {"Gaussian": gaussian, "Gaussian copula": gaussian_copula, "IAAFT": iaaft}
SCORES = ["texture_error", "melr", "jsd", "correlation_error", "novelty", "copy_rate"]
PILOT = 128


class Baseline:
    """A baseline in the model's place, so that it gets the same cycle, trend, quantile map and bounds."""

    def __init__(self, method, shown):
        self.method, self.shown = method, shown

    def draw(self, seed, indices):
        return self.method(self.shown, len(indices), seed, periodic=False).astype(np.float32)

    def pilot(self):
        return self.draw(0, range(PILOT))


def aided(method, context, count, seed):
    fields, about = describe(context, False)
    sampler = RecordSampler(Record.of(Survey(fields), about), partial(Baseline, method), len(context))
    return sampler.samples(Occasion()).draw(seed, range(count)).reshape(count, *context.shape[1:])


def baselines(region, size, count):
    """The fields of every generator but the model, by name."""
    context = region.context(size)
    values = context.values
    drawn = {FLOOR: region.others(count).values, COPIED: values[in_turn(size, count)]}
    for name, method in FITTED.items():
        drawn[name] = method(values, count, region.seed, periodic=False).astype(np.float32)
        drawn[name + AIDED] = aided(method, context, count, region.seed)
    return drawn


def score(region, size, drawn):
    """One row for each generator and variable."""
    variables, reference = region.variables, region.reference
    names = (
        SCORES
        + ["cross_correlation_error"] * (len(variables) > 1)
        + ["dry_fraction_error"] * ("tp" in variables)
    )
    # The floor is a generator like any other here, so the comparison's own is kept as cheap as can be.
    options = {"floor": region.others(2), "baselines": [], "periodic": False, "resamples": 0}
    scores = compare(drawn, reference, region.context(size), scores=names, **options).scores
    rows = []
    for name, fields in drawn.items():
        for index, variable in enumerate(variables):
            own = scores.sel(generator=name).isel(channel=index, missing_dims="ignore")
            row = {"generator": name, "variable": variable} | {each: float(own[each]) for each in names}
            if variable == "tp":
                found, true = (wettest(each, index) for each in (fields, reference.values))
                row["wettest_error"] = abs(found / true - 1)
            rows.append(row)
    return pd.DataFrame(rows).assign(region=region.name, split=region.split, size=size)


def wettest(fields, channel):
    """The 98th percentile of the regional mean."""
    return np.quantile(fields.reshape(len(fields), -1, *fields.shape[-2:])[:, channel].mean((1, 2)), 0.98)
