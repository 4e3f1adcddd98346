"""Print facts and rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr
from rich.console import Console
from rich.table import Column, Table

from fieldgen.core.text import printable

_WIDEST = 200


def text(value: Any) -> str:
    """A value on one line, safe to print."""
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value).replace("\n", " "))


def size(shape: Iterable[int]) -> str:
    """A shape, as in 64×32."""
    return "×".join(map(str, shape))


def print_facts(facts: Mapping[str, Any]) -> None:
    """Print one fact a line."""
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        print(f"{name:{width}}  {text(value)}")


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print a table, with a column for every key."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(*(Column(text(name), overflow="fold") for name in names), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(text(row.get(name, "")) for name in names))
    width = None if Console().is_terminal else _WIDEST
    Console(markup=False, emoji=False, highlight=False, width=width).print("", table)


def quantities(fields: xr.DataArray) -> str:
    """What the channels hold, with their units."""
    if "channel" not in fields.dims:
        pairs: Iterable[tuple] = [(fields.name, fields.attrs.get("units"))]
    elif "units" in fields.coords:
        pairs = zip(fields["channel"].values, fields["units"].values, strict=True)
    else:
        pairs = [(f"{fields.name}, in {fields.sizes['channel']} channels", fields.attrs.get("units"))]
    return ", ".join(f"{name} ({units})" if units else str(name) for name, units in pairs)


def span(values: set[float]) -> str:
    """The range of some numbers."""
    low, high = text(min(values)), text(max(values))
    return low if len(values) == 1 else f"{low} to {high} ({len(values)} values)"
