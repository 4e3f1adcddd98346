"""The cells of a table of stations, as text, numbers or degrees."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.io.stations._headings import Heading, headings
from fieldgen.io.stations._zones import time_zone, zone_in

_MISSING = re.compile(r"na|n/a|n\.a\.|nan|nat|nd|null|none|missing|m+|x+|[-–—*?/.]+|#.*[!?a]", re.IGNORECASE)
_TRACE = re.compile(r"t|tr|trace", re.IGNORECASE)
_NUMBER = {
    mark: rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}' \u00a0\u202f]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_ANGLE = re.compile(
    r"([NSEW]?)\s*(-?)([\d.]+)(?:\s*°|\s*:|\s)?\s*(?:(?<![\d.])([\d.]+)[:'′\s]*)?(?:(?<![\d.])([\d.]+)[\"″']*)?"
    r"\s*([NSEW]?)"
)


@dataclass(frozen=True)
class TableFormat:
    """What a table may leave unsaid. Each is needed only where a refusal asks for it."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_zone: str | None = None
    missing: Sequence[str | float] = ()
    """Codes for a missing value, beyond the usual ones."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, *_NUMBER):
            raise unknown("decimal mark", self.decimal, map(repr, _NUMBER))
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise unknown("date order", self.date_order, ("dmy", "mdy", "ymd"))
        if self.time_zone and not time_zone(self.time_zone):
            raise FieldgenError(
                f"The time zone {self.time_zone} is not known. Give one such as UTC+1 or Europe/Berlin."
            )


@dataclass(frozen=True)
class Table:
    """Columns are named by their roles. The index has each row's line in the file, for messages."""

    cells: pd.DataFrame
    headings: dict[str, Heading]
    format: TableFormat
    source: str
    delimiter: str

    @classmethod
    def of(
        cls, frame: pd.DataFrame, format: TableFormat, source: str = "the table", delimiter: str = ","
    ) -> Self:
        """Of a time that is given both in UTC and in another zone, UTC is kept."""
        found = headings(list(frame.columns))
        in_utc = {one.name: one for one in found if zone_in(one.text).casefold() in ("utc", "gmt")}
        kept = [at for at, one in enumerate(found) if in_utc.get(one.name, one) == one]
        cells = frame.iloc[:, kept].set_axis([found[at].name for at in kept], axis=1)
        return cls(cells, {found[at].name: found[at] for at in kept}, format, source, delimiter)

    def with_row_of_units(self) -> Self:
        """A first row that holds no number gives the columns' units, as in ERDDAP's files."""
        first = [str(cell).strip(" ()[]#") for cell in self.cells[:1].to_numpy().ravel()]
        if not first or any(re.fullmatch(r"[-+−\d.,]*\d|-?\d.*[°'\"NSEW]", cell) for cell in first):
            return self
        units = {
            name: self.headings[name]._replace(units=cell, text=f"{self.headings[name].text} ({cell})")
            for name, cell in zip(self.cells.columns, first, strict=True)
            if cell.strip("-–—") and cell.casefold() not in ("na", "n/a", "none")
        }
        return replace(self, cells=self.cells[1:], headings=self.headings | units)

    def __contains__(self, name: str) -> bool:
        return name in self.headings

    def __len__(self) -> int:
        return len(self.cells)

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, cells=self.cells[rows])

    def fault(self, name: str, wrong: pd.Series | np.ndarray, remedy: str) -> FieldgenError:
        """The error for the first row in which `wrong` is true."""
        row = int(np.argmax(np.asarray(wrong)))
        found = self._column(name).iloc[row]
        return FieldgenError(
            f"In line {self.cells.index[row]} of {self.source}, {name} is '{found}'. {remedy}."
        )

    def _column(self, name: str) -> pd.Series:
        if list(self.cells.columns).count(name) > 1:
            raise FieldgenError(f"Several columns of {self.source} give the {name}. Keep one of them.")
        return self.cells[name]

    def text(self, name: str) -> pd.Series:
        """The cells of a column, without the spaces around them."""
        return each_distinct(self._column(name), lambda cells: cells.map(_as_text).astype(str))

    def is_missing(self, name: str) -> pd.Series:
        """Where a cell is empty, or holds a flag such as M or NA, or a code that the format names."""
        codes = [str(code) for code in np.atleast_1d(np.asarray(self.format.missing))]
        return each_distinct(
            self.text(name), lambda text: text.str.fullmatch(_MISSING) | text.isin(["", *codes])
        )

    def is_trace(self, name: str) -> pd.Series:
        """Where a gauge was wet, with too little to measure."""
        return each_distinct(self.text(name), lambda text: text.str.fullmatch(_TRACE))

    def numbers(self, name: str, trace: float | None = None) -> pd.Series:
        """NaN where a value is missing. `trace` is what a trace counts as, if the column can have any."""
        if pd.api.types.is_numeric_dtype(self._column(name)):
            if (infinite := np.isinf(numbers := self._column(name).astype(float))).any():
                raise self.fault(name, infinite, "Give a finite number, or NaN for unknown")
        else:
            missing, traces = self.is_missing(name), self.is_trace(name) & (trace is not None)
            numbers = self._parsed(name, self.text(name).mask(missing | traces, "0"))
            numbers = numbers.mask(traces, trace or 0.0).mask(missing)
        codes = pd.to_numeric(np.atleast_1d(np.asarray(self.format.missing)), errors="coerce")
        return numbers.mask(numbers.isin(codes))

    def _parsed(self, name: str, text: pd.Series) -> pd.Series:
        """Numbers take the decimal mark that fits them all."""
        marks = self.format.decimal or ".,"
        readings = {mark: each_distinct(text, lambda one, mark=mark: _read(one, mark)) for mark in marks}  # type: ignore[misc]
        whole = {mark: numbers for mark, numbers in readings.items() if np.isfinite(numbers).all()}
        if not whole:
            wrong = min((~np.isfinite(numbers) for numbers in readings.values()), key=np.sum)
            remedy = "Give a plain number such as -1234.5, or name it with --missing if it stands for none"
            raise self.fault(name, wrong, remedy)
        if len(whole) == 1 or not (unsure := whole["."] != whole[","]).any():
            return next(iter(whole.values()))
        cells = pd.Series(pd.unique(self.cells.to_numpy(str).ravel())).str.strip()
        fits = {mark: _read(cells, mark).notna() for mark in marks}
        told = [mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()]
        if len(told) == 1:
            return whole[told[0]]
        if self.delimiter != ";" and not text.str.contains(",").any():
            return whole["."]
        remedy = (
            "That could be a decimal, or thousands. Name the decimal mark with --decimal . or --decimal ,"
        )
        raise self.fault(name, unsure, f"{remedy} (in Python, decimal=)")

    def degrees(self, name: str) -> pd.Series:
        """North and east, from 47.5, 47.5N or 47°30'N. NaN where a position is missing, or is a code."""
        text, missing = self.text(name), self.is_missing(name)
        degrees = each_distinct(text, lambda distinct: distinct.map(_angle).astype(float)).mask(missing)
        if (wrong := ~np.isfinite(degrees) & ~missing).any():
            raise self.fault(name, wrong, "Give degrees such as -47.5, or leave the cell empty")
        is_reversed = re.search(r"(?i)south|west|(?<![a-z])[sw]$", self.headings[name].units)
        is_code = (degrees.abs() > 360) | ((name == "latitude") & degrees.abs().between(99, 100))
        return degrees.mask(is_code) * (-1 if is_reversed else 1)


def each_distinct(column: pd.Series, change: Callable[[pd.Series], Any]) -> Any:
    """Change each distinct cell once. A long table repeats its stations, its times and most of its values."""
    places, distinct = pd.factorize(column, use_na_sentinel=False)
    return change(pd.Series(distinct)).iloc[places].set_axis(column.index)


def _as_text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip().replace("−", "-")


def _read(text: pd.Series, mark: str) -> pd.Series:
    """NaN where the text is no number with this decimal mark."""
    plain = text.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(mark, ".")
    return pd.to_numeric(plain.where(text.str.fullmatch(_NUMBER[mark])), errors="coerce").astype(float)


def _angle(text: str) -> float:
    text = text.replace(",", ".")
    try:
        if not (found := _ANGLE.fullmatch(text.upper())):
            return float(text)
        size = sum(float(part or 0) / 60**place for place, part in enumerate(found.groups()[2:5]))
    except ValueError:
        return np.nan
    return -size if found[2] or found[1] + found[6] in ("S", "W") else size
