"""A table of stations reads alike however it was saved, or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest

from fieldgen import FieldgenError
from fieldgen.io.stations import TableFormat, read_table, times_of

HEADER = "time,latitude,longitude,value"
ROWS = ["2020-02-13,52,-1,1281.5", "2020-02-13,49.5,3.25,278.25", "2020-02-14,48,6,-3"]
TABLE = "\n".join([HEADER, *ROWS])


@pytest.fixture
def read(tmp_path):
    """The times, latitudes, longitudes and values in some text."""

    def run(text, **options):
        (tmp_path / "stations.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        table = read_table(tmp_path / "stations.csv", TableFormat(**options))
        columns = (
            times_of(table),
            table.degrees("latitude"),
            table.degrees("longitude"),
            table.numbers("value"),
        )
        return [list(column) if column is not None else None for column in columns]

    return run


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ",").replace("1281", "1.281"),
        TABLE.replace(",", "\t").replace("278.25", "278.250"),
        TABLE.replace(",", "   ").replace("value", "value (K)"),
        TABLE.replace("1281.5", '"1,281.5"').replace("-3", "−3"),
        f"Stations, February\n\n{TABLE}\n,,,\n# The end\n\n",
        f"# Latitude and longitude in degrees\n# {HEADER.replace(',', ', ')}\n"
        + "\n".join(ROWS).replace(",", " "),
        "\n".join([HEADER, "UTC,degrees_north,degrees_east,K", *ROWS[:2], HEADER, ROWS[2]]),
        "\n".join(['Obs Date,station_lat,longitude[unit="degrees_east"],Value,', *ROWS]),
        TABLE.replace(",52,-1,", ",52N,1°0'W,").replace("49.5,3.25", "49°30' N,E3 15"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(read, text):
    times = list(pd.to_datetime(["2020-02-13", "2020-02-13", "2020-02-14"]))
    assert read(text) == [times, [52, 49.5, 48], [-1, 3.25, 6], [1281.5, 278.25, -3]]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("valid", "2020-02-13 06:30"),
        ("Zeitpunkt", "13.02.2020 06:30"),
        ("time", "202002130630"),
        ("time", "2020-02-13T08:00+01:30"),
        ("time", "2/13/2020 1:30 AM EST"),
        ("time", '"February 13, 2020 06:30"'),
        ("time", "13-Feb-2020 06:30:00"),
        ("timestamp", "1581575400"),
        ("time (hours since 2020-02-13)", "6.5"),
        ("time (CET)", "2020-02-13 07:30"),
        ("obs_time_utc+2", "2020-02-13 08:30"),
        ("Date/Time (America/New_York)", "2020-02-13 01:30"),
        ("time_local,time_utc", "2020-02-13 01:30,2020-02-13 06:30"),
        ("time,timezone", "2020-02-13 15:30,Asia/Tokyo"),
        ("date (yy/mm/dd),time", "20/02/13,630"),
        ("date,time [JST]", "20200213,15:30"),
        ("date,hour,minute", "2020-02-13 00:00:00,6,30"),
        ("date,time (UTC-6:30)", "2020-02-12,24:00"),
        ("Year,Month,Day,Time", "2020,Feb,13,06:30"),
        ("YY,MM,DD,hh,mm", "2020,02,13,06,30"),
        ("year,doy,hhmm", "2020,44,0630"),
    ],
)
def test_a_time_is_found_in_one_column_or_several(read, headings, cells):
    assert read(f"lat,lon,value,{headings}\n50,0,1,{cells}")[0] == [pd.Timestamp("2020-02-13 06:30")]


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("year,month", "2020,2", [pd.Timestamp("2020-02-01")]),
        ("date,hour", "2020-02-13,6", [pd.Timestamp("2020-02-13 06:00")]),
        ("time", "2020021306", [pd.Timestamp("2020-02-13 06:00")]),
        ("date (LST)", "2020-02-13", [pd.Timestamp("2020-02-13")]),
        ("case", "7", [7]),
        ("valid,dd", "1,270", None),
    ],
)
def test_a_table_may_say_less_of_its_times(read, headings, cells, expected):
    assert read(f"lat,lon,value,{headings}\n50,0,1,{cells}")[0] == expected


def test_flags_and_named_codes_are_missing(read):
    rows = [f"50,0,{cell}" for cell in ("M", "N/A", "***", "#DIV/0!", "", "void", "-1.0", "2")]
    values = read("\n".join(["lat,lon,value", *rows]), missing=["void", -1])[3]
    np.testing.assert_array_equal(values, [np.nan] * 7 + [2])


@pytest.mark.parametrize(
    ("row", "cause", "options", "time", "value"),
    [
        ("01/02/2020 12:00;1", "--date-order", {"date_order": "mdy"}, "2020-01-02 11:00", 1),
        ("2020-01-01 12:00;1.012", "line 2 .* --decimal", {"decimal": ","}, "2020-01-01 11:00", 1012),
        ("2020-01-01 12:00;1,012", "--decimal", {"decimal": ","}, "2020-01-01 11:00", 1.012),
        (
            "2020-07-01 12:00;1",
            "summer time.* --time-zone",
            {"time_zone": "Europe/Rome"},
            "2020-07-01 10:00",
            1,
        ),
        ("2020-07-01 12:00 CST;1", "several .* --time-zone", {"time_zone": "+8"}, "2020-07-01 04:00", 1),
    ],
)
def test_two_readings_stop_it_until_one_is_chosen(read, row, cause, options, time, value):
    text = f"lat;lon;time (CET);value\n50;0;{row}"
    with pytest.raises(FieldgenError, match=cause):
        read(text)
    assert read(text, **options)[::3] == [[pd.Timestamp(time)], [value]]


def test_another_encoding_is_named(read, tmp_path):
    assert read("name\tlat\tlon\tvalue\nÉrable\t50\t0\t1", encoding="utf-16")[3] == [1]
    with pytest.raises(FieldgenError, match="--encoding"):
        read_table(tmp_path / "stations.csv", TableFormat())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("1281.5", "281,5"), "Line 2 .* more cells"),
        (TABLE.replace("-3", "3,5,1"), "line 4"),
        (TABLE.replace("-3", "warm"), "line 4 .* value is 'warm'"),
        (TABLE.replace(",48,", ",north,"), "line 4 .* latitude is 'north'"),
        (TABLE.replace("2020-02-14", ""), "line 4 .* Give every row its time"),
        (TABLE.replace("02-14", "02-30"), "line 4 .* no date 2020-02-30"),
        (TABLE.replace("2020-02-1", "4387"), "line 2 .* a spreadsheet's count of days"),
        ("lat,lon,value,month,day\n50,0,1,2,13", "month and day .* do not make a date"),
        ("\n".join(ROWS), "no header"),
        ("", "no header"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(FieldgenError, match=cause):
        read(text)
