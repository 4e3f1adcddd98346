"""A context that a model has been fitted to, from which any number of ensembles are drawn."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise, product
from numbers import Integral
from pathlib import Path
from typing import Any, Self, cast

import dask.array
import numpy as np
import torch
import xarray as xr
from dask.base import tokenize

from fieldgen import __version__
from fieldgen.core.checkpoints import Checkpoints, checkpoints_for
from fieldgen.core.devices import side_by_side
from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.core.outputs import Output
from fieldgen.core.progress import progress_bar
from fieldgen.core.workers import map_by_number
from fieldgen.fields import Description
from fieldgen.fields.subsets import spread_out
from fieldgen.io.writing import KEPT_ATTRIBUTES, check_room, write_fields
from fieldgen.sampling._misfit import Misfit
from fieldgen.sampling._reader import MOST_SAMPLES, ModelDrawer, Reader
from fieldgen.sampling._velocity import Solenoidal
from fieldgen.sampling.context import Context
from fieldgen.sampling.options import Options
from fieldgen.sampling.record.dates import Occasion, Period
from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.sampler import RecordSampler
from fieldgen.sampling.record.survey import Survey, fingerprint
from fieldgen.sampling.sequences import Sequencer

_CONTINUED = "Synthetic fields that continue from given ones, by a step that was fitted to the context."
_MOST_FIELDS_WATCHED = 32
_VALUES_A_CHUNK, _FEWEST_CHUNKS = 2**18, 32


class FittedContext:
    """The context's cycle, coding and bounds, and the model's reading of it. Get one from `Generator.fit`.

    Each part is worked out when it is first needed, and kept, so a second ensemble costs only its fields.
    `run` is the run's description, and `token` tells this fit from any other.
    """

    def __init__(
        self,
        context: Context,
        options: Options,
        run: Mapping[str, Any],
        device: torch.device,
        token: str,
        progress: bool,
        whole: Self | None = None,
    ) -> None:
        self.fields, self.description, self.survey, self.model, self.most, _ = self._context = context
        self.options, self.run, self.device, self.token, self.progress = options, run, device, token, progress
        self._whole, self._samplers, self._cellwise = whole, dict[bool, RecordSampler](), list[Record]()
        self._sequencers: dict[RecordSampler, Sequencer] = {}

    def given_as(self, description: Description, progress: bool) -> Self:
        """This fit and all its work, for the same fields that came on the axes of another `description`."""
        other = copy.copy(self)
        other.description = replace(self.description, axes=description.axes, file_axes=description.file_axes)
        other.progress = progress
        return other

    def refitted(self, fields: xr.DataArray) -> Self:
        """The same fit on some of its `fields`, so that the others can test it.

        It keeps every choice: the terms of the cycle, the coding, the bounds and the division of the year.
        The cycle's weights, the calibration and the model's reading come from these fields alone.
        """
        most = min(self.most, len(fields))
        fields = fields.compute() if len(fields) <= most else fields
        survey = Survey(fields, progress=self.progress)
        context = self._context._replace(
            description=self.description, fields=fields, survey=survey, most=most
        )
        token = tokenize(self.token, fingerprint(fields))
        return type(self)(context, self.options, self.run, self.device, token, self.progress, self)

    def with_options(self, **changes: Any) -> Self:
        """The same fields and choices, read by the model with other `Options`."""
        options, token = replace(self.options, **changes), tokenize(self.token, changes)
        context = self._context._replace(description=self.description)
        return type(self)(context, options, self.run, self.device, token, self.progress, self._whole)

    def tuning_gain(self, steps: int) -> float:
        """The share by which so many steps of tuning would lower the loss, on fields that they do not use."""
        record = self._sampler(Occasion()).record
        return Reader(self._context, record, self.options, self.device, self.progress).tuned(steps).gain

    @property
    def cellwise(self) -> Record:
        """The record with each variable as a channel of its own, so that observations can pass through it."""
        if not self._cellwise:
            self._cellwise.append(self._record(self._is_dated(Occasion()), combine=False))
        return self._cellwise[0]

    @property
    def processing(self) -> str:
        """What the samples take from the record and not from the model, as sentences."""
        return self._sampler(Occasion()).describe()

    def shown(self, season: str | None = None) -> np.ndarray:
        """The places of the fields that the model is shown."""
        occasion = Occasion.parse(season, None)
        return self._sampler(occasion).shown(occasion)

    def sample(
        self,
        n: int = 256,
        seed: int = 0,
        *,
        season: str | None = None,
        period: Period | None = None,
        length: int | None = None,
        start: Any = None,
    ) -> xr.DataArray:
        """Draw `n` fields or sequences, on the context's own grid, as `Generator.sample` does."""
        with self._lazily(n, seed, Occasion.parse(season, period), length, start) as samples:
            return self.description.axes.restore(samples.compute())

    def write(
        self,
        output: Output,
        n: int = 256,
        seed: int = 0,
        *,
        season: str | None = None,
        period: Period | None = None,
        length: int | None = None,
        start: Any = None,
    ) -> Path:
        """Write what `sample` would return, in flat memory. Interrupted work is resumed."""
        with (
            output.writing() as path,
            checkpoints_for(output) as checkpoints,
            self._lazily(n, seed, Occasion.parse(season, period), length, start, checkpoints) as samples,
        ):
            check_room(samples, path, checkpoints)
            write_fields(samples, path, self.description.file_axes, output.path.suffix)
        return output.path

    def _is_dated(self, occasion: Occasion) -> bool:
        """A model of one family has learned its fields whole, and a periodic grid has no seasons."""
        return occasion != Occasion() or not (self._context.is_learned or self.description.grid.periodic)

    def _record(self, is_dated: bool, combine: bool) -> Record:
        rescale, description = not self._context.is_learned, self.description
        if description.grid.periodic and Solenoidal.find(self.survey.some()):
            # In a mean flow one component may always exceed the other, which is no rule between them.
            combine, description = False, replace(description, orderings=())
        return Record.of(
            self.survey,
            description,
            is_dated=is_dated,
            combine=combine,
            rescale=rescale,
            progress=self.progress,
        )

    def _sampler(self, occasion: Occasion) -> RecordSampler:
        if (is_dated := self._is_dated(occasion)) not in self._samplers:
            whole = self._whole._sampler(occasion) if self._whole else None
            record = whole.record.refitted(self.survey) if whole else self._record(is_dated, combine=True)
            reader = Reader(self._context, record, self.options, self.device, self.progress)
            periodic = self.description.grid.periodic
            self._samplers[is_dated] = (
                whole.refitted(record, reader)
                if whole
                else RecordSampler(record, reader, self.most, periodic, not self._context.is_learned)
            )
        return self._samplers[is_dated]

    def _misfit(self, occasion: Occasion) -> Misfit | None:
        alike = np.flatnonzero(occasion.fields_in_season(self.fields))
        if self._context.is_learned or len(alike) < 2:
            return None
        return Misfit(
            self.survey.read(alike[spread_out(len(alike), _MOST_FIELDS_WATCHED)]), self.options.tune > 0
        )

    @contextmanager
    def _lazily(
        self,
        n: int,
        seed: int,
        occasion: Occasion,
        length: int | None,
        start: Any,
        checkpoints: Checkpoints | None = None,
    ) -> Iterator[xr.DataArray]:
        """Yield canonical samples as a dask array, whose chunks are drawn in order when first read."""
        _check_counts(n, length, start)
        check_seed(seed)
        sampler, shape = self._sampler(occasion), self.fields.shape[1:]
        job: tuple[Any, ...] = self.token, repr(occasion), seed
        if length is None:
            samples = sampler.samples(occasion)
            draw, coords = samples.draw, samples.coordinates(n)
        else:
            if sampler not in self._sequencers:
                self._sequencers[sampler] = Sequencer(self.survey, sampler)
            arguments = self.description, occasion, length, start, self.progress
            sequences, times = self._sequencers[sampler].sequences(*arguments)
            samples, draw, coords = sequences.samples, sequences.draw, {"time": times.variable}
            job += (tokenize(times.values, sequences.start and sequences.start.past),)
        ensemble, misfit = cast(ModelDrawer, samples.drawer).ensemble, self._misfit(occasion)
        size, values = ensemble.batch_size, math.prod(shape)
        chunks, ranges = _pieces(n, length, size, values)
        checkpoints = checkpoints.for_job(*job) if checkpoints and ranges[1:] else None

        def seen(drawn: np.ndarray) -> None:
            if misfit:
                misfit.watch(drawn)
            advance(len(drawn))

        def block(block_id: tuple[int, ...]) -> np.ndarray:
            place = block_id[: len(chunks)]
            drawn = piece(int(np.ravel_multi_index(place, list(map(len, chunks)))))
            return drawn.reshape(*(sizes[at] for sizes, at in zip(chunks, place, strict=True)), *shape)

        with (
            progress_bar("Sampling", ranges[-1].stop, self.progress) as advance,
            dask.config.set(scheduler="synchronous"),
            side_by_side(self.device, len(ranges), values) as threads,
            map_by_number(partial(_draw, draw, size, seed), ranges, checkpoints, threads, seen) as piece,
        ):
            lazy = dask.array.map_blocks(
                block,
                chunks=(*chunks, *((side,) for side in shape)),
                meta=np.empty((0,) * (len(chunks) + len(shape)), sampler.record.dtype),
                name="samples",
            )
            labelled = self._labelled(lazy, f"{ensemble.sampler}, seed {seed}", sampler.describe())
            yield labelled.assign_coords(coords).assign_attrs(
                {} if start is None else {"comment": _CONTINUED}
            )

    def _labelled(self, values: dask.array.Array, how: str, processing: str) -> xr.DataArray:
        """Give samples, or sequences if they have an axis more, the context's grid and units."""
        fields, options = self.fields, self.options
        coords = {name: value.variable for name, value in fields.coords.items() if "sample" not in value.dims}
        model = self.run["model"] + f" tuned for {options.tune} steps" * bool(options.tune)
        model += " from nothing" * options.from_nothing
        attrs = {name: fields.attrs[name] for name in KEPT_ATTRIBUTES if name in fields.attrs}
        attrs |= {
            "title": "Synthetic fields",
            "source": f"fieldgen {__version__}, model {model}, {how}",
            "comment": "Synthetic fields: not observations, a reanalysis or a forecast.",
            "periodic": int(self.description.grid.periodic),
        }
        attrs |= {
            key: text for key, text in (("quantity", options.quantity), ("processing", processing)) if text
        }
        name = self.run["family"]["variable"] if fields.name in (None, "fields") else fields.name
        dims = ("sample", *["time"] * (values.ndim - fields.ndim), *fields.dims[1:])
        return xr.DataArray(values, coords, dims, name, attrs).drop_encoding()


