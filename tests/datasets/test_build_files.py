from collections import Counter

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from fieldgen import FieldgenError
from fieldgen.core.outputs import Output
from fieldgen.datasets import build_files, open_family, open_fields
from fieldgen.datasets.blocks import split_in_time
from fieldgen.datasets.sources.files.regional import plan_regions
from fieldgen.datasets.sources.files.specification import RegionalSpecification
from fieldgen.datasets.writing import write_plan
from fieldgen.fields import as_fields


@pytest.fixture
def month(weather):
    return weather(124, step="6h").astype(np.float32)


@pytest.fixture
def build(save, tmp_path):
    def run(data, **options):
        return open_family(build_files(save(data), tmp_path / "family.zarr", progress=False, **options))

    return run


def assert_same_places(task, data):
    fields = task.fields
    expected = data.sel(time=fields.time.values, latitude=fields.y.values, longitude=fields.x.values)
    assert_array_equal(fields, expected)


def test_tiles(build, month):
    family = build(month[:, ::-1], tile=2)
    assert list(family) == ["r0c0", "r0c1", "r0c2", "r1c0", "r1c1", "r1c2"]
    assert Counter(task.split for task in family.tasks) == {"train": 4, "validation": 1, "test": 1}
    assert not family.periodic
    assert [family["r1c2"].parameters[edge] for edge in ("north", "west", "south", "east")] == [53, 1, 52, 2]
    for task in family.tasks:
        assert_same_places(task, month)
    reopened = open_fields(family.path / "r1c2")
    assert (reopened.name, reopened.attrs["units"]) == ("t2m", "K")
    xr.testing.assert_equal(reopened, family["r1c2"].fields)
    with pytest.raises(FieldgenError, match="Choose from: r0c0, r0c1"):
        open_fields(family.path)


@pytest.mark.parametrize(("times", "step", "share"), [(744, "h", 4 / 7), (5000, "6h", 0.2), (240, "MS", 0.5)])
def test_pool_and_reference_interleave_with_a_gap(weather, times, step, share):
    fields = as_fields(weather(times, step=step))
    blocks = split_in_time(fields, None, None, None)
    days = (fields.time.values - fields.time.values[0]) / np.timedelta64(1, "D")
    pool, reference = blocks.kept & ~blocks.is_reference, blocks.is_reference
    assert np.abs(days[pool][:, None] - days[reference]).min() > (58 if step == "MS" else 2)
    assert not set(blocks.block[pool]) & set(blocks.block[reference])
    assert np.count_nonzero(np.diff(reference[blocks.kept])) >= 5
    assert reference.sum() / blocks.kept.sum() == pytest.approx(share, abs=0.01)


def test_named_boxes_across_both_meridians_by_season(build, weather):
    data = weather(360, longitude=np.arange(0, 360, 10.0)).astype(np.float32)
    data["time"] = xr.date_range("2001-01-01", periods=360, calendar="360_day", use_cftime=True)
    regions = {"pacific": [52, 170, 50, -170], "channel": [54, -10, 52, 10], "asia": [52, 90, 50, 110]}
    splits = {"ood_north": "chan*", "validation": []}
    family = build(
        data, test="pacific", spec={"regions": regions, "seasons": ["djf", "JJA"], "splits": splits}
    )
    assert [task.split for task in family.tasks] == ["test"] * 2 + ["ood_north"] * 2 + ["train"] * 2
    assert_array_equal(family["channel_JJA"].fields.x, [-10, 0, 10])
    assert_array_equal(family["channel_DJF"].fields[0, 0], 52 + np.array([350, 0, 10]) / 512)
    assert set(family["pacific_DJF"].fields.time.dt.month.values) == {12, 1, 2}
    assert_same_places(family["pacific_DJF"], data)


def test_masks_stay_and_empty_fields_go(build, month):
    month[:, :2, :2] = month[:, 0, 2] = month[5] = np.nan
    with pytest.warns(UserWarning, match=r"r0c0 \(0%\)"), pytest.warns(UserWarning, match="up to 1 in"):
        family = build(month, tile=2)
    assert family.attrs["masked_regions"] == ["r0c0"]
    task = family["r0c1"]
    assert (task.parameters["valid_fraction"], task.parameters["empty_fields"]) == (0.75, 1)
    assert month.time.values[5] not in task.fields.time.values
    assert_same_places(task, month)


def test_variables_become_channels(build, month):
    data = xr.merge([month, (-month).rename("msl").assign_attrs(units="Pa")])
    fields = build(data, variable=["msl", "t2m"], tile=2)["r1c1"].fields
    assert list(fields["units"].values) == ["Pa", "K"]
    assert_array_equal(fields[0, 0], -month[0, 2:4, 2:4])
    assert_array_equal(fields[:, 0], -fields[:, 1])


def test_undated_trajectories_are_split_whole(build):
    values = np.random.default_rng(0).normal(size=(4, 3, 2, 6)).astype(np.float32)
    task = build(xr.DataArray(values, dims=("trajectory", "t", "y", "x"), name="w"), tile=2)["r0c2"]
    assert_array_equal(task.reference, values[[0, 2], ..., 4:].reshape(6, 2, 2))


