"""A comparison's rows, as text for a terminal and as LaTeX."""

import math
import re

import pandas as pd

from fieldgen.core.text import printable
from fieldgen.evaluation.labels import BASELINE_NAMES, GENERATOR_NAMES, MINUS, NEAR_ONE, SCORE_NAMES

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"−": "$-$", "<": "$<$", ">": "$>$", "|": "$|$"}


def as_text(table: pd.DataFrame) -> str:
    """A row a score, and a column a generator. To fit a screen, baselines show no interval."""
    cells = [
        _cell(value, math.nan if name in BASELINE_NAMES else low, high)
        for name, value, low, high in table[["generator", "value", "low", "high"]].to_numpy()
    ]
    shown = _by_generator(table, cells).rename(index=printable, columns=printable)
    return shown.to_string(index_names=False)


def as_latex(table: pd.DataFrame) -> str:
    """The same for the booktabs package, with ± for the intervals, and the best of several in bold."""
    names = table["generator"]
    own = ~names.isin(["floor", *BASELINE_NAMES]) & ~names.str.contains(MINUS)
    badness = table["value"].where(~table["score"].isin(NEAR_ONE), (table["value"] - 1).abs()).where(own)
    rivals = badness.groupby([table[key] for key in _row_keys(table)])
    best = (badness == rivals.transform("min")) & (badness < rivals.transform("max"))
    bounds = table[["value", "low", "high"]].to_numpy().T
    shown = _by_generator(table, list(map(_latex_cell, *bounds, best)))
    rows = []
    for key, cells in shown.iterrows():
        *channels, score = key if isinstance(key, tuple) else (key,)
        rows.append([*map(_escaped, channels), SCORE_NAMES[score], *cells])
    keys = shown.index.nlevels
    header = [""] * keys + [_escaped(GENERATOR_NAMES.get(name, name)) for name in shown.columns]
    head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    start = rf"\begin{{tabular}}{{{'l' * keys}{'r' * shown.shape[1]}}}"
    return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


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


def _latex_cell(value: float, low: float, high: float, bold: bool) -> str:
    if not math.isfinite(value):
        return "--" if math.isnan(value) else r"$\infty$" if value > 0 else r"$-\infty$"
    style = ".3g" if math.isnan(low) else _style(low, high)
    text = rf"\mathbf{{{value:{style}}}}" if bold else f"{value:{style}}"
    text += "" if math.isnan(low) else rf" \pm {max(high - value, value - low):{style}}"
    return "$" + re.sub(r"e([+-]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", text) + "$"


def _escaped(name: object) -> str:
    return re.sub(
        r"[\\~^−<>|&%$#_{}]", lambda found: _ESCAPES.get(found[0], "\\" + found[0]), printable(str(name))
    )
