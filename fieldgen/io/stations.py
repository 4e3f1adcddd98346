"""Read a table of stations, as programs write it and as spreadsheets save it."""

import csv
import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import PathLike

_SUFFIXES = (".csv", ".tsv", ".txt")
_ROLES = {
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "y": ("y",),
    "x": ("x",),
    "time": ("time", "valid_time", "datetime", "date_time", "timestamp", "case"),
    "date": ("date", "day"),
    "value": ("value", "values", "observed", "observation", "obs"),
    "variable": ("variable", "channel"),
    "error": ("error", "err", "noise", "sd", "std", "sigma", "uncertainty"),
    "units": ("units", "unit"),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—")
_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL)
_DAY_AND_MONTH = re.compile(r"^(\d{1,2})([./-])(\d{1,2})\2(\d{4})(?!\d)")
_NAMED_MONTH = re.compile(r"(?:\d{1,2}[ -][a-z]{3,9}|[a-z]{3,9} \d{1,2},?)[ -]\d{4}\b", re.IGNORECASE)
_SPREADSHEET_DAYS = (10_000, 80_000)
"""The years 1927 to 2119, as a spreadsheet counts their days."""


def is_table(path: PathLike) -> bool:
    """Whether a file's name says that it holds stations."""
    return Path(path).suffix.lower() in _SUFFIXES


def heading(text: object) -> tuple[str, str]:
    """A column's role, or else its name in lower case, and any units that follow it in brackets."""
    name, units = _HEADING.fullmatch(str(text).strip().lstrip("#").strip()).groups("")  # type: ignore[union-attr]
    name = re.sub(r"\s+", "_", name.casefold())
    return _ROLE_OF.get(name, name), units.strip()


@dataclass(frozen=True)
class Table:
    """Columns are named by `heading`. The index has each row's line in the file, for messages."""

    cells: pd.DataFrame
    units: dict[str, str]
    source: str
    delimiter: str = ","
    """Unless it is a comma, a comma may be a decimal mark."""

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str = "the table", delimiter: str = ",") -> "Table":
        headings = [heading(name) for name in frame.columns]
        return cls(frame.set_axis([name for name, _ in headings], axis=1), dict(headings), source, delimiter)

    def with_row_of_units(self) -> "Table":
        """A first row that holds no number gives the columns' units, as in ERDDAP's files."""
        first = self.cells[:1].to_numpy(str).ravel()
        if not len(first) or any(re.fullmatch(r"[-+\d.,]*\d", cell) for cell in first):
            return self
        pairs = zip(self.cells.columns, np.strings.strip(first, " ()[]").tolist(), strict=True)
        units = {name: unit for name, unit in pairs if unit.casefold() not in _MISSING}
        return replace(self, cells=self.cells[1:], units=self.units | units)

    def __contains__(self, name: str) -> bool:
        return name in self.units

    def fault(self, name: str, wrong: pd.Series, remedy: str) -> FieldgenError:
        """The error for the first row in which `wrong` is true."""
        row = int(np.argmax(wrong.to_numpy()))
        found = self._column(name).iloc[row]
        return FieldgenError(
            f"In line {self.cells.index[row]} of {self.source}, {name} is '{found}'. {remedy}."
        )

    def _column(self, name: str) -> pd.Series:
        if list(self.cells.columns).count(name) > 1:
            raise FieldgenError(f"Several columns of {self.source} give the {name}. Keep one of them.")
        return self.cells[name]

    def text(self, name: str) -> pd.Series:
        """Empty where a value is missing."""
        column = self._column(name)
        text = column.astype(object).where(column.notna(), "").astype(str).str.strip()
        return text.mask(text.str.casefold().isin(_MISSING), "")

    def numbers(self, name: str) -> pd.Series:
        """NaN where a value is missing."""
        if pd.api.types.is_numeric_dtype(self._column(name)):
            if (infinite := np.isinf(numbers := self._column(name).astype(float))).any():
                raise self.fault(name, infinite, "Give a finite number, or NaN for unknown")
            return numbers
        text = self.text(name).str.replace("−", "-")
        if self.delimiter != ",":
            self._check_grouping(name, text)
            text = text if text.str.contains(".", regex=False).any() else text.str.replace(",", ".")
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if (wrong := ~np.isfinite(numbers) & (text != "")).any():
            raise self.fault(name, wrong, "Give a plain number such as -1234.5, or leave the cell empty")
        return numbers

    def _check_grouping(self, name: str, text: pd.Series) -> None:
        """Between semicolons 1.234 may be in thousands, and elsewhere 1,234, unless another cell tells."""
        mark = "[.]" if self.delimiter == ";" else ","
        grouped = rf"[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}"
        if (unsure := text.str.fullmatch(grouped)).any():
            cells = pd.Series(self.cells.to_numpy().ravel()).astype(str).str.strip()
            if not (cells.str.fullmatch(rf"[-+]?\d*{mark}\d+") & ~cells.str.fullmatch(grouped)).any():
                remedy = "Save the table with commas between its columns, and no mark for thousands"
                raise self.fault(name, unsure, f"That could be a decimal, or thousands. {remedy}")

    def times(self) -> pd.Series | None:
        """Dates in UTC, or numbers that label the cases. A date and a time of day may have a column each."""
        names = [name for name in ("date", "time") if name in self]
        if not names:
            return None
        text = self.text(names[0])
        if (text == "").any():
            raise self.fault(names[0], text == "", "Give every row its time, or drop the column")
        if len(names) == 2:
            text = text + " " + self.text("time").str.replace(r"^(\d{1,2})$", r"\1:00", regex=True)
        elif not text.str.fullmatch(r"(19|20)\d{6}").all() and text.str.fullmatch(r"[-+\d]\d*[.,]?\d*").all():
            numbers = self.numbers(names[0])
            if (days := numbers.between(*_SPREADSHEET_DAYS)).all() and "latitude" in self:
                raise self.fault(
                    names[0], days, "That is a spreadsheet's count of days. Write it as 2024-01-31"
                )
            return numbers
        return self._dates(text, names[0])

    def _dates(self, text: pd.Series, name: str) -> pd.Series:
        """A day and a month are taken in the only order that fits every row."""
        places, distinct = pd.factorize(text)
        distinct, readings = distinct.map(_with_month_as_number), []
        for order in (r"\4-\3-\1", r"\4-\1-\3"):
            spelt = distinct.str.replace(_DAY_AND_MONTH, order, regex=True)
            dates = pd.to_datetime(spelt, format="ISO8601", utc=True, errors="coerce")
            readings.append(pd.Series(dates.tz_localize(None)[places], text.index))
        whole = [dates for dates in readings if dates.notna().all()]
        if not whole:
            wrong = min((dates.isna() for dates in readings), key=sum)
            raise self.fault(name, wrong, "Write times as 2024-01-31 or 2024-01-31 12:00")
        # With full stops between them, the day always comes first.
        if (unsure := (whole[0] != whole[-1]) & ~text.str.match(r"\d+\.")).any():
            raise self.fault(name, unsure, "The day or the month could be first. Write it as 2024-01-31")
        return whole[0]