def test_each_chunk_is_read_once_and_a_stopped_build_resumes(month, tmp_path):
    reads, broken = Counter(), {100}

    def read(block):
        first = int(block[0, 0, 0] // 1000)
        if first in broken:
            raise OSError("connection lost")
        reads[first] += 1
        return block

    fields = as_fields(month).chunk(sample=4)
    fields.data = fields.data.map_blocks(read, meta=np.empty((0, 0, 0), np.float32))
    plan = plan_regions(fields, RegionalSpecification(tile=2))
    reads.clear()
    with pytest.raises(OSError, match="connection lost"):
        write_plan(plan, Output(tmp_path / "f.zarr", "family"), progress=False)
    broken.clear()
    write_plan(plan, Output(tmp_path / "f.zarr", "family"), progress=False)
    assert {count for first, count in reads.items() if first < 96} == {1}
    assert 16 not in reads, "a chunk that lies in a gap is never read"
    assert_same_places(open_family(tmp_path / "f.zarr")["r1c1"], month)
    assert [path.name for path in tmp_path.iterdir()] == ["f.zarr"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--tile"),
        ({"tile": 6}, "5×7 points"),
        ({"tile": 0}, "tile is 0"),
        ({"tile": 2, "test": "r9c9"}, "r0c0, r0c1"),
        ({"tile": 2, "test": "r0*", "spec": {"splits": {"ood_a": "r0c1"}}}, "in both"),
        ({"tile": 2, "spec": {"splits": {"tset": "r0c1"}}}, "Did you mean 'test'"),
        ({"tile": 2, "spec": {"seasons": "JJA"}}, "season JJA has too few"),
        ({"tile": 2, "spec": {"seasons": "winter"}}, "no season"),
        ({"tile": 2, "spec": {"block_days": 40}}, "Too few fields"),
        ({"spec": {"regions": {"far": [10, 0, 0, 3]}}}, "Region far"),
        ({"spec": {"regions": {"../up": [52, 0, 50, 3]}}}, "cannot name a region"),
    ],
)
def test_bad_settings_write_nothing(build, month, tmp_path, options, message):
    with pytest.raises(FieldgenError, match=message):
        build(month, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["data.nc"]


def test_too_many_tiles_are_refused(build):
    with pytest.raises(FieldgenError, match="62,500 tiles"):
        build(xr.DataArray(np.zeros((1, 500, 500), np.int8), dims=("t", "y", "x"), name="w"), tile=2)


def test_overlap_with_training_regions_is_reported(build, month):
    with pytest.warns(UserWarning, match="sharing points with training regions: b"):
        build(month, test="b", spec={"regions": {"a": [52, 0, 50, 2], "b": [54, 2, 52, 3]}})


def test_a_region_that_overlaps_another_is_not_held_out_unasked(build, month):
    regions = {"a": [52, -3, 50, -1], "b": [53, -2, 51, 0], "apart": [54, 2, 53, 3]}
    assert [task.split for task in build(month, spec={"regions": regions}).tasks] == [
        "train",
        "train",
        "test",
    ]


def test_nothing_is_overwritten_unasked(save, month, tmp_path):
    path, out = save(month), tmp_path / "f.zarr"
    with pytest.raises(FieldgenError, match="inside the input"):
        build_files(tmp_path, out, tile=3)
    with pytest.warns(UserWarning, match="only one region"):
        build_files(path, out, tile=5, progress=False)
    with pytest.raises(FieldgenError, match="already exists"):
        build_files(path, out, tile=3)
    with pytest.raises(FieldgenError, match="would replace the input"):
        build_files(path, path, tile=3, overwrite=True)
    assert len(open_family(build_files(path, out, tile=3, overwrite=True, progress=False))) == 2


def test_commands(command, save, month, tmp_path):
    out, spec = tmp_path / "f.zarr", tmp_path / "spec.toml"
    assert "(54, -3, 50, 3), every 1°×1°" in command("info", save(month))
    spec.write_text('paths = "*.nc"\ntile = 2\n')
    planned = command("files", "--spec", spec, "--tile", 3, "--test", "r0c0", "--out", out, "--dry-run")
    assert planned.splitlines()[-2].split()[:5] == ["r0c0", "test", "36", "48", "3×3"]
    assert not out.exists()
    assert "1 test, 1 train" in command("files", tmp_path / "data.nc", "--tile", 3, "--out", out)
    assert "Valid: all 168 fields" in command("info", out, "--plot", tmp_path / "f.png")
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    zarr.open_array(out / "r0c0/block", mode="r+")[:] = 1
    with pytest.raises(FieldgenError, match="both its pool and its reference"):
        command("info", out)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"noise")])
def test_info_finds_a_damaged_chunk(command, build, month, damage):
    family = build(month, tile=3)
    damage(family.path / "r0c1/fields/0.0.0")
    with pytest.raises(FieldgenError, match=r"r0c1.*damaged"):
        command("info", family.path)
