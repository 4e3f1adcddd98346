"""Every score of a generator, beside what true fields, copies and surrogates would score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen import __version__
from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.comparison._bootstrap import CONFIDENCE, check_resamples
from fieldgen.evaluation.comparison._lineup import (
    baseline_count,
    choose_baselines,
    with_baselines,
    with_sequences,
)
from fieldgen.evaluation.comparison._pictured import map_coordinates
from fieldgen.evaluation.comparison._result import Comparison
from fieldgen.evaluation.comparison._scorer import Scorer
from fieldgen.evaluation.inputs import Dims, Fields, Inputs, read_inputs
from fieldgen.evaluation.inputs.sequences import runs_by_role
from fieldgen.evaluation.labels import MINUS, is_free
from fieldgen.evaluation.scores import SCORES, choose_scores
from fieldgen.evaluation.scores.transforms import NAMES
from fieldgen.evaluation.scores.velocity import require_velocity, velocity_channels
from fieldgen.evaluation.sets.fields import concatenate
from fieldgen.evaluation.sets.grid import Transform
from fieldgen.evaluation.sets.sequences import common_length, windows

_SHORTEST_SEQUENCE = 6  # so that it holds a lag of 5 steps


def compare(
    generated: Fields | Mapping[str, Fields],
    reference: Fields,
    context: Fields | None = None,
    *,
    floor: Fields | None = None,
    scores: Sequence[str] | None = None,
    baselines: Sequence[str] | None = None,
    prior: ArrayLike | None = None,
    periodic: bool | None = None,
    vorticity: bool = False,
    velocity: bool | None = None,
    rain: bool | None = None,
    transform: Transform | None = None,
    shells: tuple[int, int] | None = None,
    anomalies: bool = False,
    area_weighted: bool | None = None,
    block: int | str | None = None,
    resamples: int = 100,
    seed: int = 0,
    **dims: Unpack[Dims],
) -> Comparison:
    """Score generated fields against a reference, beside a floor and, given a context, four baselines.

    If both sets move evenly in `time`, the scores of sequences are added, and the baseline `lim`.

    Parameters
    ----------
    generated
        The fields, or a dict of several generators' fields by name. Each generator after the first also
        gets its paired difference from the first, as "B − A".
    context
        The fields that the generator was shown. They add the copy rates, novelty and the baselines. The
        floor's copy rates are those of the reference, which the generator never saw.
    floor
        True fields that are not in the reference, ideally as many as were generated. Without them,
        the floor is one part of the reference against the rest.
    scores
        The names of the scores to compute. By default, all that apply.
    baselines
        Which of copy, gaussian, copula, iaaft and lim to draw from the context. By default, all.
    prior
        The `energy_spectrum` of each task that the generator was trained on, as (task, [channel,] k). On a
        periodic grid the fitted baselines then use them to steady the context's spectrum, as a model can.
    periodic, transform, shells
        As for `melr`.
    vorticity
        The fields are vorticity on a periodic grid: add the errors of the enstrophy and energy fluxes.
    velocity
        Two channels are u and v: add the divergence error, and on a periodic grid the flux errors. By
        default the channels' names decide.
    rain
        Add the scores for rain. By default a channel gets them if it is never negative, and is either
        named as rain or often zero.
    anomalies
        Remove the reference's mean map from every set.
    area_weighted
        Weight pixels by their area in JSD, the tail error, each W2, the maps and the scores for rain. By
        default they are, on a grid of latitude and longitude.
    block
        Resample this many consecutive times together, or a duration such as "5D". By default a `block` or
        `trajectory` coordinate is used, else √n of n times; fields without times are resampled singly.
    resamples
        Bootstrap replicates behind each 95% interval. 0 skips the intervals.
    seed
        Seeds the baselines and the bootstrap.
    dims
        As for every score, except that levels and channels always stay apart. Tensors lose their gradient.
    """
    check_resamples(resamples)
    check_seed(seed)
    candidates, sets = _candidates(generated)
    sets |= {"reference": reference, "context": context, "floor": floor}
    sets = {role: each for role, each in sets.items() if each is not None}
    inputs = read_inputs(
        sets,
        gradient="dropped",
        periodic=periodic,
        transform=transform,
        area_weighted=area_weighted,
        dims=dims,
    )
    inputs, notes = _without_empty_fields(inputs.in_blocks(block))
    notes += _notes(inputs, candidates)
    grid, channels = inputs.grid, inputs.names(inputs.channels)
    if vorticity and not grid.periodic:
        raise FieldgenError("The enstrophy flux needs a periodic grid. If it is one, pass periodic=True.")
    flow = require_velocity(channels) if velocity else None
    if velocity is None:
        flow = velocity_channels(channels)
    if vorticity and flow:
        notes.append("The channels hold a velocity, not vorticity, so the fluxes are those of its curl.")
    elif vorticity and len(channels) > 1:
        notes.append("Each channel is taken for a vorticity. If they are u and v, ask for velocity instead.")
    first, runs = next(iter(candidates.values())), runs_by_role(inputs, "reference")
    length = common_length(runs[first], runs["reference"]) if first in runs else 0
    if not (in_time := length >= _SHORTEST_SEQUENCE) and runs_by_role(inputs, first):
        notes.append(
            "Time is not scored. That needs true and generated sequences with one even step, and two or more "
            f"of {_SHORTEST_SEQUENCE} steps in each set."
        )
    has = {
        "steps": in_time,
        "sequences": in_time,
        "context": context is not None,
        "rain": rain is not False and not anomalies,
        "channels": len(channels) > 1,
        "velocity": flow is not None,
        "vorticity": vorticity or (flow is not None and grid.periodic),
    }
    names = choose_scores(scores, [needs for needs, present in has.items() if not present])
    asked_for_rain = scores is not None and any(SCORES[name].needs == "rain" for name in names)
    if asked_for_rain and not has["channels"]:
        rain = True

    most = max(len(inputs.arrays[role]) for role in candidates.values())
    conventions = _conventions(inputs, candidates, shells, anomalies, resamples, seed)
    conventions |= {"sequence_length": length} if in_time else {}
    moving = [name for name in choose_baselines(baselines) if BASELINES[name].in_time]
    drawn = [name for name in choose_baselines(baselines) if name not in moving]

    def scored(part: Inputs) -> xr.Dataset:
        if drawn and context is not None:
            if (count := baseline_count(part, most)) < most:
                notes.append(f"The baselines have {count} fields each.")
            part = with_baselines(part, drawn, count, seed, prior, anomalies)
        for name in moving if in_time and "context" in runs else ():
            part = with_sequences(part, name, first, windows(runs[first], length), seed)
        options = shells, anomalies, rain, flow, resamples, seed, length
        return Scorer(part, candidates, names, *options, notes).score()

    results = inputs.each([dim for dim in inputs.kept if dim not in inputs.channels], scored)
    if not (asked_for_rain or results["is_rain"].any()):
        names = [name for name in names if SCORES[name].needs != "rain"]
    bounds = results[names].rename(scored="generator")
    values = bounds.sel(bound="value", drop=True).assign_attrs(conventions)
    maps = results[["is_rain", *(name for name, each in results.items() if "pictured" in each.dims)]]
    return Comparison(
        scores=values.assign_coords(units=inputs.units) if inputs.units.ndim else values,
        intervals=bounds.sel(bound=["low", "high"]),
        curves=results.drop_dims(["scored", "bound", "pictured"]).drop_vars("is_rain"),
        notes=tuple(dict.fromkeys(notes)),
        maps=maps.assign_coords(map_coordinates(inputs)),
        errors=bounds.sel(bound=["error", "dof"]),
    )


def _candidates(generated: Any) -> tuple[dict[str, str], dict[str, Any]]:
    """Each generator's role, which names its fields in errors, and the fields by role."""
    if not isinstance(generated, Mapping) or isinstance(generated, xr.Dataset):
        return {"generated": "generated"}, {"generated": generated}
    if not generated:
        raise FieldgenError("The dict of generators is empty. Give at least one, as in {'A': fields}.")
    for name in generated:
        if name != "generated" and not is_free(name):
            raise FieldgenError(
                f"A generator cannot be called {name!r}. Give each a text that is not reference, context, "
                f"floor or a baseline's name, and has no '{MINUS}'."
            )
    roles = {name: name if name == "generated" else f"“{name}”" for name in generated}
    return roles, {roles[name]: fields for name, fields in generated.items()}


