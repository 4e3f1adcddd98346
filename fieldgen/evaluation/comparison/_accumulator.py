"""Gather fields batch by batch, as a training loop makes them, and score them at the end."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.evaluation.comparison._compare import compare
from fieldgen.evaluation.comparison._result import Comparison
from fieldgen.evaluation.inputs import Fields, read_inputs
from fieldgen.evaluation.inputs.blocks import BLOCK, SERIES, TIME


class Accumulator:
    """Call `update` with each batch, `compute` for the scores, and `reset` before the next epoch.

    Parameters
    ----------
    reference
        The true fields, unless they come in batches too.
    context, scores, resamples, seed, options
        As for `compare`, except that there are no intervals by default.
    most_fields
        Of more fields than this, an even random choice is kept, so memory stays bounded.
    """

    def __init__(
        self,
        reference: Fields | None = None,
        context: Fields | None = None,
        *,
        scores: Sequence[str] | None = None,
        most_fields: int = 4096,
        resamples: int = 0,
        seed: int = 0,
        **options: Any,
    ) -> None:
        if not isinstance(most_fields, int | Integral) or most_fields < 2:
            raise FieldgenError(f"most_fields is {most_fields!r}. Give a whole number from 2.")
        self._reference = reference
        self._most_fields = int(most_fields)
        self._options: dict[str, Any] = options | {
            "context": context,
            "scores": scores,
            "resamples": resamples,
        }
        self._seed = check_seed(seed)
        self.reset()

    def reset(self) -> None:
        """Forget every batch."""
        self._kept = {
            role: _Reservoir(role, self._most_fields, self._seed, self._options.get("axes"))
            for role in ("generated", "reference")
        }

    def update(self, generated: Fields | None = None, reference: Fields | None = None) -> None:
        """Copy a batch of generated fields, of true fields, or of both."""
        if reference is not None and self._reference is not None:
            raise FieldgenError(
                "The accumulator was given its reference already. Pass only generated fields."
            )
        given = {"generated": generated, "reference": reference}
        batches = {role: self._kept[role].read(batch) for role, batch in given.items() if batch is not None}
        for role, batch in batches.items():
            self._kept[role].add(batch)

    def compute(self) -> Comparison:
        """Score all that was given since the last `reset`."""
        generated, reference = self._kept.values()
        truth = reference.fields() if self._reference is None else self._reference
        comparison = compare(generated.fields(), truth, seed=self._seed, **self._options)
        notes = [
            f"{len(each.rows)} of the {each.seen} {role} fields were kept, at random."
            for role, each in self._kept.items()
            if each.seen > len(each.rows)
        ]
        return replace(comparison, notes=(*comparison.notes, *notes))


class _Reservoir:
    """Up to `most` fields, each field seen being as likely as any other to be among them."""

    def __init__(self, role: str, most: int, seed: int, axes: str | None) -> None:
        self.role, self.most, self.axes, self.seen = role, most, axes, 0
        self.random = np.random.default_rng(seed)
        self.rows: list[np.ndarray] = []
        self.first: Any = None

    def read(self, batch: Fields) -> xr.DataArray:
        """A batch in the order of axes and labels of the first one."""
        earlier = {} if self.first is None else {"earlier": self.first}
        return read_inputs(earlier | {self.role: batch}, gradient="dropped", dims={"axes": self.axes}).arrays[
            self.role
        ]

    def add(self, batch: xr.DataArray) -> None:
        if self.first is None:
            self.first = batch[:1].drop_vars([TIME, BLOCK, SERIES], errors="ignore").copy()
        for row in batch.values:
            self.seen += 1
            if len(self.rows) < self.most:
                self.rows.append(row.copy())
            elif (at := self.random.integers(self.seen)) < self.most:
                self.rows[at] = row.copy()

    def fields(self) -> xr.DataArray:
        if not self.rows:
            raise FieldgenError(f"There are no {self.role} fields yet. Pass some to `update` first.")
        first = self.first
        values = np.reshape(self.rows, (-1, *first.shape[1:]))
        return xr.DataArray(values, first.coords, first.dims, first.attrs["variable"], first.attrs)
