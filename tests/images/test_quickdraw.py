import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import build_quickdraw, open_family
from fieldgen.datasets.sources.images import quickdraw
from fieldgen.datasets.sources.images._strokes import draw
from fieldgen.datasets.sources.images.food101 import FoodSpecification
from fieldgen.datasets.sources.images.quickdraw import QuickDrawSpecification


@pytest.fixture
def build(tmp_path):
    def run(source, **options):
        return open_family(
            build_quickdraw(source, tmp_path / "a.zarr", overwrite=True, progress=False, **options)
        )

    return run


def test_bitmaps_are_upright(cli, drawings, tmp_path):
    command = ["build", "quickdraw", drawings, "--images", 10, "--out", tmp_path / "a.zarr"]
    assert "The Mona Lisa" in cli(*command, "--dry-run")[1]
    assert cli(*command)[0] == 0
    family = open_family(tmp_path / "a.zarr")
    assert [task.split for task in family.tasks] == ["train", "train", "validation", "test"]
    assert (family.periodic, family.attrs["value_range"]) == (False, [0, 255])
    stored = np.load(drawings / "numpy_bitmap" / "alarm clock.npy").reshape(-1, 28, 28)
    assert_array_equal(family["alarm clock"].pool, stored[:7, ::-1])
    assert_array_equal(family["alarm clock"].reference, stored[7:10, ::-1])


@pytest.mark.parametrize("size", [16, 100])
def test_strokes_are_drawn_upright_at_any_size(build, drawings, size):
    picture = (
        build(drawings / "simplified", classes=["cat"], size=size, images=5)["cat"].fields.values[0] / 255
    )
    assert picture.shape == (size, size)
    assert picture.mean() == pytest.approx((375 * 16 + np.pi * 64) / 304**2, rel=0.05)
    half = size // 2
    assert picture[half:, half:].sum() == 0 < picture[:half, half:].sum()


def test_strokes_match_the_real_bitmaps(real_data):
    lines = real_data("quickdraw/simplified/cat.ndjson").read_text().splitlines()
    bitmaps = np.load(real_data("quickdraw/numpy_bitmap/cat.npy"))
    for line, bitmap in zip(lines, bitmaps, strict=False):
        assert np.corrcoef(draw(json.loads(line)["drawing"], 28).ravel(), bitmap)[0, 1] > 0.95


@pytest.mark.parametrize(("strokes", "needed"), [(False, 128 + 10 * 784), (True, 10 * 600)])
def test_only_the_start_is_downloaded_and_only_once(build, drawings, server, strokes, needed):
    options = {"strokes": strokes, "images": 10}
    local = build(drawings, **options)["The Mona Lisa"].fields.values
    assert_array_equal(build(f"{server.url}/quickdraw", **options)["The Mona Lisa"].fields, local)
    assert server.sent < 1.3 * 4 * needed
    server.allowance = 0
    assert len(build(f"{server.url}/quickdraw", **options)) == 4


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("strokes", [True, False])
def test_a_broken_download_resumes(build, drawings, server, ranges, strokes):
    options = {"classes": ["cat"], "strokes": strokes}
    server.ranges, server.allowance = ranges, 5000
    with pytest.raises(FieldgenError, match=r"cat\.n.*Repeat the command"):
        build(f"{server.url}/quickdraw", **options)
    server.allowance = 2**40
    downloaded = build(f"{server.url}/quickdraw", **options)["cat"].fields.values
    assert_array_equal(downloaded, build(drawings, **options)["cat"].fields)
    size = next(drawings.glob("*/cat.ndjson" if strokes else "*/cat.npy")).stat().st_size
    assert (server.sent == size) == ranges


def test_a_wrong_download_is_not_kept(build, drawings, server):
    with pytest.raises(FieldgenError, match=r"unicorn\.npy.*404.*spelling"):
        build(f"{server.url}/quickdraw", classes=["unicorn"])
    file = drawings / "numpy_bitmap" / "cat.npy"
    right = file.read_bytes()
    file.write_text("<html>Sign in</html>")
    with pytest.raises(FieldgenError, match=r"cat\.npy"):
        build(f"{server.url}/quickdraw", classes=["cat"])
    file.write_bytes(right)
    assert len(build(f"{server.url}/quickdraw", classes=["cat"])["cat"].fields) == 60


@pytest.mark.parametrize("name", ["numpy_bitmap/cat.npy", "simplified/cat.ndjson"])
def test_a_truncated_file_is_named(build, drawings, name):
    (drawings / name).write_bytes((drawings / name).read_bytes()[:5000])
    with pytest.raises(FieldgenError, match=rf"{name}: (it is cut short|line 9)"):
        build((drawings / name).parent, classes=["cat"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["cats"]}, "Did you mean 'cat'"),
        ({"classes": "ZEBRA, cat"}, "Did you mean 'zebra'"),
        ({"size": 1025}, "1024"),
        ({"train_classes": 5}, "4 classes"),
        ({"size": 2}, "size"),
    ],
)
def test_bad_settings(build, drawings, options, message):
    with pytest.raises(FieldgenError, match=message):
        build(drawings, **options)


@pytest.mark.parametrize("strokes", [True, False])
def test_a_class_too_large_for_memory_is_refused(build, drawings, monkeypatch, strokes):
    monkeypatch.setattr(quickdraw, "_MOST_VALUES", 59 * 32**2)
    with pytest.raises(FieldgenError, match=r"60 drawings at 32×32 .* may hold 59"):
        build(drawings, size=32, strokes=strokes)


def test_a_source_starts_from_the_folder_of_its_specification(build, drawings, tmp_path):
    drawings.rename(tmp_path / "mes dessins [été]")
    (tmp_path / "spec.toml").write_text(
        'Source = "mes dessins [été]"\nclasses = "cat, alarm clock"', "utf-8-sig"
    )
    assert sorted(build(None, spec=tmp_path / "spec.toml")) == ["alarm clock", "cat"]


@pytest.mark.parametrize(
    ("name", "kind", "total"),
    [("quickdraw", QuickDrawSpecification, 345), ("food101", FoodSpecification, 101)],
)
def test_more_training_classes_only_add_classes(name, kind, total):
    folder, names = Path(__file__).parents[2] / "datasets", [f"c{index}" for index in range(total)]
    splits = {k: kind.resolve(folder / f"{name}_k{k}.toml").splits(names) for k in (5, 10, 100)}
    assert splits[5].items() < splits[10].items()
    assert [list(each.values()).count("train") for each in splits.values()] == [5, 10, 100]
    assert kind.resolve(folder / f"{name}_small.toml").train_classes == 10
