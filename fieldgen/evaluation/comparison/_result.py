"""The result of a comparison: as text, tables, files and plots."""

import json
import math
import textwrap
import warnings
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.core.paths import PathLike
from fieldgen.core.text import printable
from fieldgen.evaluation import plots
from fieldgen.evaluation.comparison.tables import as_html, as_latex, as_text, write_csv
from fieldgen.evaluation.labels import MINUS, rain_units
from fieldgen.evaluation.scores import FOR_SOME_CHANNELS
from fieldgen.io.netcdf import write_netcdf

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".csv", ".json", ".nc", ".tex")
FIGURE_SUFFIXES = (".pdf", ".png", ".svg")
_WIDTH = 110
_MOST_PLOTTED_CHANNELS = 8


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    scores
        One variable a score, over ([channel,] generator). The generators are `generated` or the names that
        were given, `floor`, the baselines `copy`, `gaussian`, `copula` and `iaaft`, and last any paired
        differences, as "B − A". Its attributes record the conventions.
    intervals
        The same variables, with a `bound` that is `low` or `high`.
    curves
        The `spectrum`, `density` (at `value`), `quantiles`, `correlation`, `structure_function`, `flatness`,
        `flux`, `energy_flux` and `link` (to each `partner` channel) of each generator and the `reference`.
    notes
        What a reader must know, such as why a score is NaN.
    maps
        A few `example` fields, the `mean_map` and the `spread_map` of each `pictured` set.
    errors
        What the intervals rest on: as `bound`, each score's standard `error` and its `dof`.
    """

    scores: xr.Dataset
    intervals: xr.Dataset
    curves: xr.Dataset
    notes: tuple[str, ...]
    maps: xr.Dataset = field(default_factory=xr.Dataset)
    errors: xr.Dataset = field(default_factory=xr.Dataset)

    def sel(self, **labels: Any) -> Self:
        """The result for one channel or level, as in `comparison.sel(level=850)`."""
        parts = {
            name: part.sel(
                {dim: label for dim, label in labels.items() if name == "scores" or dim in part.dims},
                drop=True,
            )
            for name in ("scores", "intervals", "curves", "maps", "errors")
            for part in [getattr(self, name)]
        }
        gone = [dim for dim in self._channel_dims if dim not in parts["scores"].dims]
        if gone:
            quantity = ", ".join(str(labels[dim]) for dim in gone)
            if "channel" not in gone and "variable" not in gone:
                quantity = f"{self.scores.attrs['quantity']} at {quantity}"
            parts["scores"] = parts["scores"].assign_attrs(quantity=quantity)
        if "units" in self.scores.coords and "units" not in parts["scores"].coords:
            units = self.scores["units"]
            channel = {dim: labels[str(dim)] for dim in units.dims}
            parts["scores"] = parts["scores"].assign_attrs(units=units.sel(channel).item())
        return replace(self, **parts)

    def by_channel(self) -> dict[str, Self]:
        """The result for each channel, by its name, with rain in millimetres. A lone channel has no name."""
        dims = self._channel_dims
        chosen = product(*(self.scores.indexes[dim].tolist() for dim in dims))
        return {
            " ".join(map(str, each)): self.sel(**dict(zip(dims, each, strict=True)))._in_millimetres()
            for each in chosen
        }

    @property
    def differences(self) -> pd.DataFrame:
        """The rows of the table that hold paired differences. An interval without 0 shows a real one."""
        table = self.to_dataframe()
        return table[table["generator"].str.contains(MINUS)].reset_index(drop=True)

    def to_dataframe(self, *, errors: bool = False) -> pd.DataFrame:
        """A tidy table of ([channel,] generator, score, value, low, high), and on request error and dof."""
        bounds = {"value": self.scores} | {end: self.intervals.sel(bound=end) for end in ("low", "high")}
        bounds |= {name: self.errors.sel(bound=name) for name in ("error", "dof") if errors}
        arrays = {
            name: each.to_dataarray("score").transpose(..., "generator", "score")
            for name, each in bounds.items()
        }
        table = pd.DataFrame({name: array.to_series() for name, array in arrays.items()}).reset_index()
        scored = table.groupby([*self._channel_dims, "score"])["value"].transform("count") > 0
        applies = scored | ~table["score"].isin(FOR_SOME_CHANNELS) | (not self._channel_dims)
        return table[applies].reset_index(drop=True)

    def to_latex(self) -> str:
        """The table as a LaTeX `tabular` for the booktabs package, with 95% intervals as ±."""
        return as_latex(self.to_dataframe())

    def to_html(self) -> str:
        """The same table as HTML."""
        return as_html(self.to_dataframe())

    def to_json(self) -> str:
        """Strict JSON with `scores` (the rows of the table), `conventions` and `notes`.

        A missing number is null, and an infinite one "Infinity" or "-Infinity".
        """
        rows = [{k: _strict(v) for k, v in row.items()} for row in self.to_dataframe().to_dict("records")]
        content = {"scores": rows, "conventions": self.scores.attrs, "notes": self.notes}
        return json.dumps(content, indent=2, allow_nan=False, default=str)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table as .csv, `to_json` as .json, `to_latex` as .tex, or the curves too as .nc."""
        suffix = check_suffix(path)
        with Output(path, overwrite=overwrite).writing() as partial:
            if suffix == ".csv":
                write_csv(self.to_dataframe(), partial)
            elif suffix == ".json":
                partial.write_text(self.to_json() + "\n", encoding="utf-8")
            elif suffix == ".tex":
                partial.write_text(self.to_latex(), encoding="utf-8")
            else:
                root = self.scores.assign_attrs(notes="\n".join(self.notes))
                curves = self.curves.rename(generator="fields")  # a group may not change its parent's axes
                groups = {"/": root, "intervals": self.intervals, "curves": curves}
                write_netcdf(xr.DataTree.from_dict(groups), partial)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """A figure of fields, spectra, Q–Q and exceedance, saved at any `path` as .pdf, .png or .svg."""
        from fieldgen.evaluation.plots.comparisons import paper_figure

        channels = list(self.by_channel().values())
        if len(channels) > _MOST_PLOTTED_CHANNELS:
            message = f"The figure shows the first {_MOST_PLOTTED_CHANNELS} of {len(channels)} channels."
            warnings.warn(f"{message} Select others to see them.", stacklevel=2)
        figure = paper_figure(channels[:_MOST_PLOTTED_CHANNELS])
        if path is not None:
            suffix = check_suffix(path, FIGURE_SUFFIXES)
            with Output(path, overwrite=overwrite).writing() as partial:
                figure.savefig(partial, format=suffix[1:], dpi=200, facecolor="white")
        return figure

    def plot_curve(self, name: str = "spectrum", ax: "Axes | None" = None) -> "Axes":
        """Draw one of the `curves`, `spectrum_ratio`, `qq` or `exceedance`, with a line a generator."""
        single = self._single()
        return plots.plot_curve(single.curves, single.scores.attrs, name, ax)

    def plot_score(self, name: str, ax: "Axes | None" = None) -> "Axes":
        """Draw one score of each generator, with its interval."""
        single = self._single()
        return plots.plot_score(single.scores, single.intervals, name, ax)

    def _single(self) -> Self:
        labels = {
            str(dim): self.scores.indexes[dim].tolist() for dim in self.scores.dims if dim != "generator"
        }
        first = {dim: values[0] for dim, values in labels.items()}
        if any(len(values) > 1 for values in labels.values()):
            choice = ", ".join(f"{dim}={value!r}" for dim, value in first.items())
            raise FieldgenError(f"A plot shows one channel. Choose it first, as in `.sel({choice})`.")
        return self.sel(**first)._in_millimetres()

    @property
    def _channel_dims(self) -> list[str]:
        return [str(dim) for dim in next(iter(self.scores.values())).dims if dim != "generator"]

    def _in_millimetres(self) -> Self:
        """One channel's curves and maps in the units that people read rain in. Scores are unchanged."""
        if not self.maps.get("is_rain", False):
            return self
        factor, units = rain_units(self.scores.attrs["units"])
        maps = self.maps.assign({name: factor * each for name, each in self.maps.items() if each.ndim})
        scores = self.scores.assign_attrs(units=units)
        return replace(self, scores=scores, curves=plots.rescaled(self.curves, factor), maps=maps)

    def __repr__(self) -> str:
        attrs = self.scores.attrs
        ratios = " and ".join(name for name in ("diversity", "novelty") if name in self.scores)
        legend = (
            f"{attrs['generated_fields']} generated and {attrs['reference_fields']} reference fields; "
            f"{attrs['grid']}; {attrs['transform']}. A perfect generator scores like the floor"
            + (f": near 1 for {ratios}, and low for the rest." if ratios else ".")
            + (" Brackets hold 95% intervals." if attrs["resamples"] else "")
        )
        paragraphs = [textwrap.fill(printable(text), _WIDTH) for text in (legend, *self.notes)]
        return "\n".join([as_text(self.to_dataframe()), "", *paragraphs])


def _strict(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def check_suffix(path: PathLike, allowed: tuple[str, ...] = SUFFIXES) -> str:
    """The suffix of a path that a comparison, or its figure, can be saved at."""
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        what = "Scores" if allowed == SUFFIXES else "A figure"
        raise FieldgenError(f"{what} cannot be saved as {path}. End the name in one of {', '.join(allowed)}.")
    return suffix