def _without_empty_fields(inputs: Inputs) -> tuple[Inputs, list[str]]:
    """Leave out each field in which a channel has no value, as at a time that is missing from a record."""
    arrays, labels, notes = dict(inputs.arrays), dict(inputs.labels), []
    for role, fields in inputs.joint().items():
        empty = fields.reduce(lambda batch: np.isnan(batch).all(axis=(2, 3)).any(axis=1), concatenate)
        if empty.any() and not empty.all():
            arrays[role], labels[role] = arrays[role][~empty], fields[~empty].labels
            notes.append(
                f"Left out: {empty.sum()} of the {len(empty)} {role} fields, in which a channel holds only "
                f"NaN (first: sample {empty.argmax()})."
            )
    return replace(inputs, arrays=arrays, labels=labels), notes


def _notes(inputs: Inputs, candidates: dict[str, str]) -> list[str]:
    notes = []
    if inputs.grid.is_judged and not inputs.grid.periodic:
        notes.append(
            "The edges of the true fields do not all join, so the grid is not taken to be periodic. If it "
            "is, pass periodic=True, or --periodic."
        )
    counts = {name: len(inputs.arrays[role]) for name, role in candidates.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} {count}" for name, count in counts.items())
        notes.append(f"The generators have different numbers of fields ({listed}), which favours the larger.")
    return notes


def _conventions(
    inputs: Inputs,
    candidates: dict[str, str],
    shells: tuple[int, int] | None,
    anomalies: bool,
    resamples: int,
    seed: int,
) -> dict[str, str | int]:
    grid, arrays = inputs.grid, inputs.arrays
    names = [str(each.attrs.get(key, "")) for key in ("long_name", "variable") for each in arrays.values()]
    roles = {"generated": next(iter(candidates.values()))}
    roles |= {role: role for role in ("reference", "context", "floor") if role in arrays}
    low, high = shells or (1, grid.last_shell)
    labels = {name: inputs.labels[role] for name, role in roles.items()}
    return {
        "quantity": next(filter(None, names), "value"),
        "units": ", ".join(inputs.units.values.flat),
        "grid": f"{grid.shape[0]} × {grid.shape[1]}, {'periodic' if grid.periodic else 'not periodic'}",
        "fields": "anomalies from the reference's mean map" if anomalies else "whole",
        "pixel_weights": "area" if grid.area_weighted else "equal",
        "transform": NAMES[grid.transform],
        "melr": f"natural logarithm, shells {low} to {high}",
        "jsd": "divergence in nats, pooled Scott bandwidth",
        "w2": "rooted, exact, Euclidean on flattened fields",
        "interval": f"{CONFIDENCE:.0%}, bootstrap standard error" if resamples else "none",
        "resamples": int(resamples),
        "seed": int(seed),
        "created_by": f"fieldgen {__version__}",
        **{f"{name}_fields": len(arrays[role]) for name, role in roles.items()},
        **{f"{name}_blocks": len(np.unique(each)) for name, each in labels.items() if each is not None},
    }
