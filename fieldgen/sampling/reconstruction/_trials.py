"""What a report needs: members and baselines, beside true values that they were not given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import holds_dates
from fieldgen.fields.subsets import spread_in_time
from fieldgen.sampling.reconstruction._baselines import bcsd, dineof
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds import Corrected, Gridded

Draw = Callable[[dict[int, Rows], bool, bool], np.ndarray]
"""From cases, whether to krige and whether the cases have all their rows, to (case, member, cell)."""

_MOST_VALUES = 2**25
_MOST_HELD_BACK_CASES = 64
_HELD_BACK_SHARE = 0.2
_PICTURED_CASES = 4
_HOLDING_STREAM = 4


@dataclass(frozen=True)
class Trial:
    """Values are on the grid, or else they are the held-back observations of each case in one row."""

    ensembles: dict[str, xr.DataArray]
    """By name, as (case, member, channel, y, x). The first is the one on trial."""
    truth: xr.DataArray
    """(case, channel, y, x), with NaN in what is not to be scored."""
    pictures: xr.Dataset
    """For a few cases: observed, mean, member, spread, and the truth or what was held back."""
    notes: list[str]
    source: str = ""


@dataclass(frozen=True)
class Rivals:
    """The method on trial, and its baselines. `twins` has each case's place in the context, or else -1."""

    observations: Observations
    target: Target
    draw: Draw
    kriging: bool
    twins: np.ndarray
    members: int

    def ensembles(self, cases: dict[int, Rows], whole: bool) -> dict[str, np.ndarray]:
        """By name, as (case, member, cell)."""
        target = self.target
        shown = spread_in_time(target.fields, len(target.values))
        is_other = ~np.isin(shown, self.twins[list(cases)])
        context = target.values.reshape(len(shown), -1)[is_other]
        return {
            **({} if self.kriging else {"generated": self.draw(cases, False, whole)}),
            "kriging": self.draw(cases, True, whole),
            **self._usual(cases, context),
            **(
                {"context": np.broadcast_to(context, (len(cases), *context.shape))}
                if len(context) > 1
                else {}
            ),
        }

    def _usual(self, cases: dict[int, Rows], context: np.ndarray) -> dict[str, np.ndarray]:
        """Where the members differ in their coarse values, BCSD is given as many versions of them."""
        observations, rows = self.observations, list(cases.values())
        if not isinstance(observations, Gridded | Corrected):
            return {}
        if observations.is_coarse:
            times = xr.DataArray(observations.labels.get("time"))
            months = times.dt.month.values[list(cases)] if times.ndim and holds_dates(times) else None
            versions = range(1 if all(one.versions is None for one in rows) else self.members)
            each = (bcsd([one.of_member(at) for one in rows], months, self.target) for at in versions)
            return {"BCSD": np.stack(list(each), 1)}
        if np.count_nonzero(self.twins >= 0) == len(self.target.fields):  # It fills a record in its own way.
            others = np.setdiff1d(np.flatnonzero(self.twins >= 0), list(cases))
            others = others[_spaced(len(others), len(self.target.values))]
            context = np.array([observations.case(one).on_grid() for one in others]).reshape(
                -1, context.shape[1]
            )
        return {"DINEOF": dineof(rows, context, self.target)[:, None]}


def most_cases(target: Target, n: int, most: int | None) -> int:
    return most or _MOST_VALUES // (max(n, len(target.values)) * target.valid.size)


def against_truth(observations: Observations, target: Target, most: int, rivals: Rivals, truth: Any) -> Trial:
    chosen = _spaced(observations.count, most)
    true = _aligned(Gridded(truth, target, role="true"), observations, chosen)
    cases = {case: observations.case(case) for case in chosen}
    scored = true.copy()
    for values, rows in zip(scored, cases.values(), strict=True):
        values[rows.single_cells] = np.nan
    notes = ["Cells that were observed one by one are not scored, because they agree by construction."]
    if np.isnan(scored).all():
        scored, notes = (
            true,
            ["Every cell was observed, so the scores show only how much noise was taken out."],
        )
    ensembles = rivals.ensembles(cases, whole=True)
    pictures = _pictures(cases, next(iter(ensembles.values())), {"truth": true}, observations, target)
    ensembles = {name: one.reshape(*one.shape[:2], *target.shape) for name, one in ensembles.items()}
    notes += _note_on_cases(chosen, observations)
    return _trial(ensembles, scored.reshape(-1, *target.shape), pictures, notes, target)


