"""Find the order in time of the sets that users pass."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Inputs, Score, read_inputs
from fieldgen.evaluation.inputs.blocks import SERIES, TIME
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.masks import share_mask
from fieldgen.evaluation.sets.sequences import Runs, as_sequences, common_length, usual_length, windows
from fieldgen.fields.cadence import Cadence


def timeline(array: xr.DataArray) -> xr.DataArray:
    """The labels `time` and `trajectory` of a set's fields, along `sample`."""
    labels = {"time": array[TIME].values, "trajectory": array[SERIES].values}
    return xr.DataArray(
        np.empty(len(array)), {name: ("sample", each) for name, each in labels.items()}, "sample"
    )


def runs_by_role(inputs: Inputs, lead: str) -> dict[str, Runs]:
    """The runs of each set that moves by the same even step in time as the set `lead`."""
    cadences = {}
    for role, array in inputs.arrays.items():
        try:
            if TIME in array.coords:
                cadences[role] = Cadence.of(timeline(array))
        except FieldgenError:
            continue  # Its fields are scattered in time.
    if lead not in cadences:
        return {}

    def is_alike(role: str) -> bool:
        """Times that only count the steps fit any step."""
        own, other = cadences[role], cadences[lead]
        is_counted = any(inputs.arrays[each][TIME].dtype.kind in "iu" for each in (role, lead))
        return is_counted or (own.unit == other.unit and math.isclose(own.step, other.step, rel_tol=0.01))

    return {role: cadence.runs for role, cadence in cadences.items() if is_alike(role)}


def score_sequences(
    function: Callable[..., Any],
    given: Mapping[str, Any],
    length: int | None,
    area_weighted: bool | None,
    dims: Dims,
) -> Score:
    """A function of one set or two, each cut into sequences of `length` steps, for each channel."""
    inputs = read_inputs(given, area_weighted=area_weighted, dims=dims)
    runs = runs_by_role(inputs, next(iter(given)))
    if lacking := [role for role in given if role not in runs]:
        raise FieldgenError(
            f"The {lacking[0]} fields are no sequences with the step of the others. Give each set an axis "
            "`time` with even steps and 9 fields or more, as in axes='sample,time,y,x'."
        )
    if length is None:
        length = common_length(*runs.values()) if len(runs) > 1 else usual_length(*runs.values())
    if not 2 <= length <= (most := min(max(map(len, each)) for each in runs.values())):
        raise FieldgenError(f"The sequences would have {length} steps. Give a `length` from 2 to {most}.")

    def of_sequences(*sets: FieldSet) -> Any:
        return function(*(as_sequences(each, windows(runs[each.role], length)) for each in share_mask(*sets)))

    return inputs.score(of_sequences)
