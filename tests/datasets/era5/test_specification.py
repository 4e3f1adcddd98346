"""Settings as people type them."""

from datetime import date, datetime

import numpy as np
import pytest

from fieldgen import FieldgenError
from fieldgen.datasets.sources.era5._specification import Era5Specification

DAY = ["2019-3-2", "2019/03/02", "2019.03.02", 20190302, "2 March 2019", "02-MAR-2019", "Mar 2, 2019"]
DAY += ["2019-03-02T00:00:00Z", date(2019, 3, 2), datetime(2019, 3, 2), np.datetime64("2019-03-02", "ns")]


@pytest.mark.parametrize(
    ("spellings", "first", "last"),
    [
        (DAY, date(2019, 3, 2), date(2019, 3, 2)),
        (["2020-02", "2020/2", "February 2020", "feb 2020"], date(2020, 2, 1), date(2020, 2, 29)),
        ([2019, " 2019 "], date(2019, 1, 1), date(2019, 12, 31)),
    ],
)
def test_dates(spellings, first, last):
    for spelling in spellings:
        specification = Era5Specification.parse({"start": spelling, "end": spelling})
        assert (specification.start, specification.end) == (first, last), spelling


@pytest.mark.parametrize(
    "spelling", ["01/02/2019", "01.02.2019", "19-03-02", "201911", 2019.10, "2019-03-02 06:00", "2019-13", ""]
)
def test_dates_in_doubt_are_refused(spelling):
    with pytest.raises(FieldgenError, match="year first"):
        Era5Specification.parse({"start": spelling})


def test_text_stands_for_numbers_and_lists():
    typed = {"Source": "CDS", "step-hours": "12", "seasons": "djf, JJA", "regions": {"a": "48, 5, 44, 16"}}
    clean = {"source": "cds", "step_hours": 12, "seasons": ["DJF", "JJA"], "regions": {"a": [48, 5, 44, 16]}}
    assert Era5Specification.parse(typed) == Era5Specification.parse(clean)
    with pytest.warns(UserWarning, match="box is not used"):
        Era5Specification.parse(clean | {"box": "4 3 2 1"})
