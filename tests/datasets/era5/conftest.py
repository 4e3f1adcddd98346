"""Loopback stand-ins for the Climate Data Store and the public Zarr stores."""

import io
import itertools
import json
import socket
import subprocess
import sys
import threading
import zipfile
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen.datasets import build_era5, open_family
from fieldgen.datasets.sources import _http
from fieldgen.datasets.sources.era5 import _stores

KEY = "00000000-test-test-test-000000000000"
WEATHERBENCH = "weatherbench2/datasets/era5/1959-2023_01_10-6h-64x32_equiangular_conservative.zarr"
ARCO = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
SHORT = {"2m_temperature": "t2m", "total_precipitation": "tp", "temperature": "t", "lake_depth": "dl"}


def truth(time, latitude, longitude):
    """Values (time, latitude, longitude) that tell when and where they are."""
    hours = (np.asarray(time) - np.datetime64("2020-01-01")) / np.timedelta64(1, "h")
    place = np.asarray(latitude)[:, None] + np.round(np.asarray(longitude) % 360, 6) / 512
    return (hours[:, None, None] + place).astype(np.float32)


@pytest.fixture
def assert_true():
    """Check that fields hold `truth`, plus an offset."""

    def check(fields, offset=0):
        np.testing.assert_allclose(
            fields, truth(fields.time, fields.y, fields.x) + offset, rtol=3e-7, atol=1e-5
        )

    return check


@pytest.fixture(autouse=True)
def closed_port(monkeypatch, tmp_path):
    """Unless a test starts a stand-in, every service is at a loopback port that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        monkeypatch.setattr(_stores, "HOST", url)
        monkeypatch.setattr(_http, "PAUSE", 0.001)
        monkeypatch.setenv("CDSAPI_URL", f"{url}/api")
        monkeypatch.setenv("CDSAPI_KEY", KEY)
        monkeypatch.setenv("CDSAPI_RC", str(tmp_path / "cdsapirc"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield url


@pytest.fixture
def build(tmp_path):
    def run(name="family.zarr", **settings):
        return open_family(build_era5(tmp_path / name, progress=False, **settings))

    return run


@pytest.fixture
def kill_when():
    """Run a command in a process of its own, and kill it when an event is set."""

    def run(event, *arguments):
        with subprocess.Popen([sys.executable, "-m", "fieldgen", *map(str, arguments)]) as process:
            while not event.wait(0.05) and process.poll() is None:
                pass
            process.kill()
        assert event.is_set()

    return run


@contextmanager
def serving(answer):
    """Serve `answer(request) -> (status, body, headers)`. A longer Content-Length cuts the connection."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            status, body, headers = answer(self)
            if status is None:
                return
            body = json.dumps(body).encode() if isinstance(body, dict) else body
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def problem(status, title, detail="", **headers):
    return status, {"title": title, "status": status, "detail": detail}, headers


