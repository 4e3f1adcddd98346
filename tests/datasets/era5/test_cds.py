"""The real cdsapi client, against a stand-in."""

import logging
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets.sources import _http
from fieldgen.datasets.sources.era5._requests import area_of, plan_requests
from fieldgen.datasets.sources.era5._specification import Era5Specification

MONTH = {"source": "cds", "variable": "t2m", "start": "2020-01", "end": "2020-01"}
MONTH |= {"box": [50.75, -1, 50, 0.75], "tile": 4}
FLAGS = ("build", "era5", "--source", "cds", "--variable", "t2m", "--start", "2020-01", "--end", "2020-01")
FLAGS += ("--box", 50.75, -1, 50, 0.75, "--tile", 4)


@pytest.fixture
def cached(tmp_path):
    """The suffix of each entry in the cache, which is empty for a finished download."""
    return lambda: sorted(path.suffix for path in tmp_path.glob("cache/fieldgen/era5/*"))


def test_one_box_is_fetched_once_for_every_region(cds, build, assert_true, cached, monkeypatch):
    regions = {"west": [50.6, 358.9, 50.1, 359.6], "east": [51, -0.25, 50.5, 0.5]}
    settings = MONTH | {"box": None, "tile": None, "regions": regions}
    family = build(**settings)
    ((dataset, inputs),) = cds.submitted
    assert dataset == "reanalysis-era5-single-levels"
    assert inputs == {
        "product_type": ["reanalysis"],
        "variable": ["2m_temperature"],
        "year": ["2020"],
        "month": ["01"],
        "day": [f"{day:02}" for day in range(1, 32)],
        "time": ["00:00", "06:00", "12:00", "18:00"],
        "area": [51, -1.25, 50, 0.5],
        "data_format": "netcdf",
        "download_format": "unarchived",
    }
    assert_array_equal(family["west"].fields.x, [-1, -0.75, -0.5])
    for task in family.tasks:
        assert_true(task.fields)
        assert "Copernicus" in task.fields.attrs["attribution"]
    assert cached() == [""]
    cds.log.clear()
    monkeypatch.delenv("CDSAPI_KEY")
    build("again.zarr", **settings)
    assert not cds.log


def test_across_the_date_line(cds, build, assert_true):
    task = build(**MONTH | {"box": [1, 179.5, 0.25, -178.75]})["r0c0"]
    assert_array_equal(task.fields.x, [179.5, 179.75, 180, 180.25])
    assert_true(task.fields)


def test_a_zip_in_place_of_netcdf(cds, build, assert_true):
    """Failure 1."""
    fields = build(**MONTH | {"variable": ["tp", "2m_temperature"]})["r0c1"].fields
    assert [job[:2] for job in cds.jobs] == [b"PK"]
    assert list(fields.channel.values) == ["tp", "t2m"]
    assert_allclose(fields[:, 0], 1e-3)
    assert_true(fields[:, 1])


def test_levels_beside_single_levels_and_an_unlisted_variable(cds, build, assert_true):
    fields = build(**MONTH | {"variable": ["t", "lake_depth", "t2m"], "level": [500, 850]})["r0c1"].fields
    assert [name[16:] for name, _ in cds.submitted] == ["pressure-levels", "single-levels", "single-levels"]
    assert list(fields.channel.values) == ["t_500", "t_850", "lake_depth", "t2m"]
    for channel, offset in enumerate((500, 850, 0, 0)):
        assert_true(fields[:, channel], offset)
    calls = [route for route in cds.log if route in ("execution", "results")]
    assert calls == ["execution", "results"] * 3, "one job at a time"