def _check_counts(n: int, length: int | None, start: Any) -> None:
    if not isinstance(n, Integral) or not 1 <= n <= MOST_SAMPLES:
        raise FieldgenError(f"n is {n!r}. Ask for a whole number of samples, from 1 to {MOST_SAMPLES:,}.")
    if length is not None and (not isinstance(length, Integral) or not 1 <= length <= MOST_SAMPLES):
        raise FieldgenError(
            f"length is {length!r}. Give a whole number of steps, from 1 to {MOST_SAMPLES:,}."
        )
    if start is not None and length is None:
        raise FieldgenError(
            "A start needs a number of steps to follow it. Give --length (in Python, length=)."
        )


def _pieces(
    n: int, length: int | None, size: int, values: int
) -> tuple[tuple[tuple[int, ...], ...], list[range]]:
    """The chunks along `sample` and any `time`, and the numbers of the fields in each.

    There are many, so that workers can share them. Each holds whole sequences, or a part of one.
    """
    total = n * (length or 1)
    most = size * max(1, min(_VALUES_A_CHUNK // (size * values), total // (size * _FEWEST_CHUNKS)))
    sizes, shape = ((most,), (n,)) if length is None else ((max(1, most // length), most), (n, length))
    chunks = dask.array.core.normalize_chunks(sizes, shape)
    ends = accumulate(map(math.prod, product(*chunks)), initial=0)
    return chunks, [range(*pair) for pair in pairwise(ends)]


def _draw(draw: Callable[[int, range], np.ndarray], size: int, seed: int, indices: range) -> np.ndarray:
    return np.concatenate([draw(seed, indices[at : at + size]) for at in range(0, len(indices), size)])