def _with_month_as_number(text: str) -> str:
    return str(pd.to_datetime(text, utc=True, errors="coerce")) if _NAMED_MONTH.match(text) else text


def read_table(path: Path) -> Table:
    """The header is the first line that names two coordinates. It also shows what parts the columns."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise FieldgenError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    for start, line in enumerate(lines[:100]):
        for delimiter in ",;\t| ":
            names = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
            roles = {heading(name)[0] for name in names}
            if {"latitude", "longitude"} <= roles or {"y", "x"} <= roles:
                rows = _rows(path, lines, start, names, delimiter)
                return Table.of(rows, str(path), delimiter).with_row_of_units()
    raise FieldgenError(
        f"{path} has no header that names a position. Start it with a line such as "
        "latitude,longitude,value or y,x,value."
    )


def _rows(path: Path, lines: list[str], start: int, names: list[str], delimiter: str) -> pd.DataFrame:
    text = io.StringIO("\n".join(line.strip(" ") for line in lines[start + 1 :]))
    reader, rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True), {}
    try:
        for row in reader:
            if not "".join(row).strip() or row[0].startswith("#") or row == names:
                continue
            if "".join(row[len(names) :]).strip():
                raise FieldgenError(
                    f"Line {start + 1 + reader.line_num} of {path} has {len(row)} cells, and the header has "
                    f"{len(names)}. Write decimals with a point, and quote any text that holds '{delimiter}'."
                )
            rows[start + 1 + reader.line_num] = (row + [""] * len(names))[: len(names)]
    except csv.Error as error:
        raise FieldgenError(
            f"Line {start + 1 + reader.line_num} of {path} cannot be read ({error}). Check its quotes."
        ) from None
    return pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