def test_era5_land_rain_is_differenced(cds, build):
    """Failure 7."""
    with pytest.warns(UserWarning, match="running daily total"):
        task = build(**MONTH | {"variable": "tp", "land": True, "tile": 8})["r0c1"]
    ((dataset, inputs),) = cds.submitted
    assert (dataset, inputs["area"]) == ("reanalysis-era5-land", [50.8, -1, 50, 0.8])
    assert "product_type" not in inputs
    assert_allclose(task.fields, 6e-3, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*times that all have")
@pytest.mark.parametrize(
    ("settings", "late", "first"),
    [
        ({"land": True, "start": "1950-01", "end": "1950-01", "tile": 8}, "t2m", "1950-01-01T06"),
        ({"variable": ["t2m", "tp"], "start": "1940-01", "end": "1940-01"}, "tp", "1940-01-01T12"),
    ],
)
def test_the_hours_before_a_record_begins_cost_no_download(cds, build, settings, late, first):
    cds.change = lambda data: data.sel(valid_time=slice(first, None)) if late in data else data
    assert build(**MONTH | settings)["r0c0"].fields.time[0] == np.datetime64(first)
    assert len(cds.jobs) == 1


def test_monthly_means(cds, build, assert_true):
    settings = {"variable": ["t2m", "tp"], "monthly": True, "start": 2018, "end": 2020}
    assert_true(build(**MONTH | settings)["r0c0"].fields[:, 0])
    ((dataset, inputs),) = cds.submitted
    assert dataset == "reanalysis-era5-single-levels-monthly-means"
    assert (inputs["product_type"], inputs["time"]) == (["monthly_averaged_reanalysis"], ["00:00"])
    assert "day" not in inputs


@pytest.mark.parametrize(
    ("settings", "most", "count"),
    [
        ({"start": 2000, "end": 2019}, 20_166, 2),
        ({"start": "1999-11-17", "end": "2004-02-28", "step_hours": 1}, 20_166, 6),
        ({"start": 2019, "end": 2020, "step_hours": 1, "land": True}, 2000, 12),
        (
            {"start": 2010, "end": 2019, "seasons": "DJF", "variable": ["u", "v"], "level": [1, 850]},
            10_000,
            2,
        ),
    ],
)
def test_requests_cover_the_period_exactly_and_stay_under_the_limit(settings, most, count):
    specification = Era5Specification.parse(MONTH | settings)
    times = specification.times(date.min, date.max, "")
    requests = plan_requests(specification, times)
    assert_array_equal(np.sort(np.concatenate([request.times for request in requests])), times)
    assert max(request.fields for request in requests) <= most
    assert len(requests) == count


@pytest.mark.parametrize(
    ("boxes", "area"),
    [
        ([[10, 170, 0, 175], [5, -175, -5, -170]], (10, 170, -5, 190)),
        ([[10, 350, 0, 355], [5, 5, -5, 10]], (10, -10, -5, 10)),
        ([[10, 0, 0, 200], [5, 190, -5, 10]], (10, -180, -5, 179.75)),
        ([[10, 170, 0, 20]], (10, -190, 0, 20)),
    ],
)
def test_the_enclosing_box_is_the_narrowest(boxes, area):
    assert area_of(Era5Specification.parse({"regions": dict(zip("ab", boxes, strict=False))})) == area


def test_a_costly_request_is_split_and_never_sent_again(cds, build, assert_true):
    """Failure 9."""
    cds.limit, cds.faults["execution"] = 70, [None, None, cds.problem(400, "invalid request")]
    with pytest.raises(FieldgenError, match="invalid request"):
        build(**MONTH)
    assert_true(build(**MONTH)["r0c0"].fields)
    assert [len(inputs["day"]) for _, inputs in cds.submitted] == [31, 17, 14]


def test_429_is_waited_out_and_a_rerun_collects_the_same_job(cds, build, assert_true, monkeypatch):
    """Failure 13."""
    waits = []
    monkeypatch.setattr(_http, "PAUSE", 1)
    monkeypatch.setattr(_http.time, "sleep", waits.append)
    limited = cds.problem(429, "rate limit exceeded", **{"Retry-After": "7"})
    cds.faults = {"execution": [limited], "jobs": [limited] * 12}
    with pytest.raises(FieldgenError, match="collects the same job"):
        build(**MONTH)
    assert waits == [7, 7, 7, 7, 8, 16, 32, 64, 120, 120]
    assert_true(build(**MONTH)["r0c0"].fields)
    assert len(cds.jobs) == 1


def test_a_killed_build_collects_the_same_job(cds, build, kill_when, assert_true, tmp_path):
    cds.state = "accepted"
    kill_when(cds.polled, *FLAGS, "--out", tmp_path / "family.zarr")
    cds.state = "successful"
    assert_true(build(**MONTH)["r0c0"].fields)
    assert len(cds.jobs) == 1


def test_a_cut_connection_resumes_where_it_stopped(cds, build, assert_true):
    cds.cuts = 1
    assert_true(build(**MONTH | {"box": [60, -10, 45, 5], "tile": 30})["r1c1"].fields)
    assert len(cds.ranges) == 2
    assert cds.ranges[1] > 0


def test_a_broken_download_is_not_kept_but_its_job_is(cds, build, assert_true, cached):
    cds.cuts = 99
    with pytest.raises(FieldgenError, match="broke off"):
        build(**MONTH)
    assert cached() == [".job"]
    cds.cuts = 0
    assert_true(build(**MONTH)["r0c0"].fields)
    assert len(cds.jobs) == 1


@pytest.mark.parametrize(("route", "title"), [("results", "results expired"), ("jobs", "job not found")])
def test_a_job_that_is_gone_is_sent_again(cds, build, route, title):
    cds.cuts = 99
    with pytest.raises(FieldgenError):
        build(**MONTH)
    cds.cuts, cds.faults = 0, {route: [cds.problem(404, title)]}
    build(**MONTH)
    assert len(cds.jobs) == 2


def test_a_lost_reply_does_not_submit_twice(cds, build):
    cds.faults["execution"] = [(None, b"", {})]
    with pytest.raises(FieldgenError, match="did not confirm the job"):
        build(**MONTH)
    assert cds.log.count("execution") == 1


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        (
            "change",
            lambda data: data.isel(valid_time=slice(-6)),
            "lacks 6 of the 124 times.*2020-01-30 12:00",
        ),
        ("change", lambda data: data * np.nan, "no data"),
        ("damage", lambda content: content[:-999], "faulty"),
        ("damage", lambda content: b"<html>Sorry</html>", "faulty"),
        ("damage", lambda content: b"PK\x03\x04 and no more", "faulty"),
    ],
)
def test_a_download_is_verified_before_it_is_cached(cds, build, cached, kind, fault, message):
    setattr(cds, kind, fault)
    with pytest.raises(FieldgenError, match=message):
        build(**MONTH)
    assert not cached()


