"""A comparison's rows, as text for a terminal, LaTeX, HTML and CSV."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fieldgen.core.text import printable
from fieldgen.evaluation.baselines import BASELINES
from fieldgen.evaluation.labels import MINUS, title
from fieldgen.evaluation.scores import SCORES

if TYPE_CHECKING:
    from pandas.io.formats.style import Styler


def as_text(table: pd.DataFrame) -> str:
    """A row a score, and a column a generator. To fit a screen, baselines show no interval."""
    cells = [
        _cell(value, math.nan if name in BASELINES else low, high)
        for name, value, low, high in table[["generator", "value", "low", "high"]].to_numpy()
    ]
    shown = _by_generator(table, cells).rename(index=printable, columns=printable)
    return shown.to_string(index_names=False)


def as_latex(table: pd.DataFrame) -> str:
    """The same for the booktabs package, with ± for the intervals, and the best of several in bold."""
    styler = _styled(table, _latex_cell, "latex")
    columns = "l" * styler.index.nlevels + "r" * len(styler.columns)
    text = styler.to_latex(column_format=columns, hrules=True, sparse_index=False)
    return text.replace(MINUS, " $-$ ")


def as_html(table: pd.DataFrame) -> str:
    """The same as an HTML table."""
    return _styled(table, _html_cell, "html").to_html(exclude_styles=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which no name can be taken for a formula by a spreadsheet."""
    table.replace(r"^(?=\s*[=+\-@]|[\t\r])", "'", regex=True).to_csv(path, index=False, float_format="%.6g")


def _styled(table: pd.DataFrame, cell: Callable[[float, float, float, bool], str], escape: str) -> "Styler":
    """The table under its titles. `cell(value, low, high, is_best)` gives each cell's markup."""
    names = table["generator"]
    own = ~names.isin(["floor", *BASELINES]) & ~names.str.contains(MINUS)
    badness = (table["value"] - [SCORES[name].best for name in table["score"]]).abs().where(own)
    rivals = badness.groupby([table[key] for key in _row_keys(table)])
    best = (badness == rivals.transform("min")) & (badness < rivals.transform("max"))
    cells = list(map(cell, table["value"], table["low"], table["high"], best))
    shown = _by_generator(table.assign(score=table["score"].map(title)), cells).rename(columns=title)
    shown = shown.rename(index=printable, columns=printable).rename_axis([None] * shown.index.nlevels)
    return shown.style.format(na_rep="").format_index(escape=escape).format_index(escape=escape, axis=1)


def _row_keys(table: pd.DataFrame) -> list[str]:
    return [*table.columns[:-5], "score"]


def _by_generator(table: pd.DataFrame, cells: list[str]) -> pd.DataFrame:
    groups = table.assign(cell=cells).groupby("generator", sort=False)
    return pd.DataFrame({name: rows.set_index(_row_keys(table))["cell"] for name, rows in groups})


def _style(low: float, high: float) -> str:
    """Three figures of the larger end."""
    size = max(abs(low), abs(high))
    decimals = 2 - math.floor(math.log10(size)) if size else 0
    return f".{max(decimals, 0)}f" if -4 < decimals < 6 else ".1e"


def _cell(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return "n/a"
    if math.isnan(low):
        return f"{value:.3g}"
    style = _style(low, high)
    return f"{value:{style}} [{low:{style}}, {high:{style}}]"


def _html_cell(value: float, low: float, high: float, bold: bool) -> str:
    text = _cell(value, low, high)
    return f"<b>{text}</b>" if bold else text


def _latex_cell(value: float, low: float, high: float, bold: bool) -> str:
    if not math.isfinite(value):
        return "--" if math.isnan(value) else r"$\infty$" if value > 0 else r"$-\infty$"
    style = ".3g" if math.isnan(low) else _style(low, high)
    text = rf"\mathbf{{{value:{style}}}}" if bold else f"{value:{style}}"
    text += "" if math.isnan(low) else rf" \pm {max(high - value, value - low):{style}}"
    return "$" + re.sub(r"e([+-]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", text) + "$"
