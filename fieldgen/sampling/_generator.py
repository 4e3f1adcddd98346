"""A trained run, ready to sample."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen import __version__
from fieldgen.core.devices import choose_device, side_by_side
from fieldgen.core.errors import FieldgenError, check_seed
from fieldgen.core.outputs import PathLike, new_output
from fieldgen.core.pieces import by_number, results
from fieldgen.core.progress import progress_bar
from fieldgen.core.shelf import Shelf, shelf_for
from fieldgen.io.stations import TableFormat
from fieldgen.io.writing import KEPT_ATTRIBUTES, check_room, writer_for
from fieldgen.models import ScoreOperator
from fieldgen.models.run_folder import find_run
from fieldgen.sampling._context import read_context
from fieldgen.sampling._source import Choices, Source
from fieldgen.sampling.reconstruction import Reconstructor
from fieldgen.sampling.reconstruction._fitted import FittedContext
from fieldgen.sampling.record.dates import Occasion, Period

_MOST_SAMPLES = 10_000_000
_VALUES_A_CHUNK, _FEWEST_CHUNKS = 2**18, 32


class Generator:
    """Makes new fields like those of a context. Get one from `fieldgen.load`."""

    def __init__(self, run: PathLike | None = None, device: str | None = None) -> None:
        self._device = choose_device(device)
        model, self._description = find_run(run).load()
        self._model = model.to(self._device)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        """What tells this run from others, so that interrupted work is resumed only with the same."""
        return (
            self._description,
            self._device.type,
            [one.cpu().numpy() for one in self._model.state_dict().values()],
        )

    def describe(self) -> dict[str, Any]:
        """The facts of the run that a reader would ask for."""
        family, result, layout = self._description["family"], self._description["result"], self._model.layout
        grid = "{}×{}, ".format(*layout.shape) + ("periodic" if layout.periodic else "not periodic")
        return {
            "model": self._description["model"],
            "parameters": sum(weight.numel() for weight in self._model.parameters()),
            "variable": ", ".join(family["channels"] or [family["variable"]]),
            "grid": "any" if self._model.serves_any_layout else grid,
            "training tasks": family.get("task_count", len(family["tasks"])),
            "training steps": result["steps"],
            "training minutes": round(result["seconds"] / 60, 1),
            "device": result["device"],
        }

    def sample(
        self,
        context: ArrayLike,
        n: int = 256,
        seed: int = 0,
        *,
        periodic: bool | None = None,
        tune: int = 0,
        season: str | None = None,
        period: Period | None = None,
        mask_missing: bool = False,
        quantity: str | None = None,
        sampler: str | None = None,
        steps: int | None = None,
        layers: int | None = None,
        loops: int | None = None,
        progress: bool = False,
    ) -> xr.DataArray:
        """Draw `n` fields from the distribution that `context` comes from.

        The context holds two or more fields in physical units, as an array (sample, [channel,] y, x) or a
        DataArray with its axes in any order. The samples have its units and its grid, with y and x rising.
        `periodic` says whether the grid wraps round. By default the DataArray's attribute or its edges tell.
        `tune` first refines a copy of the model on the context, for up to that many steps.
        Samples from dated fields follow their seasonal cycle and trend, and have the coordinate `month`.
        `season`, such as "JJA" or "July", and `period`, such as (1991, 2020), choose their months and years.
        `mask_missing` masks every cell that is ever NaN, and leaves out blank fields.
        `quantity` is "vorticity" or "velocity", and marks the samples for the scores of turbulence.
        `sampler` is "multistep" or "euler-maruyama", by default whichever suits the model's recipe.
        A stack of score-denoising layers can be cut short after `layers`, or run each one `loops` times.
        """
        model = self._restacked(layers, loops)
        choices = Choices(
            periodic, tune, quantity, sampler, steps, Occasion.parse(season, period), mask_missing
        )
        with self._lazily(model, context, n, seed, choices, progress) as samples:
            return samples.compute()

    def save(
        self,
        context: ArrayLike,
        out: PathLike,
        n: int = 256,
        seed: int = 0,
        *,
        periodic: bool | None = None,
        tune: int = 0,
        season: str | None = None,
        period: Period | None = None,
        mask_missing: bool = False,
        quantity: str | None = None,
        sampler: str | None = None,
        steps: int | None = None,
        layers: int | None = None,
        loops: int | None = None,
        overwrite: bool = False,
        progress: bool = True,
    ) -> Path:
        """Write what `sample` would return to a .nc, .zarr or .npy file, in flat memory."""
        out = Path(out)
        write, model = writer_for(out), self._restacked(layers, loops)
        choices = Choices(
            periodic, tune, quantity, sampler, steps, Occasion.parse(season, period), mask_missing
        )
        with (
            new_output(out, overwrite, inputs=[getattr(context, "encoding", {}).get("source")]) as partial,
            shelf_for(out, layers, loops) as shelf,
            self._lazily(model, context, n, seed, choices, progress, shelf) as samples,
        ):
            check_room(samples, partial, shelf)
            write(samples, partial)
        return out

    def reconstruct(
        self,
        observed: Any,
        context: ArrayLike,
        n: int = 16,
        seed: int = 0,
        periodic: bool | None = None,
        noise: ArrayLike | None = None,
        *,
        operator: Any = None,
        method: str = "model",
        mask_missing: bool = False,
        steps: int | None = None,
        **table_format: Any,
    ) -> xr.DataArray:
        """Draw `n` fields like the context's for each observed case, as (case, member, [channel,] y, x).

        `observed` holds fields on the context's grid or a coarser one, in some or all of its channels, with
        NaN where unknown. Or it holds stations, as a DataFrame or the path of a CSV file.
        With an `operator` it holds that operator's values, as (case, value). The operator is a matrix or a
        LinearOperator of flattened fields, or a linear torch function of a batch of fields.
        `noise` is the standard deviation of the observations' errors, in their units: one, or one a channel.
        `method` may be "kriging", which uses the context's mean and covariance and no network.
        `encoding`, `decimal`, `date_order`, `time_zone` and `missing` say how a table of stations is written.
        """
        reader = Reconstructor(FittedContext(self, context, periodic, mask_missing, steps))
        options = {"operator": operator, "method": method, "table_format": TableFormat(**table_format)}
        return reader.given(observed, n, seed, noise, **options).compute()

    def _restacked(self, layers: int | None, loops: int | None) -> ScoreOperator:
        return self._model if layers is None and loops is None else self._model.restack(layers, loops)

    @contextmanager
    def _lazily(
        self,
        model: ScoreOperator,
        context: ArrayLike,
        n: int,
        seed: int,
        choices: Choices,
        progress: bool,
        shelf: Shelf | None = None,
    ) -> Iterator[xr.DataArray]:
        """Yield the samples as a dask array, whose chunks are drawn in order when they are first read."""
        if not isinstance(n, Integral) or not 1 <= n <= _MOST_SAMPLES:
            raise FieldgenError(
                f"n is {n!r}. Ask for a whole number of samples, from 1 to {_MOST_SAMPLES:,}."
            )
        check_seed(seed)
        read = read_context(
            context, model, self._description["family"], choices.periodic, choices.mask_missing, progress
        )
        source = Source(read, choices, self._device, progress)
        fields, size, shape = read.fields, source.batch_size, read.fields.shape[1:]

        # Many chunks, so that workers can share them, of whole batches, so that no sample depends on that.
        chunk = size * max(
            1, min(_VALUES_A_CHUNK // (size * int(np.prod(shape))), n // (size * _FEWEST_CHUNKS))
        )
        ranges = [range(start, min(start + chunk, n)) for start in range(0, n, chunk)]
        shelf = shelf.for_job(self, repr(choices), seed, fields) if shelf and ranges[1:] else None

        def seen(samples: np.ndarray) -> None:
            source.watch(samples)
            advance(len(samples))

        model_name = self._description["model"] + (f" tuned for {choices.tune} steps" if choices.tune else "")
        origin = f"fieldgen {__version__}, model {model_name}, {source.sampler}, seed {seed}"
        with (
            progress_bar("Sampling", n, progress) as advance,
            dask.config.set(scheduler="synchronous"),
            side_by_side(self._device, len(ranges), int(np.prod(shape))) as threads,
            by_number(results(source.drawer(seed), ranges, shelf, threads), shelf, seen) as piece,
        ):
            values = dask.array.map_blocks(
                lambda block_id: piece(block_id[0]).reshape(-1, *shape),
                chunks=dask.array.core.normalize_chunks((chunk, *shape), (n, *shape)),
                meta=np.empty((0,) * fields.ndim, np.float32),
                name="samples",
            )
            samples = _label(values, fields, self._description["family"], origin)
            marks = {"quantity": choices.quantity} if choices.quantity else {}
            marks |= {"processing": processing} if (processing := source.record.describe()) else {}
            samples = samples.assign_coords(source.record.coordinates(n))
            yield samples.assign_attrs(periodic=int(read.model.layout.periodic), **marks)


def _label(values: Any, context: xr.DataArray, family: Mapping[str, Any], source: str) -> xr.DataArray:
    """Give samples the context's grid and units. They have no times: they are snapshots, not forecasts."""
    coords = {name: value.variable for name, value in context.coords.items() if "sample" not in value.dims}
    attrs = {name: context.attrs[name] for name in KEPT_ATTRIBUTES if name in context.attrs}
    attrs |= {
        "title": "Synthetic fields",
        "source": source,
        "comment": "Synthetic fields: not observations, a reanalysis or a forecast.",
    }
    name = family["variable"] if context.name in (None, "fields") else context.name
    return xr.DataArray(values, coords, context.dims, name, attrs).drop_encoding()


def load(run: PathLike | None = None, *, device: str | None = None) -> Generator:
    """Load a run, by default the shipped model, onto `device`, by default the best one present."""
    return Generator(run, device)