def holding_back(observations: Observations, target: Target, most: int, rivals: Rivals, seed: int) -> Trial:
    most = min(_MOST_HELD_BACK_CASES, most)
    cases, held, random = {}, [], np.random.default_rng([0, _HOLDING_STREAM, seed])
    for case in _spaced(observations.count, most):
        rows = observations.case(case)
        if len(groups := np.unique(rows.groups)) > 1:
            back = np.isin(
                rows.groups, random.permutation(groups)[: math.ceil(_HELD_BACK_SHARE * len(groups))]
            )
            cases[case] = rows.select(~back)
            held.append(rows.select(back))
    if not cases or not held[0].averages:
        raise FieldgenError(
            "There are too few observations to hold some back. Give a --truth for the report."
        )
    fields = rivals.ensembles(cases, whole=False)
    shown = {"held back": np.stack([rows.on_grid() for rows in held])}
    pictures = _pictures(cases, next(iter(fields.values())), shown, observations, target)
    channels = [rows.cells // target.valid[0].size for rows in held]
    shape = (target.shape[0], 1, max(len(rows.values) for rows in held))
    truth = np.full((len(cases), *shape), np.nan)
    ensembles = {name: np.full((*one.shape[:2], *shape), np.nan, one.dtype) for name, one in fields.items()}
    for case, (rows, channel) in enumerate(zip(held, channels, strict=True)):
        places = channel, 0, np.arange(len(channel))
        truth[case][places] = rows.values
        for name, members in fields.items():
            errors = rows.errors * random.standard_normal((members.shape[1], len(channel)))
            ensembles[name][case][:, *places] = rows.observe(members[case]) + errors * (len(errors) > 1)
    notes = [
        f"No truth was given. So about {_HELD_BACK_SHARE:.0%} of each case's observations were held back, in "
        "whole stations or tiles, and are scored against members that were drawn from the rest, with the "
        "observations' noise added. The written members use all the observations.",
        "This tests the filling of gaps. It cannot test any scale that is finer than the observations.",
        *_note_on_cases(list(cases), observations),
    ]
    return _trial(ensembles, truth, pictures, notes, target)


def _spaced(count: int, most: int) -> list[int]:
    most = min(count, max(most, 1))
    return [index * count // most for index in range(most)]


def _note_on_cases(chosen: list[int], observations: Observations) -> list[str]:
    note = f"{len(chosen):,} of the {observations.count:,} cases are scored, at even intervals."
    return [note] * (len(chosen) < observations.count)


def _aligned(truth: Gridded, observations: Observations, chosen: list[int]) -> np.ndarray:
    """The truth of the chosen cases, as (case, cell). It is NaN in the cells and channels that it lacks."""
    if truth.is_coarse:
        raise FieldgenError("The truth's cells are not those of the context. Give both on one grid.")
    places = np.arange(observations.count)
    times, own = (
        one.labels["time"].to_index() if "time" in one.labels else None for one in (observations, truth)
    )
    if times is not None and own is not None and own.is_unique and times.dtype.kind == own.dtype.kind in "MO":
        if ((places := own.get_indexer(times)) < 0).any():
            raise FieldgenError(
                f"The truth has no field at {times[places.argmin()]}. Give one for each case."
            )
    elif truth.count != observations.count:
        raise FieldgenError(
            f"The truth has {truth.count:,} fields, and there are {observations.count:,} cases. "
            "Give one for each."
        )
    return np.stack([truth.case(place).on_grid() for place in places[chosen]])


def _pictures(
    cases: dict[int, Rows],
    members: np.ndarray,
    more: dict[str, np.ndarray],
    observations: Observations,
    target: Target,
) -> xr.Dataset:
    places = _spaced(len(cases), _PICTURED_CASES)
    numbers, members = np.array(list(cases))[places], members[places].astype(float)
    maps = {
        "observed": np.stack([cases[number].on_grid() for number in numbers]),
        "mean": members.mean(1),
        "member": members[:, 0],
        "spread": members.std(1, ddof=1),
        **{name: values[places] for name, values in more.items()},
    }
    coords = {dim: target.fields[dim].variable for dim in "yx"}
    coords |= {name: one[numbers] for name, one in observations.labels.items() if name == "time"}
    return xr.Dataset(
        {name: (("case", "channel", "y", "x"), one.reshape(-1, *target.shape)) for name, one in maps.items()},
        {
            **coords,
            "case": numbers,
            "channel": target.names,
            "units": ("channel", [one.units for one in target.channels]),
        },
    )


def _trial(
    ensembles: dict[str, np.ndarray],
    truth: np.ndarray,
    pictures: xr.Dataset,
    notes: list[str],
    target: Target,
) -> Trial:
    """Channels in which nothing can be scored are left out."""
    scored, coords = ~np.isnan(truth).all((0, 2, 3)), {"channel": target.names}
    if not scored.any():
        raise FieldgenError("The truth is NaN in every cell of the context's grid. Give the true fields.")
    kept = slice(None) if scored.all() else scored
    return Trial(
        {
            name: xr.DataArray(one, coords, ("case", "member", "channel", "y", "x")).isel(channel=kept)
            for name, one in ensembles.items()
        },
        xr.DataArray(truth, coords, ("case", "channel", "y", "x")).isel(channel=kept),
        pictures,
        notes,
    )
