"""The result of a comparison: as text, tables, files and plots."""

import json
import math
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen._netcdf import write_netcdf
from fieldgen._outputs import PathLike, new_output
from fieldgen._text import printable
from fieldgen.evaluation import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".csv", ".json", ".nc")
_WIDTH = 110


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    scores
        One variable a score, over ([channel,] generator). The generators are `generated`, `floor`, `copy`
        and `gaussian`. Its attributes record the conventions.
    intervals
        The same variables, with a `bound` that is `low` or `high`.
    curves
        The `spectrum`, `density` (at `value`), `structure_function`, `flatness`, `flux` and `energy_flux`
        of each generator and the `reference`.
    notes
        What a reader must know, such as why a score is NaN.
    """

    scores: xr.Dataset
    intervals: xr.Dataset
    curves: xr.Dataset
    notes: tuple[str, ...]

    def sel(self, **labels: Any) -> Self:
        """The result for one channel or level, as in `comparison.sel(level=850)`."""
        parts = {
            name: getattr(self, name).sel(labels, drop=True) for name in ("scores", "intervals", "curves")
        }
        if "units" in self.scores.coords and "units" not in parts["scores"].coords:
            units = self.scores["units"]
            channel = {dim: labels[str(dim)] for dim in units.dims}
            parts["scores"] = parts["scores"].assign_attrs(
                quantity=", ".join(map(str, channel.values())), units=units.sel(channel).item()
            )
        return replace(self, **parts)

    def to_dataframe(self) -> pd.DataFrame:
        """A tidy table, with columns ([channel,] generator, score, value, low, high)."""
        bounds = {"value": self.scores} | {end: self.intervals.sel(bound=end) for end in ("low", "high")}
        arrays = {
            name: each.to_dataarray("score").transpose(..., "generator", "score")
            for name, each in bounds.items()
        }
        return pd.DataFrame({name: array.to_series() for name, array in arrays.items()}).reset_index()

    def to_json(self) -> str:
        """Strict JSON with `scores` (the rows of the table), `conventions` and `notes`.

        A missing number is null, and an infinite one "Infinity".
        """
        rows = [{k: _strict(v) for k, v in row.items()} for row in self.to_dataframe().to_dict("records")]
        content = {"scores": rows, "conventions": self.scores.attrs, "notes": self.notes}
        return json.dumps(content, indent=2, allow_nan=False, default=str)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table as .csv, `to_json` as .json, or everything, curves too, as .nc."""
        suffix = check_suffix(path)
        with new_output(path, overwrite) as partial:
            if suffix == ".csv":
                write_csv(self.to_dataframe(), partial)
            elif suffix == ".json":
                partial.write_text(self.to_json() + "\n", encoding="utf-8")
            else:
                root = self.scores.assign_attrs(notes="\n".join(self.notes))
                curves = self.curves.rename(generator="fields")  # a group may not change its parent's axes
                groups = {"/": root, "intervals": self.intervals, "curves": curves}
                write_netcdf(xr.DataTree.from_dict(groups), partial)

    def plot_curve(self, name: str = "spectrum", ax: "Axes | None" = None) -> "Axes":
        """Draw one of the `curves`, or `spectrum_ratio`, for each generator and the reference."""
        single = self._single()
        return plots.plot_curve(single.curves, single.scores.attrs, name, ax)

    def plot_score(self, name: str, ax: "Axes | None" = None) -> "Axes":
        """Draw one score of each generator, with its interval."""
        single = self._single()
        return plots.plot_score(single.scores, single.intervals, name, ax)

    def _single(self) -> Self:
        labels = {
            str(dim): self.scores[dim].values.tolist() for dim in self.scores.dims if dim != "generator"
        }
        first = {dim: values[0] for dim, values in labels.items()}
        if any(len(values) > 1 for values in labels.values()):
            choice = ", ".join(f"{dim}={value!r}" for dim, value in first.items())
            raise FieldgenError(f"A plot shows one channel. Choose it first, as in `.sel({choice})`.")
        return self.sel(**first)

    def __repr__(self) -> str:
        table, attrs = self.to_dataframe(), self.scores.attrs
        keys = [*table.columns[:-5], "score"]
        table["cell"] = list(map(_cell, table["value"], table["low"], table["high"]))
        columns = {
            name: rows.set_index(keys)["cell"] for name, rows in table.groupby("generator", sort=False)
        }
        ratios = " and ".join(name for name in ("diversity", "novelty") if name in self.scores)
        legend = (
            f"{attrs['generated_fields']} generated and {attrs['reference_fields']} reference fields; "
            f"{attrs['grid']}; {attrs['transform']}. A perfect generator scores like the floor"
            + (f": near 1 for {ratios}, and low for the rest." if ratios else ".")
            + (" Brackets hold 95% intervals." if attrs["resamples"] else "")
        )
        paragraphs = [textwrap.fill(text, _WIDTH) for text in (legend, *self.notes)]
        shown = pd.DataFrame(columns).rename(index=printable).to_string(index_names=False)
        return "\n".join([shown, "", *paragraphs])


def _cell(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return "n/a"
    if math.isnan(low):
        return f"{value:.3g}"
    decimals = 2 - math.floor(math.log10(high)) if high else 0
    style = f".{max(decimals, 0)}f" if -4 < decimals < 6 else ".1e"
    return f"{value:{style}} [{low:{style}}, {high:{style}}]"


def _strict(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity"
    return value


def check_suffix(path: PathLike) -> str:
    """The suffix of a path that a comparison can be saved at."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise FieldgenError(
            f"Scores cannot be saved as {path}. End the name in one of {', '.join(SUFFIXES)}."
        )
    return suffix


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which no name can be taken for a formula by a spreadsheet."""
    table.replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True).to_csv(path, index=False, float_format="%.6g")
