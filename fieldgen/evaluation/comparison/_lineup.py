"""Who is scored beside the generator: the floor, and baselines drawn from the context."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.errors import unknown
from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.baselines.cycle import split_cycle
from fieldgen.evaluation.baselines.examples import sits_at_bound
from fieldgen.evaluation.baselines.prior import with_expected_spectrum
from fieldgen.evaluation.inputs import Inputs
from fieldgen.evaluation.inputs.blocks import POOLED, SERIES, TIME
from fieldgen.evaluation.inputs.sequences import timeline
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.sequences import Runs, as_sequences, windows
from fieldgen.fields import holds_dates

Pair = tuple[FieldSet, FieldSet]

_BASELINE_FIELDS = (8, 1024)
_MOST_BASELINE_VALUES = 2**24


def choose_baselines(wanted: Sequence[str] | None) -> list[str]:
    """The baselines that were asked for, in their usual order, or all of them."""
    names = BASELINES if wanted is None else [wanted] if isinstance(wanted, str) else wanted
    for name in names:
        if name not in BASELINES:
            raise unknown("baseline", name, BASELINES)
    return [name for name in BASELINES if name in names]


def baseline_count(inputs: Inputs, generated: int) -> int:
    """As many as were generated, if they fit in memory."""
    return min(
        generated, int(np.clip(_MOST_BASELINE_VALUES // inputs.arrays["context"][0].size, *_BASELINE_FIELDS))
    )


def with_baselines(
    inputs: Inputs, names: list[str], count: int, seed: int, prior: ArrayLike | None, anomalies: bool
) -> Inputs:
    """The inputs with one more set for each baseline. Channels are drawn together, to keep their links."""
    sets, context, grid = inputs.joint(), inputs.arrays["context"], inputs.grid
    examples = sets["context"].load(np.float32 if context.dtype == np.float32 else np.float64)
    # A stationary baseline has no mean map of its own, so it is lent the one that will be taken from it.
    lent = sets["reference"].summary.mean if anomalies and grid.periodic else None
    fitted = examples if lent is None else examples - lent
    if prior is not None and grid.periodic and not np.isnan(fitted).any():
        bounded = np.array([sits_at_bound(channel) for channel in fitted.swapaxes(0, 1)])
        fitted = np.where(bounded[:, None, None], fitted, with_expected_spectrum(fitted, prior, grid))
    least = np.full((examples.shape[1], 1, 1), -np.inf)
    if not grid.periodic and TIME in context.coords and _is_dated(context[TIME]):
        fitted, lent = split_cycle(examples, context[TIME].values, count)
        least[lent.any((0, 2, 3)) & (np.nanmin(examples, (0, 2, 3)) >= 0)] = 0
    arrays = {}
    for name in names:
        baseline = BASELINES[name]
        fields = baseline.draw(fitted if baseline.fitted else examples, count, seed, periodic=grid.periodic)
        if baseline.fitted and lent is not None:
            fields = np.maximum(fields + lent, least)
        fields = fields.astype(examples.dtype, copy=False).reshape(count, *context.shape[1:])
        arrays[name] = xr.DataArray(fields, {"units": ""}, context.dims)
    return replace(inputs, arrays=inputs.arrays | arrays)


def _is_dated(times: xr.DataArray) -> bool:
    return holds_dates(times) and bool(times.notnull().all())


def with_sequences(inputs: Inputs, name: str, role: str, places: np.ndarray, seed: int) -> Inputs:
    """The inputs with a baseline's sequences, like those of the set `role` at `places` (sequence, time)."""
    context, (count, length) = inputs.arrays["context"], places.shape
    count = min(count, max(_BASELINE_FIELDS[0], _MOST_BASELINE_VALUES // (length * context[0].size)))
    examples = xr.DataArray(
        inputs.joint()["context"].load(), timeline(context).coords, ("sample", "channel", "y", "x")
    )
    model = BASELINES[name].draw(examples, inputs.grid.periodic)
    firsts, own = inputs.arrays[role][TIME].values[places[:count, 0]], context[TIME].values[0]
    if type(firsts[0]) is type(own) and np.asarray(own).dtype.kind in "MO":
        starts = Counter(firsts)
    else:
        starts = Counter([None] * count)
    drawn = [model.sample(n, length, seed + at, first=first) for at, (first, n) in enumerate(starts.items())]
    series, times = np.divmod(np.arange(count * length), length)
    coords = {"units": "", TIME: (POOLED, times), SERIES: (POOLED, series)}
    fields = xr.DataArray(np.concatenate(drawn).reshape(-1, *context.shape[1:]), coords, context.dims)
    return replace(inputs, arrays=inputs.arrays | {name: fields}, labels=inputs.labels | {name: series})


def line_up_sequences(
    sets: dict[str, FieldSet], candidates: dict[str, str], runs: dict[str, Runs], length: int
) -> dict[str, Pair]:
    """`line_up` of the sets that hold sequences of this length. The context's own stand for its copies."""
    places = {role: windows(each, length) for role, each in runs.items()}
    cut = {role: as_sequences(sets[role], each) for role, each in places.items() if len(each)}
    cut |= {"copy": cut["context"]} if "copy" in sets and "context" in cut else {}
    return line_up(cut, {name: role for name, role in candidates.items() if role in cut})


def line_up(sets: dict[str, FieldSet], candidates: dict[str, str]) -> dict[str, Pair]:
    """Each generator's fields, and the true fields that they are scored against. `candidates` gives roles."""
    reference = sets["reference"]
    pairs = {name: (sets[role], reference) for name, role in candidates.items()}
    if "floor" in sets:
        pairs["floor"] = sets["floor"], reference
    elif split := halves(reference, max(len(fields) for fields, _ in pairs.values())):
        pairs["floor"] = split
    return pairs | {name: (sets[name], reference) for name in BASELINES if name in sets}


def halves(reference: FieldSet, most: int) -> Pair | None:
    """Up to half of the fields, and those in other blocks. Blocks alternate, to share any trend."""
    blocks = reference.blocks
    first = blocks < len(blocks) // 2 if reference.labels is None else blocks % 2 == 1
    chosen = np.flatnonzero(first)[:most]
    others = np.flatnonzero(~np.isin(blocks, blocks[chosen]))
    return (reference[chosen], reference[others]) if len(chosen) else None