@pytest.mark.parametrize(
    ("route", "status", "title", "remedy"),
    [
        ("execution", 403, "required licences not accepted", r"single-levels\?tab=download#manage-licences"),
        ("execution", 400, "None of the data you have requested is available yet", "earlier --end"),
        ("processes", 404, "dataset not found", "Check the variables"),
        ("results", 400, "The job has been rejected", "/requests end, or delete them"),
        ("results", 400, "The job has failed", "Check the variables"),
    ],
)
def test_refusals_say_what_to_do(cds, build, cached, route, status, title, remedy):
    cds.state, cds.faults = (
        "rejected" if "rejected" in title else "failed",
        {route: [cds.problem(status, title)]},
    )
    with pytest.raises(FieldgenError, match=f"{title}.*{remedy}"):
        build(**MONTH)
    assert not cached()


@pytest.mark.parametrize(
    ("key", "suffix", "message"),
    [
        (None, "", "No key.*cdsapirc"),
        ("12345:abcdef", "", "old, closed"),
        ("abcdef", "/v2", "old, closed"),
        ("abc\ndef", "", "stray characters"),
        ("abcdef", "", "does not accept the key"),
    ],
)
def test_bad_keys(cds, build, monkeypatch, key, suffix, message):
    monkeypatch.setenv("CDSAPI_URL", cds.url + suffix)
    monkeypatch.setenv("CDSAPI_KEY", key) if key else monkeypatch.delenv("CDSAPI_KEY")
    with pytest.raises(FieldgenError, match=message) as caught:
        build(**MONTH)
    assert "abc" not in str(caught.value)
    assert bool(cds.log) == ("accept" in message)


def test_the_key_reaches_no_log_and_no_file(cds, cli, caplog, monkeypatch, tmp_path_factory, tmp_path):
    settings = tmp_path_factory.mktemp("home") / ".cdsapirc"
    settings.write_text(f"url: {cds.url}/\nkey: {cds.key}\n")
    monkeypatch.setenv("CDSAPI_RC", str(settings))
    monkeypatch.delenv("CDSAPI_URL")
    monkeypatch.delenv("CDSAPI_KEY")
    caplog.set_level(logging.DEBUG)
    cds.faults["execution"] = [cds.problem(400, f"invalid request by {cds.key}")]
    runs = [cli(*FLAGS, "--out", tmp_path / "f.zarr") for _ in range(2)]
    assert [status for status, *_ in runs] == [1, 0]
    assert cds.key not in str(runs) + caplog.text
    assert not any(cds.key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_offline_gives_up_within_a_minute_of_waiting(build, monkeypatch):
    waits = []
    monkeypatch.setattr(_http, "PAUSE", 1)
    monkeypatch.setattr(_http.time, "sleep", waits.append)
    with pytest.raises(FieldgenError, match="Cannot reach the Climate Data Store"):
        build(**MONTH)
    assert 0 < sum(waits) + (len(waits) + 2) * _http.TIMEOUT[0] < 60


def test_dry_run_needs_no_key(cds, cli, monkeypatch, tmp_path):
    monkeypatch.delenv("CDSAPI_KEY")
    status, printed, _ = cli(*FLAGS, "--dry-run")
    assert status == 0
    assert "reanalysis-era5-single-levels, 2m_temperature, 2020-01-01 to 2020-01-31, 124 fields" in printed
    assert f"{124 * 4 * 8 * 4 / 1e3:.1f} kB" in printed
    assert not cds.log
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tile": 5}, "No 5×5 tile fits"),
        ({"test": "r9c9"}, "Unknown region"),
        ({"end": "2020-01-02"}, "Too few fields"),
        ({"start": 1939}, "from 1940-01-01"),
        ({"end": pd.Timestamp.now().date()}, "Change --start and --end"),
        ({"variable": "t"}, "--level from: 1, 2, 3"),
        ({"variable": "t", "level": 855}, "Unknown level"),
        ({"level": 850}, "not on levels"),
    ],
)
def test_bad_settings_fail_before_the_queue(cds, build, settings, message):
    with pytest.raises(FieldgenError, match=message):
        build(**MONTH | settings)
    assert not cds.log
