import json
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import open_family, open_fields
from fieldgen.datasets.sources import _http
from fieldgen.datasets.sources.era5 import _stores

WINTER = {"variable": "t2m", "start": "2020-01", "end": "2020-02", "tile": 4}
ARCO = {"source": "arco", "variable": "2m_temperature", "start": "2020-01-01", "end": "2020-01-20", "tile": 6}
FLAGS = ("build", "era5", "--variable", "t2m", "--start", "2020-01", "--end", "2020-02", "--tile", 4)


@pytest.fixture
def small_reads(monkeypatch):
    """One stored chunk at a time, as for the real stores at 0.25°."""
    monkeypatch.setattr(_stores, "_BYTES_A_READ", 1)


def test_weatherbench_is_the_default_and_is_transposed_by_name(stores, build, assert_true, bucket):
    family = build(**WINTER)
    assert len(family) == 8
    for task in family.tasks:
        assert_true(task.fields)
    fields = family["r1c0"].fields
    assert (fields.name, fields.attrs["units"], fields.x[0], fields.y[0]) == ("t2m", "K", -180, 11.25)
    assert "Copernicus" in fields.attrs["attribution"]
    assert json.loads(family.attrs["specification"])["source"]["era5"] == "weatherbench2"
    local = build("local.zarr", paths=next(bucket.glob("weatherbench2/*/*/*.zarr")), **WINTER)
    xr.testing.assert_equal(local["r1c0"].fields, fields)


def test_each_chunk_is_read_once_for_all_regions_and_levels(stores, build, assert_true, small_reads):
    regions = {"europe": [60, -50, 10, 30], "pacific": [15, 150, -40, -150], "asia": [60, 60, 30, 120]}
    variables = {"variable": ["temperature", "t2m", "land_sea_mask"], "level": [850, 500]}
    family = build(**{**WINTER, **variables, "tile": None}, regions=regions, test="pacific")
    assert set(stores.reads.values()) == {1}
    assert Counter(name for name, _ in stores.reads)["temperature"] == 12
    assert_array_equal(family["europe"].fields.x, [-45, -22.5, 0, 22.5])
    assert_array_equal(family["pacific"].fields.x, [157.5, 180, 202.5])
    for task in family.tasks:
        assert list(task.fields.channel.values) == ["t_850", "t_500", "t2m", "lsm"]
        for channel, offset in enumerate((850, 500, 0)):
            assert_true(task.fields[:, channel], offset)
        assert_array_equal(task.fields[-1, 3], task.fields[0, 2])


def test_arco_drops_and_reports_an_empty_day(stores, build, assert_true, small_reads):
    """Failure 11."""
    with (
        pytest.warns(UserWarning, match="up to 4 in each"),
        pytest.warns(UserWarning, match="24 fields are pre"),
    ):
        task = build(**ARCO)["r0c1"]
    assert_true(task.fields)
    days = task.fields.time.dt.day
    assert set(days.values) == {1, 2, 3, 4, 7, 9, 10, 13, 14, 15, 16, 19, 20}
    assert task.parameters["empty_fields"] == 4
    assert_array_equal(task.fields.preliminary, days > 14)
    assert len(stores.reads) == len(days) + 4, "nothing in a gap is downloaded"


@pytest.mark.parametrize("period", [{"start": "2019-12-01"}, {"end": "2020-02-01"}])
def test_arco_refuses_its_padding(stores, build, period):
    """Failure 10."""
    with pytest.raises(FieldgenError, match="has data from 2020-01-01 to 2020-01-20"):
        build(**ARCO | period)
    assert not stores.reads


def test_dry_run_prices_the_build_and_reads_no_field(stores, cli, tmp_path):
    status, printed, _ = cli(*FLAGS, "--dry-run", "--out", tmp_path / "f.zarr")
    assert status == 0
    assert not stores.reads
    assert not list(tmp_path.iterdir())
    for fact in (stores.weatherbench, "12 chunks", f"{240 * 8 * 16 * 4 / 1e3:.1f} kB", "store", "r1c3"):
        assert fact in printed
    assert cli(*FLAGS, "--out", tmp_path / "f.zarr")[0] == 0
    assert stores.reads.total() == 12


def test_named_regions_on_the_command_line(stores, cli, tmp_path):
    regions = ("--region", "south=-10,-50,-60,30", "--region", "north=60,-50,10,30")
    assert cli(*FLAGS[:-2], *regions, "--test", "south", "--out", tmp_path / "f.zarr")[0] == 0
    assert [task.split for task in open_family(tmp_path / "f.zarr").tasks] == ["test", "train"]
    assert "NAME=NORTH" in cli(*FLAGS, "--region", "1,2,3,4", "--dry-run")[2]
    assert "r0c1" in cli(*FLAGS[:-1], 2, "--box", -10, -50, -60, 30, "--dry-run")[1]


@pytest.mark.parametrize(
    "fault", [(503, b"", {}), (429, b"", {"Retry-After": "1"}), (200, b"cut", {"Content-Length": 99})]
)
def test_a_passing_fault_is_retried(stores, build, assert_true, fault):
    faults = [fault, fault]
    stores.fault = lambda chunk: faults.pop() if faults and chunk[1] == 3 else None
    assert_true(build(**WINTER)["r0c0"].fields)
    assert not faults


def test_a_lasting_fault_is_never_read_as_missing_data(stores, build, assert_true, small_reads):
    stores.fault = lambda chunk: (500, b"", {}) if chunk[1] == 11 else None
    with pytest.raises(FieldgenError, match=r"HTTP 500.*resume"):
        build(**WINTER)
    stores.fault = lambda chunk: None
    assert_true(build(**WINTER)["r0c0"].fields)
    assert [stores.reads["2m_temperature", chunk] for chunk in range(1, 9)] == [1] * 8


