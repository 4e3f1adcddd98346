"""Tables of stations, as programs write them and as spreadsheets save them."""

from fieldgen.io.stations._headings import heading
from fieldgen.io.stations._reading import is_table, read_table
from fieldgen.io.stations._table import Table, TableFormat
from fieldgen.io.stations._times import times_of

__all__ = ["Table", "TableFormat", "heading", "is_table", "read_table", "times_of"]
