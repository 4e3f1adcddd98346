"""Find a table's header, and have pandas read the rows below it."""

import csv
import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from fieldgen.core.errors import FieldgenError
from fieldgen.core.paths import PathLike, local_path
from fieldgen.io.stations._headings import heading
from fieldgen.io.stations._table import Table, TableFormat

_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz")
_SPACES = r"\s+"
_DELIMITERS = (",", ";", "\t", "|", _SPACES)
_COMMENT = ("#", "%")
_MOST_LINES_ABOVE = 500


def is_table(path: PathLike) -> bool:
    """Whether a file's name says that it holds stations."""
    return str(path).lower().endswith(_SUFFIXES)


def read_table(path: PathLike, format: TableFormat) -> Table:
    """The header is the first line that names two coordinates, or else the last comment that does."""
    path = local_path(path)
    top = _read(path, format, sep="\x1f", names=[0], nrows=_MOST_LINES_ABOVE, quoting=csv.QUOTE_NONE)
    lines = top[0].str.strip(" ").tolist()
    headers = [(at, *found) for at, line in enumerate(lines) if (found := _as_header(line))]
    if not headers:
        raise FieldgenError(
            f"{path} has no header that names a position. Start it with a line such as "
            "latitude,longitude,value or y,x,value."
        )
    start, names, delimiter = next((one for one in headers if not _is_comment(lines[one[0]])), headers[-1])
    first = next((at for at in range(start + 1, len(lines)) if not _is_comment(lines[at] or "#")), start)
    if _is_comment(lines[start]):
        fitting = (one for one in _DELIMITERS if len(_split(lines[first], one)) == len(names))
        delimiter = next(fitting, delimiter)
    first = max(first, start + 1)
    # One column to spare shows any row that is too long.
    rows = _read(path, format, sep=delimiter, skiprows=first, names=range(len(names) + 1))
    rows.index += first + 1
    is_header = (rows == [*names, ""]).all(axis=1)  # Files that were joined repeat it.
    rows = rows[(rows != "").any(axis=1) & ~rows[0].str.match(r"[#%](?![A-Z/0]+[!?A]$)") & ~is_header]
    if (long := rows.pop(len(names)).str.strip() != "").any():
        raise FieldgenError(
            f"Line {long.idxmax()} of {path} has more cells than the header's {len(names)}. Write decimals "
            "with a point, and quote any text that holds the delimiter."
        )
    return Table.of(rows.set_axis(names, axis=1), format, str(path), delimiter).with_row_of_units()


def _read(path: Path, format: TableFormat, **layout: Any) -> pd.DataFrame:
    """Every cell as text, and a row for each line."""
    as_written = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            return pd.read_csv(path, encoding=format.encoding, index_col=False, **as_written, **layout)
    except (UnicodeError, LookupError) as error:
        raise FieldgenError(
            f"{path} cannot be read as {format.encoding} text ({error}). Name its encoding with --encoding "
            "(in Python, encoding=), such as cp1252 or utf-16."
        ) from None
    except pd.errors.ParserError as error:
        raise FieldgenError(
            f"{path} cannot be read as a table ({str(error).split('error: ')[-1].strip()}). Write decimals "
            "with a point, quote any text that holds the delimiter, and close every quote."
        ) from None
    except OSError as error:
        raise FieldgenError(f"Cannot read {path}: {error.strerror or error}. Check its name.") from None


def _is_comment(line: str) -> bool:
    return line.startswith(_COMMENT)


def _split(line: str, delimiter: str) -> list[str]:
    """Between spaces, units in brackets stay with their heading."""
    if delimiter == _SPACES:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?:\s+[(\[].*?[)\]])?', line)]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _as_header(line: str) -> tuple[list[str], str] | None:
    """The names in a line that has a position among them, and the delimiter between them."""
    for delimiter in _DELIMITERS:
        names = _split(line.lstrip("#% "), delimiter)
        roles = {heading(name).name for name in names}
        if {"latitude", "longitude"} <= roles or {"y", "x"} <= roles:
            return names, delimiter
    return None
