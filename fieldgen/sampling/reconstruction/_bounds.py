"""Keep members within what their variable can be, without losing their agreement with the observations."""

import warnings
from collections.abc import Callable

import numpy as np

from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target
from fieldgen.sampling.record.limits import find_limits
from fieldgen.sampling.record.survey import Survey

_MOST_ROUNDS = 30
_ROUND_OFF = 1e-7
"""As a share of a channel's spread."""
_LAST_RESORT = 1e-60
"""The weight of a cell that should move only if no other can. What it gets otherwise is 0 in float32."""


class Bounds:
    """Arrays run over the cells of a field, flattened from (channel, y, x)."""

    def __init__(self, target: Target, survey: Survey, free: np.ndarray) -> None:
        self._target, self._free = target, free.reshape(target.shape)
        self._cells, limits = target.valid[0].size, find_limits(survey)
        self._low, self._high = np.nanmin(survey.low, (1, 2)), np.nanmax(survey.high, (1, 2))
        self._least, self._greatest = np.array([(one.least, one.greatest) for one in limits], float).T
        self._dry = np.zeros(len(limits))
        for channel, one in enumerate(limits):
            if one.is_intermittent and self._free[channel].any():
                self._dry[channel] = (
                    survey.noted(channel, self._free[channel]) <= one.least + one.hair
                ).mean()

    def traces(self, pilot: Callable[[], np.ndarray]) -> np.ndarray:
        """For each channel like rain, the amount below which unobserved samples are as often as it is dry."""
        traces = np.full(len(self._dry), -np.inf)
        fields = pilot().reshape(-1, *self._free.shape) if self._dry.any() else np.zeros(0)
        for channel in np.flatnonzero(self._dry):
            traces[channel] = np.quantile(fields[:, channel, self._free[channel]], self._dry[channel])
        return traces

    def settle(self, members: np.ndarray, rows: Rows, traces: np.ndarray) -> np.ndarray:
        """Bound the members (member, cell) of one case, and then give them back what was observed."""
        free = self._free.ravel()
        least, greatest = self._least.repeat(self._cells), self._greatest.repeat(self._cells)
        context = self._target.values[0].ravel()
        members = np.where(free, members, np.nan_to_num(context)).astype(float)
        fields = np.where(members <= traces.repeat(self._cells), least, members).clip(least, greatest)
        fields = np.where(free, fields, members)
        if len(rows.values) and rows.averages:
            wanted = np.where(rows.errors > 0, rows.observe(members), rows.values)
            fields = self._agree(fields, rows, wanted.clip(least[rows.cells], greatest[rows.cells]))
        return np.where(np.isnan(context), np.nan, fields).astype(np.float32)

    def _agree(self, fields: np.ndarray, rows: Rows, wanted: np.ndarray) -> np.ndarray:
        """Share each row's misfit among its cells, which takes one round if no two rows share a cell.

        Above a bound, a cell's share is in proportion to its excess, so what is dry stays dry.
        """
        free = self._free.ravel()
        least, greatest = self._least.repeat(self._cells), self._greatest.repeat(self._cells)
        round_off = _ROUND_OFF * self._target.spread.repeat(self._cells)
        totals = rows.operator.sum(0)
        moved = totals > 0
        for _ in range(_MOST_ROUNDS):
            misfit = wanted - rows.observe(fields)
            misfit *= abs(misfit) > round_off[rows.cells]
            if not misfit.any():
                break
            weights = np.where(np.isfinite(least), (fields - least).clip(round_off * 1e-20), 1) * free
            weights += _LAST_RESORT
            shares = (misfit / rows.observe(weights)) @ rows.operator / np.where(moved, totals, 1)
            changed = (fields + weights * shares).clip(least, greatest)
            fields = np.where(moved, np.where(changed < least + round_off, least, changed), fields)
        return fields

    def tell_of_outliers(self, observations: Observations, advance: Callable[[], None]) -> None:
        """Read every case, and warn of values that are impossible or far from all in the context."""
        found: dict[str, tuple[int, str]] = {}
        for case in range(observations.count):
            rows = observations.case(case)
            for fault, wrong, describe in self._faults(rows) if len(rows.values) else ():
                if wrong.any():
                    count, first = found.get(fault, (0, f"in case {case}: {describe(wrong.argmax())}"))
                    found[fault] = count + wrong.sum(), first
            advance()
        for fault, (count, first) in found.items():
            warnings.warn(
                f"{count:,} observed value{'s are' if count > 1 else ' is'} {fault}. The first is {first}. "
                "Check the units, and look for codes such as -9999.",
                stacklevel=4,
            )

    def _faults(self, rows: Rows) -> list[tuple[str, np.ndarray, Callable[[np.intp], str]]]:
        if rows.averages:
            channels = rows.cells // self._cells
            low, high = self._low[channels], self._high[channels]
        else:
            seen = rows.observe(self._target.values)
            # A few fields show little of one row's range, so the widest row's counts for all.
            low, high = seen.mean(0) + np.array([[-0.5], [0.5]]) * np.ptp(seen, axis=0).max()

        def describe(row: np.intp) -> str:
            name = self._target.names[channels[row]] if rows.averages else f"row {row}"
            return (
                f"{name} is {rows.values[row]:.6g}, and the context spans {low[row]:.6g} to {high[row]:.6g}"
            )

        slack = 3 * rows.errors + 1e-3 * (high - low)
        far = np.maximum(low - rows.values, rows.values - high) > high - low + slack
        faults = [("far outside what the context allows, and the members will be poor", far, describe)]
        if rows.averages:
            beyond = (
                np.maximum(self._least[channels] - rows.values, rows.values - self._greatest[channels])
                > slack
            )
            faults.append(("beyond the variable's bounds, and taken as the bound", beyond, describe))
        return faults
