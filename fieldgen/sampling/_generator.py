"""A trained run, ready to sample."""

from functools import cached_property
from pathlib import Path
from typing import Any

import xarray as xr
from dask.base import tokenize
from numpy.typing import ArrayLike

from fieldgen.core.devices import choose_device
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.fields import as_fields, describe
from fieldgen.io.opening import open_fields
from fieldgen.io.stations import TableFormat
from fieldgen.io.writing import check_format
from fieldgen.models.run_folder import find_run
from fieldgen.sampling.context import check_context, check_memory
from fieldgen.sampling.fitted import FittedContext
from fieldgen.sampling.options import Options
from fieldgen.sampling.reconstruction import Reconstructor, check_own_context
from fieldgen.sampling.record.dates import Period
from fieldgen.sampling.record.sampler import most_shown
from fieldgen.sampling.record.survey import fingerprint


class Generator:
    """Makes new fields like those of a context. Get one from `fieldgen.load`. `run` holds its run.json."""

    def __init__(self, run: PathLike | None = None, device: str | None = None) -> None:
        self._device = choose_device(device)
        model, self.run = find_run(run).load()
        self._model = model.to(self._device)
        self._last_fit: FittedContext | None = None

    @cached_property
    def _token(self) -> str:
        weights = [one.cpu().numpy() for one in self._model.state_dict().values()]
        return tokenize(self.run, self._device.type, weights)

    def __dask_tokenize__(self) -> str:
        """What tells this run from others, so that interrupted work is resumed only with the same."""
        return self._token

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_fit": None}

    def describe(self) -> dict[str, Any]:
        """The facts of the run that a reader would ask for."""
        family, result, layout = self.run["family"], self.run["result"], self._model.layout
        grid = "{}×{}, ".format(*layout.shape) + ("periodic" if layout.periodic else "not periodic")
        return {
            "model": self.run["model"],
            "parameters": sum(weight.numel() for weight in self._model.parameters()),
            "variable": ", ".join(family["channels"] or [family["variable"]]),
            "grid": "any" if self._model.serves_any_layout else grid,
            "training tasks": family.get("task_count", len(family["tasks"])),
            "training steps": result["steps"],
            "training minutes": round(result["seconds"] / 60, 1),
            "device": result["device"],
        }

    def fit(self, context: ArrayLike, *, progress: bool = False, **options: Any) -> FittedContext:
        """Check a context, and fit the model to it. The `options` are those of `fieldgen.sampling.Options`.

        The context holds two or more fields in physical units, as an array (sample, [channel,] y, x) or a
        DataArray with its axes in any order. The last fit is kept, and serves again for the same fields
        and options, so only the first call of `sample`, `save` or `reconstruct` pays for it.
        """
        chosen = Options(**options)
        shape = as_fields(context).shape
        check_memory((most_shown(shape), *shape[1:]))  # Before any field is read.
        fields, description = describe(context, chosen.periodic)
        token = tokenize(self._token, repr(chosen), fingerprint(fields))
        fit = self._last_fit
        if fit is None or fit.token != token:
            self._last_fit, model = None, self._model
            if chosen.layers is not None or chosen.loops is not None:
                model = model.restack(chosen.layers, chosen.loops)
            checked = check_context(fields, description, model, self.run["family"], chosen, progress)
            fit = self._last_fit = FittedContext(checked, chosen, self.run, self._device, token, progress)
        return fit.given_as(description, progress)

    def sample(
        self,
        context: ArrayLike,
        n: int = 256,
        seed: int = 0,
        *,
        season: str | None = None,
        period: Period | None = None,
        length: int | None = None,
        start: ArrayLike | None = None,
        **options: Any,
    ) -> xr.DataArray:
        """Draw `n` fields from the distribution that `context` comes from, in its units and on its own grid.

        Samples from dated fields follow their cycles and trend, and have the coordinate `month`.
        `season`, such as "JJA" or "July", and `period`, such as (1991, 2020), choose their months and years.
        With a `length` they are sequences, (sample, time, [channel,] y, x), at the context's step in time.
        They begin with the season, or continue from the last fields of `start`.
        The context and the `options` are those of `fit`.
        """
        fit = self.fit(context, **options)
        return fit.sample(n, seed, season=season, period=period, length=length, start=start)

    def save(
        self,
        context: ArrayLike,
        out: PathLike,
        n: int = 256,
        seed: int = 0,
        *,
        overwrite: bool = False,
        progress: bool = True,
        **options: Any,
    ) -> Path:
        """Write what `sample` would return for the `options` to a .nc, .zarr or .npy file, in flat memory."""
        inputs = [getattr(each, "encoding", {}).get("source") for each in (context, options.get("start"))]
        output = Output(out, overwrite=overwrite, inputs=inputs)
        check_format(output.path)
        occasion = {name: options.pop(name, None) for name in ("season", "period", "length", "start")}
        return self.fit(context, progress=progress, **options).write(output, n, seed, **occasion)

    def reconstruct(
        self,
        observed: Any,
        context: ArrayLike | None = None,
        n: int = 16,
        seed: int = 0,
        periodic: bool | None = None,
        noise: ArrayLike | None = None,
        *,
        operator: Any = None,
        historical: Any = None,
        method: str = "model",
        calibrate: bool = True,
        mask_missing: bool = False,
        steps: int | None = None,
        **table_format: Any,
    ) -> xr.DataArray:
        """Draw `n` fields like the context's for each observed case, as (case, member, [channel,] y, x).

        `observed` holds fields on the context's grid or a coarser one, in some or all of its channels, with
        NaN where unknown. Or it holds stations, as a DataFrame or the path of a CSV file.
        With no `context`, fields with gaps are their own, even a single one.
        With a `historical` run of the climate model that gave the observed fields, their bias is corrected.
        With an `operator` it holds that operator's values, as (case, value). The operator is a matrix or a
        LinearOperator of flattened fields, or a linear torch function of a batch of fields.
        `noise` is the standard deviation of the observations' errors, in their units: one, or one a channel.
        `method` may be "kriging", which uses the context's mean and covariance and no network.
        To `calibrate` is to adjust the spread to the error on fields of the context that are set aside.
        `encoding`, `decimal`, `date_order`, `time_zone` and `missing` say how a table of stations is written.
        """
        if is_observed := context is None or context is observed:
            check_own_context(observed, historical, operator)
            context = open_fields(observed) if isinstance(observed, str | Path) else observed
        fit = self.fit(
            context, periodic=periodic, mask_missing=mask_missing, steps=steps, is_observed=is_observed
        )
        options = {"operator": operator, "method": method, "table_format": TableFormat(**table_format)}
        return (
            Reconstructor(fit)
            .given(observed, n, seed, noise, historical=historical, calibrate=calibrate, **options)
            .compute()
        )


def load(run: PathLike | None = None, *, device: str | None = None) -> Generator:
    """Load a run, by default the shipped model, onto `device`, by default the best one present."""
    return Generator(run, device)