def test_a_killed_build_resumes(stores, build, kill_when, tmp_path):
    """The store is large enough for several reads, and the process is killed in the last."""
    time = pd.date_range("2020-01-01", periods=44)
    coords = {"time": time, "latitude": np.linspace(90, -90, 721), "longitude": np.arange(0, 360, 0.25)}
    values = np.broadcast_to(np.arange(44, dtype=np.float32)[:, None, None], (44, 721, 1440))
    large = xr.DataArray(values, coords, tuple(coords), "2m_temperature")
    large.chunk(time=1).to_zarr(tmp_path / "large.zarr", zarr_format=2)
    stores.folder, url, reached = (
        tmp_path,
        stores.arco.partition("/gcp")[0] + "/large.zarr",
        threading.Event(),
    )
    spec = tmp_path / "spec.toml"
    spec.write_text(
        f'url = "{url}"\nvariable = "t2m"\nstart = 2020-01-01\nend = 2020-02-13\nstep_hours = 24\n'
        "box = [1, -1, 0, 1]\ntile = 4\ngap_days = 0\n"
    )
    stores.fault = lambda chunk: (reached.set() or (503, b"", {})) if chunk[1] >= 36 else None
    kill_when(reached, "build", "era5", "--spec", spec, "--out", tmp_path / "family.zarr")
    with pytest.raises(FieldgenError, match="did not finish"):
        open_family(tmp_path / "family.zarr")
    stores.fault = lambda chunk: None
    assert_array_equal(build(spec=spec)["r0c1"].fields[:, 0, 0], np.arange(44))
    assert {stores.reads["2m_temperature", step] for step in range(4, 44)} == {1}


def test_offline(build, closed_port):
    with pytest.raises(FieldgenError, match=f"Cannot download from {closed_port}.*Check the network"):
        build(**WINTER)


def test_an_incomplete_command_is_refused_before_any_request(build):
    with pytest.raises(FieldgenError, match="needs --variable, --start and --end"):
        build(tile=4)


def test_on_a_cluster(stores, cli, assert_true, small_reads, bucket, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        scheduler = ("--scheduler", cluster.scheduler_address)
        assert cli(*FLAGS, *scheduler, "--out", tmp_path / "remote.zarr")[0] == 0
        finished = cluster.scheduler.n_tasks
        local = next(bucket.glob("weatherbench2/*/*/*.zarr"))
        flags = ("--variable", "t2m", "--tile", 8, "--out", tmp_path / "local.zarr")
        assert cli("build", "files", local, *flags, *scheduler)[0] == 0
        assert cluster.scheduler.n_tasks > finished > 0
    assert set(stores.reads.values()) == {1}
    for task in ("remote.zarr/r1c2", "local.zarr/r0c1"):
        assert_true(open_fields(tmp_path / task))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variable": "tp"}, "Did you mean 'total_precipitation_6hr'"),
        ({"variable": "t"}, "--level from: 500, 700, 850"),
        ({"variable": "t", "level": 300}, "500, 700, 850"),
        ({"variable": "land_sea_mask"}, "does not change in time"),
        ({"variable": None}, "needs --variable"),
        ({"step_hours": 1}, "every 6 hours"),
        ({"step_hours": 5}, "step_hours is 5"),
        ({"end": 2020}, "to 2020-02-29"),
        ({"end": "2019"}, "before it starts"),
        ({"start": "2020-02-30"}, "not a date"),
        ({"start": "1/2/2020"}, "not a date"),
        ({"seasons": "JJA"}, "in the seasons"),
        ({"resolution": 2}, "5.625, 1.5, 0.25"),
        ({"resolution": 1.5}, "not a Zarr store"),
        ({"url": "store.zarr"}, "not an http"),
        ({"land": True}, "setting of the source cds"),
        ({"source": "cds", "url": "http://127.0.0.1"}, "url is a setting of"),
        ({"tiles": 4}, "Did you mean 'tile'"),
    ],
)
def test_bad_settings_write_nothing(stores, build, tmp_path, settings, message):
    with pytest.raises(FieldgenError, match=message):
        build(**WINTER | settings)
    assert not list(tmp_path.iterdir())


def test_a_read_timeout_is_retried(stores, build, assert_true, monkeypatch):
    monkeypatch.setattr(_http, "TIMEOUT", (4, 0.3))
    stalls, asked_again = [True], threading.Event()

    def stall(chunk):
        if chunk[1] != 3:
            return None
        if stalls and stalls.pop():
            asked_again.wait(30)
            return None, b"", {}
        return asked_again.set()

    stores.fault = stall
    assert_true(build(**WINTER)["r0c0"].fields)
    assert asked_again.is_set()


def test_a_store_that_names_the_pickle_codec_is_refused(stores, build, tmp_path):
    xr.Dataset(coords={"time": [1, 2]}).to_zarr(tmp_path / "s.zarr", zarr_format=2)
    file = tmp_path / "s.zarr/.zmetadata"
    content = json.loads(file.read_text())
    content["metadata"]["time/.zarray"]["filters"] = [{"id": "vlen-utf8"}, {"id": "pickle"}]
    file.write_text(json.dumps(content))
    stores.folder = tmp_path
    with pytest.raises(FieldgenError, match="could run any code"):
        build(**WINTER, url=stores.arco.partition("/gcp")[0] + "/s.zarr")
