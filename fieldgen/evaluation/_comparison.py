"""Every score of a generator, beside what true fields, copies and Gaussian noise would score."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from fieldgen import __version__
from fieldgen._errors import FieldgenError, unknown
from fieldgen.evaluation._bootstrap import CONFIDENCE
from fieldgen.evaluation._grid import Transform
from fieldgen.evaluation._scorer import NEED_CONTEXT, NEED_VORTICITY, SCORES, Scorer
from fieldgen.evaluation._transforms import NAMES
from fieldgen.evaluation.inputs import Fields, Inputs, check_seed, read_inputs
from fieldgen.evaluation.result import Comparison


def compare(
    generated: Fields,
    reference: Fields,
    context: Fields | None = None,
    *,
    floor: Fields | None = None,
    scores: Sequence[str] | None = None,
    periodic: bool | None = None,
    vorticity: bool = False,
    transform: Transform | None = None,
    shells: tuple[int, int] | None = None,
    anomalies: bool = False,
    area_weighted: bool = False,
    block: int | str | None = None,
    resamples: int = 100,
    seed: int = 0,
) -> Comparison:
    """Score generated fields against a reference, beside a floor and, given a context, two baselines.

    Parameters
    ----------
    context
        The fields that the generator was shown. They add the copy rate, novelty, and the `copy` and
        `gaussian` baselines. The floor's copy rate is that of the reference, which the generator never saw.
    floor
        True fields that are not in the reference, ideally as many as were generated. Without them,
        the floor is one part of the reference against the rest.
    scores
        The names of the scores to compute. By default, all that apply.
    periodic, transform, shells
        As for `melr`.
    vorticity
        The fields are vorticity on a periodic grid: add the errors of the enstrophy and energy fluxes.
    anomalies
        Remove the reference's mean map from every set.
    area_weighted
        Weight pixels by their area in JSD, the tail error and each W2.
    block
        Resample this many consecutive times together, or a duration such as "5D". By default a `block` or
        `trajectory` coordinate is used, else √n of n times; fields without times are resampled singly.
    resamples
        Bootstrap replicates behind each 95% interval. 0 skips the intervals.
    seed
        Seeds the Gaussian baseline and the bootstrap.
    """
    if not isinstance(resamples, Integral) or resamples < 0 or resamples == 1:
        raise FieldgenError(f"resamples is {resamples!r}. Give a whole number from 2, or 0 for no intervals.")
    given = {"generated": generated, "reference": reference, "context": context, "floor": floor}
    inputs = read_inputs(periodic, **{role: fields for role, fields in given.items() if fields is not None})
    inputs = inputs.using(transform=transform, area_weighted=area_weighted).in_blocks(block)
    if vorticity and not inputs.grid.periodic:
        raise FieldgenError("The enstrophy flux needs a periodic grid. On a region, leave vorticity=False.")
    scorer = Scorer(
        _names(scores, vorticity, context is not None), shells, anomalies, resamples, check_seed(seed)
    )
    if inputs.grid.circles and not area_weighted:
        scorer.notes.append("Pixels near the poles count as much as any other. Area weights would mend that.")

    results = inputs.map(scorer)
    bounds = results[scorer.names].rename(scored="generator")
    values = bounds.sel(bound="value", drop=True).assign_attrs(_conventions(inputs, scorer))
    return Comparison(
        scores=values.assign_coords(units=inputs.units) if inputs.units.ndim else values,
        intervals=bounds.sel(bound=["low", "high"]),
        curves=results.drop_dims(["scored", "bound"]),
        notes=tuple(dict.fromkeys(scorer.notes)),
    )


def _names(wanted: Sequence[str] | None, vorticity: bool, context: bool) -> list[str]:
    lacking = {name: "vorticity=True" for name in NEED_VORTICITY if not vorticity}
    lacking |= {name: "a context" for name in NEED_CONTEXT if not context}
    if wanted is None:
        return [name for name in SCORES if name not in lacking]
    names = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    for name in names or [""]:
        if name not in SCORES:
            raise unknown("score", name, SCORES)
        if name in lacking:
            raise FieldgenError(f"{name} needs {lacking[name]}. Give that, or leave the score out.")
    return names


def _conventions(inputs: Inputs, scorer: Scorer) -> dict[str, str | int]:
    grid, first = inputs.grid, next(iter(inputs.arrays.values()))
    low, high = scorer.shells or (1, grid.last_shell)
    blocks = {role: len(np.unique(labels)) for role, labels in inputs.labels.items() if labels is not None}
    return {
        "quantity": str(first.attrs.get("long_name", "value")),
        "units": ", ".join(inputs.units.values.flat),
        "grid": f"{grid.shape[0]} × {grid.shape[1]}, {'periodic' if grid.periodic else 'not periodic'}",
        "fields": "anomalies from the reference's mean map" if scorer.anomalies else "whole",
        "pixel_weights": "area" if grid.area_weighted else "equal",
        "transform": NAMES[grid.transform],
        "melr": f"natural logarithm, shells {low} to {high}",
        "jsd": "divergence in nats, pooled Scott bandwidth",
        "w2": "rooted, exact, Euclidean on flattened fields",
        "interval": f"{CONFIDENCE:.0%}, bootstrap standard error" if scorer.resamples else "none",
        "resamples": int(scorer.resamples),
        "seed": int(scorer.seed),
        "created_by": f"fieldgen {__version__}",
        **{f"{role}_fields": array.sizes["sample"] for role, array in inputs.arrays.items()},
        **{f"{role}_blocks": count for role, count in blocks.items()},
    }
