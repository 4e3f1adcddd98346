"""Hold whole sequences out of a record, and score forecasts that start from held-out fields."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation import compare_forecasts
from fieldgen.evaluation.labels import MINUS
from fieldgen.evaluation.sets.sequences import usual_length, windows
from fieldgen.fields import has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.fields.subsets import spread_out
from fieldgen.reporting._table import AHEAD

if TYPE_CHECKING:  # Sampling needs torch, and scoring must not.
    from fieldgen.sampling.record.dates import Occasion

_SHORTEST, _LONGEST = 12, 365
_FEWEST_SEQUENCES = 4
_DAYS_OFF = (1, 15, 45, 183)
"""How far from the samples' first day of the year a true sequence may begin: the least that will do."""
_CASES, _MEMBERS, _PAST, _LEADS = 12, 4, 10, 5


def held_out_sequences(
    fields: xr.DataArray, length: int, occasion: "Occasion"
) -> tuple[np.ndarray, np.ndarray]:
    """The places (sequence, time) of every third stretch that begins when samples do, and those of the pool.

    The pool has all the fields that lie over a quarter of a sequence away from those.
    """
    runs = Cadence.of(fields).runs
    length = min(max(length, _SHORTEST), _LONGEST, usual_length(runs))
    days_off = _days_from_first(fields, occasion)
    for steps in (length // share for share in (1, 2, 4, 8) if 2 * length >= share * _SHORTEST):
        for most in _DAYS_OFF:
            found = [(run, at) for run in runs for at in _starts(days_off[run] <= most, steps)]
            if len(found) >= _FEWEST_SEQUENCES:
                held, gap = found[1 :: 3 if len(found) > _FEWEST_SEQUENCES else 2], steps // 4
                near = np.concatenate([run[max(at - gap, 0) : at + steps + gap] for run, at in held])
                places = np.array([run[at : at + steps] for run, at in held])
                return places, np.setdiff1d(np.arange(len(fields)), near)
    raise FieldgenError(
        f"A report needs {_FEWEST_SEQUENCES} stretches of {_SHORTEST // 2} consecutive fields or more, to "
        "hold some out, and this context has fewer. Give a longer record, or leave --report out."
    )


def _days_from_first(fields: xr.DataArray, occasion: "Occasion") -> np.ndarray:
    """How many days of the year lie between each field and the first of the record, or of the season.

    It is infinite out of season, and at another hour than the first's.
    """
    if not has_dates(fields):
        return np.zeros(len(fields))
    time, in_season = fields["time"], occasion.fields_in_season(fields)
    month, day, hour = (getattr(time.dt, name).values for name in ("month", "day", "hour"))
    days = ((month - (occasion.months or [1])[0]) % 12) * 365 / 12 + day
    first = np.lexsort([hour, days, ~in_season])[0] if occasion.months else time.values.argmin()
    off = abs(days - days[first])
    has_daily_cycle = np.count_nonzero(hour == hour[first]) >= 2 * _FEWEST_SEQUENCES and np.ptp(day) > 7
    return np.where(
        in_season & ((hour == hour[first]) | (not has_daily_cycle)), np.minimum(off, 365 - off), np.inf
    )


def _starts(allowed: np.ndarray, length: int) -> list[int]:
    """The first places of stretches that fit into a run, one after another."""
    starts: list[int] = []
    for at in np.flatnonzero(allowed[: max(len(allowed) - length + 1, 0)]):
        if not starts or at >= starts[-1] + length:
            starts.append(int(at))
    return starts


def _timed_as(truth: xr.DataArray, forecast: xr.DataArray) -> xr.DataArray:
    """A monthly record may stamp each month on another day than its forecast does."""
    return forecast.assign_coords(time=truth["time"].values) if has_dates(truth) else forecast


def forecast_rows(
    generators: Mapping[str, Callable[..., Any]],
    reference: xr.DataArray,
    context: xr.DataArray,
    periodic: bool,
    seed: int,
) -> pd.DataFrame:
    """Rows for the CRPS at each lead. A generator is called with `n`, `seed`, `length` and `start`."""
    runs = Cadence.of(reference).runs
    places = windows(runs, min(usual_length(runs), _PAST + _LEADS))
    leads, truths = (
        min(_LEADS, places.shape[1] // 2),
        reference[places[spread_out(len(places), _CASES)].ravel()],
    )
    cases = [truths[at : at + places.shape[1]] for at in range(0, len(truths), places.shape[1])]
    forecasts = {
        name: [
            _timed_as(
                case[-leads:], sample(n=_MEMBERS, seed=seed + 1 + at, length=leads, start=case[:-leads])
            )
            for at, case in enumerate(cases)
        ]
        for name, sample in generators.items()
    }
    table = compare_forecasts(forecasts, cases, context, periodic=periodic, seed=seed)
    table = table[table["score"].eq("crps") & ~table["generator"].str.match(f"floor$|persistence($|{MINUS})")]
    dof = len(cases) - 1 or np.nan
    return pd.DataFrame(
        {
            "channel": table["channel"].astype(str) if "channel" in table else "",
            "generator": table["generator"].replace("climatology", "copy"),
            "score": AHEAD + table["lead_time"].astype(str),
            "value": table["value"],
            "error": (table["high"] - table["value"]) / stdtrit(dof, 0.975),
            "dof": dof,
        }
    )
