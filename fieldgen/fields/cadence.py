"""Which fields of a record follow each other, and by what step in time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields._roles import role_of
from fieldgen.fields.canonical import has_dates

FEWEST_PAIRS = 8
_JITTER = 0.05
"""The share of a step by which a time stamp may be off."""
_FEWEST_FIXED_STEPS = 4
"""No more than two months, or three years, in a row are equally long."""


@dataclass(frozen=True)
class Cadence:
    """`runs` hold the places of consecutive fields. Any other gap, and a new trajectory, is a break."""

    runs: list[np.ndarray]
    step: float
    """In `unit`s."""
    unit: str
    """Either "months" or "seconds", or "" for times that are plain numbers."""

    @classmethod
    def of(cls, fields: xr.DataArray) -> Self:
        """Refuse a context that has no order, uneven steps or too few pairs."""
        is_span = has_dates(fields) or ("time" in fields.coords and fields["time"].dtype.kind == "m")
        unit = "months" if _is_monthly(fields) else "seconds" * is_span
        gaps = _gaps(fields, unit)[1]
        if not (gaps := np.sort(gaps[gaps > 0])).size:
            raise FieldgenError(
                "The context has no order in time: no field has a later one in its own trajectory or member. "
                "Give consecutive fields, or leave --length out."
            )
        alike = gaps.searchsorted(gaps * (1 + _JITTER), "right") - gaps.searchsorted(gaps * (1 - _JITTER))
        usual = gaps[np.abs(gaps / gaps[alike.argmax()] - 1) <= _JITTER]
        step = float(f"{usual.mean():.6g}" if np.ptp(usual) else usual[0])
        cadence = cls([], round(step) if unit and step > 60 else step, unit)
        if 2 * len(usual) <= len(gaps):
            raise FieldgenError(
                f"The context's steps are uneven: they run from {cadence.words(gaps[0])} to "
                f"{cadence.words(gaps[-1])}, and only {len(usual)} of {len(gaps)} are the usual "
                f"{cadence.words(step)}. Resample it to even steps, or leave --length out."
            )
        check_pairs(runs := cadence.runs_of(fields), "The context has")
        return cls(runs, cadence.step, unit)

    def runs_of(self, fields: xr.DataArray) -> list[np.ndarray]:
        """The runs of any fields at this step, in order of time within each trajectory."""
        order, gaps = _gaps(fields, self.unit)
        return np.split(order, np.flatnonzero(~(np.abs(gaps / self.step - 1) <= _JITTER)) + 1)

    def words(self, span: float) -> str:
        if self.unit == "seconds":
            return str(pd.Timedelta(seconds=round(span, 3))).removeprefix("0 days ").removesuffix(" 00:00:00")
        return f"{span:g} {self.unit}".strip()

    def times(self, first: Any, steps: range) -> np.ndarray:
        """The times at these numbers of steps from `first`, in its calendar."""
        spans = np.array(steps) * self.step
        if not self.unit:
            return first + (spans.astype(int) if self.step % 1 == 0 else spans)
        if self.unit == "months":
            return np.array([months_later(first, int(span)) for span in spans])
        deltas = pd.to_timedelta(spans, "s")
        if hasattr(first, "calendar"):
            return first + deltas.to_pytimedelta()
        # Nanoseconds reach only to the year 2262.
        return first.astype(f"{first.dtype.kind}8[us]") + deltas.to_numpy().astype("m8[us]")


def months_later(time: Any, months: int) -> Any:
    """The same day and hour in another month. A month's last days stay its last."""
    if not hasattr(time, "calendar"):
        stamp = pd.Timestamp(time).as_unit("us")
        later = stamp + pd.DateOffset(months=months)
        return (later + pd.offsets.MonthEnd(0) if stamp.is_month_end else later).to_datetime64()
    years, month = divmod(time.month - 1 + months, 12)
    later = time.replace(year=time.year + years, month=month + 1, day=1)
    is_last = time.day == time.daysinmonth
    return later.replace(day=later.daysinmonth if is_last else min(time.day, later.daysinmonth))


def check_pairs(runs: list[np.ndarray], subject: str) -> None:
    if (pairs := sum(len(run) - 1 for run in runs)) < FEWEST_PAIRS:
        raise FieldgenError(
            f"{subject} {pairs} pair(s) of consecutive fields, and the step in time needs {FEWEST_PAIRS} or "
            "more. Give a longer record, or leave --length out."
        )


def trajectories(fields: xr.DataArray) -> np.ndarray:
    """A number for each field, which those of one trajectory, member or forecast share."""
    labels = [
        pd.factorize(label.values)[0]
        for name, label in fields.coords.items()
        if label.dims == ("sample",)
        if role_of(fields, name) in ("member", "trajectory")
        or ((name == "start" or role_of(fields, name) == "sample") and not label.to_index().is_unique)
    ]
    return np.unique([np.zeros(len(fields), int), *labels], axis=1, return_inverse=True)[1].ravel()


def _is_monthly(fields: xr.DataArray) -> bool:
    """Whether no two dates fall in one month, and they are not a fixed step, such as 30 days, apart."""
    if not has_dates(fields):
        return False
    time = fields["time"]
    steps = pd.to_timedelta(np.diff(np.unique(time))).total_seconds().to_numpy()
    if len(steps) >= _FEWEST_FIXED_STEPS and not (steps % steps.min()).any():
        return False
    return len(np.unique(12 * time.dt.year + time.dt.month)) == len(np.unique(time))


def _gaps(fields: xr.DataArray, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """An order of the fields, and the time from each to the next, which is NaN where a trajectory ends."""
    time = fields.coords.get("time")
    if time is None or time.dims != ("sample",) or time.dtype.kind in "SU":
        places = np.arange(len(fields), dtype=float)
    elif unit == "months":
        places = (12 * time.dt.year + time.dt.month).values.astype(float)
    elif unit:
        places = np.asarray(pd.to_timedelta(time.values - time.values[0]).total_seconds())
    else:
        places = time.values.astype(float)
    labels = trajectories(fields)
    order = np.lexsort([places, labels])
    # Times that recur belong to trajectories that have no labels, and only their stored order parts them.
    if 2 * np.count_nonzero(np.diff(places[order]) == 0) >= len(order) - 1:
        order = np.argsort(labels, kind="stable")
    return order, np.where(np.diff(labels[order]) == 0, np.diff(places[order]), np.nan)