class Cds:
    """The Climate Data Store. `faults[route]` lists replies to give first, and `None` there is no fault."""

    problem = staticmethod(problem)
    key = KEY

    def __init__(self):
        self.submitted, self.jobs, self.log, self.faults = [], [], [], {}
        self.limit, self.state, self.cuts, self.ranges = 10**9, "successful", 0, []
        self.change = lambda dataset: dataset
        self.damage = lambda content: content
        self.polled = threading.Event()

    def __call__(self, request):
        parts = request.path.partition("?")[0].split("/")
        route = next(
            n for n in ("execution", "results", "jobs", "processes", "messages", "file") if n in parts
        )
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        self.log.append(route)
        if self.faults.get(route) and (fault := self.faults[route].pop(0)):
            return fault
        if route == "file":
            return self.file(self.jobs[int(parts[-1])], request)
        if route != "messages" and request.headers["PRIVATE-TOKEN"] != KEY:
            return problem(401, "Authentication failed", request.headers["PRIVATE-TOKEN"])
        if route == "execution":
            return self.submit(parts[-2], json.loads(body)["inputs"])
        if route == "jobs":
            self.polled.set()
            status = "running" if self.log[-2] == "execution" else self.state
            return 200, {"status": status, "links": [{"rel": "self", "href": self.job_url(parts[-1])}]}, {}
        if route == "results":
            asset = {"href": f"/file/{parts[-2]}", "file:size": len(self.jobs[int(parts[-2])])}
            return 200, {"asset": {"value": asset}}, {}
        return 200, {"messages": []}, {}

    def job_url(self, job):
        return f"{self.url}/retrieve/v1/jobs/{job}"

    def submit(self, dataset, inputs):
        self.submitted.append((dataset, inputs))
        lists = (inputs.get(key, ["01"]) for key in ("year", "month", "day", "time"))
        stamps = ["{}-{}-{} {}".format(*parts) for parts in itertools.product(*lists)]
        times = pd.to_datetime(stamps, format="%Y-%m-%d %H:%M", errors="coerce").dropna()
        if len(times) * len(inputs["variable"]) > self.limit:
            return problem(403, "cost limits exceeded", "Your request is too large")
        self.jobs.append(self.damage(self.deliver(dataset, inputs, times)))
        return 201, {"links": [{"rel": "monitor", "href": self.job_url(len(self.jobs) - 1)}]}, {}

    def deliver(self, dataset, inputs, times):
        """NetCDF in the new layout, or a zip of one file a variable. Rain is 1 mm an hour."""
        step = 0.1 if "land" in dataset else 0.25
        north, west, south, east = inputs["area"]
        latitude, longitude = np.arange(north, south - 0.01, -step), np.arange(west, east + 0.01, step)
        files = []
        for name in inputs["variable"]:
            coords = {"valid_time": times, "latitude": latitude.round(2), "longitude": longitude.round(2)}
            array = xr.DataArray(truth(*coords.values()), coords, tuple(coords), SHORT[name], {"units": "K"})
            if name == "total_precipitation":
                array[:] = 1e-3 * (((times.hour.values - 1) % 24 + 1)[:, None, None] if step == 0.1 else 1)
                if "monthly" in dataset:
                    array["valid_time"] = times + pd.Timedelta(hours=6)
            if "pressure_level" in inputs:
                levels = sorted(map(float, inputs["pressure_level"]), reverse=True)
                array = array + xr.DataArray(np.float32(levels), {"pressure_level": levels})
            files.append(bytes(self.change(array.to_dataset(name=SHORT[name])).to_netcdf(engine="scipy")))
        if len(files) == 1:
            return files[0]
        with io.BytesIO() as buffer:
            with zipfile.ZipFile(buffer, "w") as archive:
                for number, content in enumerate(files):
                    archive.writestr(f"data_{number}.nc", content)
            return buffer.getvalue()

    def file(self, content, request):
        start = int(request.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        rest = content[start:]
        headers = {"Accept-Ranges": "bytes", "Content-Length": len(rest)}
        if request.command == "GET":
            self.ranges.append(start)
            if self.cuts:
                self.cuts -= 1
                rest = rest[: 3 * len(rest) // 4]
        return 206 if start else 200, rest, headers


@pytest.fixture
def cds(monkeypatch, closed_port):
    service = Cds()
    with serving(service) as url:
        service.url = f"{url}/api"
        monkeypatch.setenv("CDSAPI_URL", service.url)
        yield service


def write_weatherbench(path):
    """Six-hourly, 20 steps a chunk, with longitude before a rising latitude, and all levels in a chunk."""
    time = pd.date_range("2020-01-01", "2020-02-29 18:00", freq="6h")
    coords = {"time": time, "latitude": np.arange(-78.75, 90, 22.5), "longitude": np.arange(0, 360, 22.5)}
    surface = xr.DataArray(truth(*coords.values()), coords, tuple(coords), attrs={"units": "K"})
    levels = xr.DataArray(np.float32([500, 700, 850]), {"level": [500, 700, 850]})
    variables = {
        "2m_temperature": surface,
        "temperature": surface + levels,
        "total_precipitation_6hr": 0 * surface,
        "land_sea_mask": surface.isel(time=0, drop=True),
    }
    store = xr.Dataset(variables).transpose("time", "level", "longitude", "latitude")
    store.chunk(time=20).to_zarr(path, zarr_format=2)


def write_arco(path):
    """Hourly, one step a chunk, NaN outside the valid times, and with one day lost inside them."""
    time = pd.date_range("2019-12-01", "2020-02-15", freq="h")
    coords = {"time": time, "latitude": np.arange(90, -91, -30.0), "longitude": np.arange(0, 360, 30.0)}
    surface = xr.DataArray(truth(*coords.values()), coords, tuple(coords), attrs={"units": "K"})
    day = surface.time.dt.floor("D")
    surface = surface.where((day >= np.datetime64("2020-01-01")) & (day <= np.datetime64("2020-01-20")))
    surface = surface.where(day != np.datetime64("2020-01-08"))
    attrs = {
        "valid_time_start": "2020-01-01",
        "valid_time_stop": "2020-01-14",
        "valid_time_stop_era5t": "2020-01-20",
    }
    encoding = {"2m_temperature": {"chunks": (1, 7, 12)}}
    xr.Dataset({"2m_temperature": surface}, attrs=attrs).to_zarr(path, zarr_format=2, encoding=encoding)


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    write_weatherbench(folder / WEATHERBENCH)
    write_arco(folder / ARCO)
    return folder


class Stores:
    """Static files. `reads` counts the chunks of fields, and `fault(chunk)` may answer in their place."""

    def __init__(self, folder):
        self.folder, self.reads, self.fault = folder, Counter(), lambda chunk: None

    def __call__(self, request):
        path = self.folder / request.path.lstrip("/")
        if path.name[0].isdigit() and "." in path.name:
            chunk = (path.parent.name, int(path.name.partition(".")[0]))
            if fault := self.fault(chunk):
                return fault
            self.reads[chunk] += 1
        return (200, path.read_bytes(), {}) if path.is_file() else (404, b"", {})


@pytest.fixture
def stores(bucket, monkeypatch, closed_port):
    service = Stores(bucket)
    with serving(service) as url:
        service.weatherbench, service.arco = f"{url}/{WEATHERBENCH}", f"{url}/{ARCO}"
        monkeypatch.setattr(_stores, "HOST", url)
        yield service
