"""The real-data tasks for pretraining, on records whose values tell each cell's place and time."""

import importlib
import runpy
import tomllib
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import fieldgen
from fieldgen import FieldgenError

ROOT = Path(__file__).parents[2]
BENCHMARK = tomllib.loads((ROOT / "datasets" / "era5_benchmark.toml").read_text("utf-8"))
HELD_OUT = [place["box"] for part in ("test", "ood", "unseen") for place in BENCHMARK[part].values()]
RECIPE = runpy.run_path(str(ROOT / "recipes" / "_climate_tasks.py"))
MONTHS = np.arange("1981-01", "2009-01", dtype="datetime64[M]")
HOURS = np.datetime64("2016-09-20T00") + np.arange(72)
DAYS = np.datetime64("2026-03-24") + np.arange(32)
# Times, then latitudes and longitudes as the arguments of arange. Each grid reaches into held-out boxes.
GRIDS = {
    "era5_peru_monthly": (MONTHS, (2, -14, -0.25), (-82, -64.9, 0.25)),
    "era5_global_t2m_monthly": (MONTHS, (70, -40, -1.25), (-180, 180, 1.25)),
    "gfs_global_wind_12h": (DAYS, (90, -60, -1), (0, 360, 1)),
    "cams_global_aerosol": (DAYS, (90, -60, -1), (0, 360, 1)),
    "mrms_conus_hourly": (HOURS, (50, 29, -0.15), (-118, -80, 0.15)),
}
POISON = 1e6


def inside(boxes, lat, lon):
    lat, lon = np.broadcast_arrays(lat, (lon + 180) % 360 - 180)
    return np.any([(s <= lat) & (lat <= n) & (w <= lon) & (lon <= e) for s, n, w, e in boxes], axis=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Held-out cells and years hold poison. Validation cells vary a thousand times less than the others."""
    folder, rng = tmp_path_factory.mktemp("climate"), np.random.default_rng(0)
    for kind, (times, rows, columns) in GRIDS.items():
        lat, lon = np.arange(*rows), np.arange(*columns)
        values = rng.random((len(times), len(lat), len(lon)), np.float32)
        values[:, inside(RECIPE["VALIDATION_BOXES"], lat[:, None], lon)] *= 1e-3
        values[:, inside(HELD_OUT, lat[:, None], lon)] *= POISON
        if kind.startswith("era5"):
            values[times >= np.datetime64(str(BENCHMARK["first_reference_year"]))] *= POISON
        variables = dict.fromkeys(["u10", "v10"][: 1 + ("wind" in kind)], (("time", "lat", "lon"), values))
        coordinates = {"time": times.astype("datetime64[ns]"), "lat": lat, "lon": lon}
        xr.Dataset(variables, coordinates).to_netcdf(folder / f"{kind}.nc")
    return folder


@pytest.fixture(scope="module")
def tasks(folder):
    records = RECIPE["ClimateRecords"](folder)
    return [*islice(records.tasks("train", 0), 100), *islice(records.tasks("validation", 0), 10)]


def test_no_task_has_a_held_out_cell_or_year(tasks):
    assert {task.parameters["kind"] for task in tasks} == set(GRIDS)
    for task in tasks:
        assert np.abs(task.pool_values()[0]).max() <= 1, task.name


def test_training_and_validation_share_no_cell(tasks):
    for task in tasks:
        in_validation_box = np.abs(task.pool_values()[0]).max(0) <= 1e-3
        assert (in_validation_box == (task.split == "validation")).all(), task.name


def test_fields_are_well_separated_and_credited(tasks):
    gaps = {source.kind: source.gap_hours for source in RECIPE["SOURCES"]}
    for task in tasks[::4]:
        times, blocks = task.fields.time.values, task.fields.block.values
        assert 24 <= len(times) <= 48
        assert np.diff(times).min() >= np.timedelta64(gaps[task.parameters["kind"]], "h")
        assert len(set(blocks)) >= 4
        assert (np.diff(blocks) >= 0).all()
        assert task.parameters["credit"]
        if "months" in task.parameters["form"]:
            assert len(set(task.fields.time.dt.month.values)) <= 3


def test_only_the_permitted_files_are_read(tmp_path):
    assert {source.kind for source in RECIPE["SOURCES"]} == set(GRIDS)
    with pytest.raises(FieldgenError, match=r"lacks era5_peru_monthly\.nc"):
        RECIPE["ClimateRecords"](tmp_path)


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "recipes")
    return importlib.import_module


def test_geography_is_taken_out_before_training(recipe, tasks):
    random, fields = np.random.default_rng(0), tasks[0].fields
    relief, size = 20 * random.standard_normal(fields.shape[1:]), np.linspace(1, 3, fields.shape[-1])
    task = replace(tasks[0], fields=fields.copy(data=relief + size * random.standard_normal(fields.shape)))
    texture = recipe("_fresh_episodes").without_geography(task).fields.values
    assert texture.mean(0).std() < 0.3 * texture.std()
    assert texture[..., -4:].std() == pytest.approx(texture[..., :4].std(), rel=0.2)


def test_pretraining_packs_a_model_that_samples(recipe, folder, skewed_fields, tmp_path, monkeypatch):
    pretrain = recipe("pretrain")
    monkeypatch.setattr(recipe("_fresh_episodes"), "_FIRST_LOT", 3)
    monkeypatch.setattr(pretrain, "VALIDATION_TASKS", 1)
    monkeypatch.setattr(pretrain, "VALIDATION", {"episodes": 1, "steps": 1})
    monkeypatch.setattr(torch, "set_flush_denormal", bool)
    options = {"minutes": 1e-4, "episodes": 1, "workers": 1, "start_from": "shipped"}
    pretrain.pretrain(climate=folder, out=tmp_path / "run", pack_into=tmp_path / "packed", **options)
    packed = fieldgen.load(tmp_path / "packed")
    assert packed.describe()["training steps"] == fieldgen.load().describe()["training steps"] + 1
    assert sum(file.stat().st_size for file in (tmp_path / "packed").iterdir()) < 10**7
    assert np.isfinite(packed.sample(skewed_fields(8, (16, 16)), 1, periodic=True, steps=1)).all()
