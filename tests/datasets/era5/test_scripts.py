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
    assert {region.shape for region in plan.regions} == {(side, side)}
    references = int(plan.blocks.is_reference.sum())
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


def test_recipe_from_files(script, month, tmp_path):
    script("recipes/era5.py", month, "--out", tmp_path / "out")
    assert "Copernicus" in open_fields(tmp_path / "out/samples.nc").attrs["attribution"]


def test_leaving_regions_out(script, month, tmp_path):
    lines = script("evaluation/era5_regions.py", month, "--out", tmp_path).splitlines()
    rows = {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in lines)}
    assert rows["Copied context"][-1] == "100"
    ratio = float(rows["Model"][0]) / float(rows["Copied context"][0])
    assert float(rows["MELR over the copied context's"][0]) == pytest.approx(ratio, rel=0.02)
    assert float(rows["Gaussian"][0]) > 0
