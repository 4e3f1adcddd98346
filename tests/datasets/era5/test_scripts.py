"""The shipped specifications, the recipe and the measurement."""

import runpy
import sys
from collections import Counter
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen.datasets import open_fields
from fieldgen.datasets.sources.era5.build import plan_era5

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend((ROOT / name).parent)
        monkeypatch.setattr(sys, "argv", [str(ROOT / name), "--smoke", *map(str, arguments)])
        with pytest.raises(SystemExit) as caught:
            runpy.run_path(str(ROOT / name), run_name="__main__")
        assert not caught.value.code
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "store", "step", "steps_a_chunk", "side", "splits"),
    [
        ("era5", "wb13-6h-1440x721_with_derived_variables", 0.25, 1, 128, (20, 3, 10, 11)),
        ("era5_small", "6h-240x121_equiangular_with_poles_conservative", 1.5, 8, 16, (24, 3, 3, 3)),
    ],
)
def test_specifications(stores, tmp_path, name, store, step, steps_a_chunk, side, splits):
    """Planned on the axes of the real stores."""
    coords = {
        "time": pd.date_range("1959-01-01", "2023-01-10 18:00", freq="6h"),
        "latitude": np.arange(90, -90.1, -step),
        "longitude": np.arange(0, 360, step),
    }
    values = dask.array.empty([len(axis) for axis in coords.values()], dtype=np.float32, chunks=-1)
    stores.folder = tmp_path
    xr.DataArray(values, coords, tuple(coords), "2m_temperature").to_zarr(
        tmp_path / f"weatherbench2/datasets/era5/1959-2023_01_10-{store}.zarr",
        compute=False,
        zarr_format=2,
        encoding={"2m_temperature": {"chunks": (steps_a_chunk, *values.shape[1:])}},
    )
    facts, plan = plan_era5(ROOT / f"datasets/{name}.toml", {})
    counts = Counter(task.split for task in plan.tasks)
    assert tuple(counts[split] for split in ("train", "validation", "test", "ood_south")) == splits
    assert {task.shape[1:] for task in plan.tasks} == {(side, side)}
    references = int(plan.tasks[0].is_reference.sum())
    pool = int(plan.wanted.sum()) - references
    card = (ROOT / "datasets/era5.md").read_text()
    assert f"{pool:,} and {references:,}" in card
    assert facts["download"].removesuffix(" before compression") in card


def test_recipe_from_a_store(script, stores, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text('variable = "t2m"\nstart = "2020-01"\nend = "2020-02"\nbox = [90, 0, 0, 250]\ntile = 4\n')
    script("recipes/era5.py", "--spec", spec, "--out", tmp_path)
    assert (tmp_path / "report/report.html").exists()
    assert open_fields(tmp_path / "samples.nc").shape == (8, 4, 4)
    assert "$ fieldgen" not in script("recipes/era5.py", "--spec", spec, "--out", tmp_path)


@pytest.fixture
def month(save, skewed_fields):
    coords = {
        "time": pd.date_range("2019-03-01", periods=372, freq="2h"),
        "latitude": 50 + 0.25 * np.arange(16),
        "longitude": 0.25 * np.arange(48),
    }
    return save(xr.DataArray(280 + skewed_fields(372, (16, 48)), coords, tuple(coords), "t2m"))


def test_recipe_trains_on_files(script, month, tmp_path):
    script("recipes/era5.py", month, "--train", "--out", tmp_path / "out")
    assert "Copernicus" in open_fields(tmp_path / "out/samples.nc").attrs["attribution"]


def test_recipe_downloads_a_region_and_samples_all_of_it(script, stores, tmp_path):
    download = ("--start", "2020-01", "--end", "2020-02", "--resolution", 5.625, "--box", 85, -90, -85, 110)
    printed = script("recipes/era5.py", *download, "--season", "JF", "--out", tmp_path)
    samples = xr.load_dataarray(tmp_path / "samples.nc")
    assert (samples.shape, set(samples["month"].values)) == ((8, 8, 9), {1, 2})
    assert "fieldgen train" not in printed
    assert (
        "from 20 fields, and scored them against 20 others" in (tmp_path / "report/report.html").read_text()
    )
    assert "$ fieldgen" not in script("recipes/era5.py", *download, "--out", tmp_path)


def test_the_benchmark_scores_a_record_and_keeps_its_work(script, skewed_fields, tmp_path):
    coords = {
        "time": pd.date_range("2023-06-01", periods=200, freq="12h"),
        "lat": np.linspace(15, 20, 8),
        "lon": np.linspace(77, 82, 10),
    }
    values = skewed_fields(200, (8, 10))
    rain = xr.DataArray((values - np.median(values)).clip(0), coords, tuple(coords), "tp")
    rain.to_netcdf(tmp_path / "telangana_tp_hourly_2023jja.nc")
    command = "evaluation/era5_regions.py", "--data", tmp_path, "--work", tmp_path / "work"
    printed = script(*command)
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines()]
    full = {row[2]: row[3:] for row in rows if row[:2] == ["unseen", "tp"]}
    assert (full["The context, copied"][-1], len(full)) == ("1", 11)
    best = min(float(row[0]) for name, row in full.items() if name.startswith(("Gaussian", "IAAFT")))
    found = next(row[1] for row in rows if row[0] == "Texture over the best baseline's").split()[0]
    assert float(found) == pytest.approx(float(full["fieldgen"][0]) / best, rel=0.02)
    assert printed.endswith(again := script(*command))
    assert "32 fields, fieldgen:" not in again
