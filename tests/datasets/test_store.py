"""Families: lazy tasks, tasks that differ, reflections, and damage by every way in."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numcodecs import Zstd

from fieldgen import FieldgenError
from fieldgen.datasets import Task, open_family, open_fields, open_task
from fieldgen.datasets.store import _groups
from fieldgen.datasets.store.symmetries import SYMMETRIES, reflect
from fieldgen.datasets.store.validation import validate
from fieldgen.datasets.store.writer import write_family
from fieldgen.datasets.summary import print_family


def fields_of(*shape):
    values = np.random.default_rng(0).standard_normal((7, *shape), np.float32)
    coords = {"is_reference": ("sample", np.arange(7) % 3 == 1), "block": ("sample", np.arange(7) + 10)}
    dims = ("sample", *("channel", "y", "x")[-len(shape) :])
    return xr.DataArray(values, coords, dims, "w", {"variable": "w", "units": "1/s"})


@pytest.fixture
def mixed(tmp_path, monkeypatch):
    monkeypatch.setattr(_groups, "_CHUNK_BYTES", 300)
    options = {"specification": {}, "periodic": True, "symmetries": SYMMETRIES}
    with write_family(tmp_path / "f", tasks="abc", attrs={"quantity": "vorticity"}, **options) as writer:
        writer.write("a", "train", fields_of(4, 6), {"viscosity": np.float32(0.5), "beta": 2})
        writer.write("b", "test", fields_of(3, 5, 4).chunk(sample=2), {}, False, mirror=["x", "y", "scalar"])
        writer.write("c", "train", fields_of(4, 4), {}, symmetries=[], mirror=["scalar"])
    return tmp_path / "f"


def test_tasks_differ_and_fall_back_on_their_family(mixed):
    assert validate(open_family(mixed)) == 21
    for tasks in (open_family(mixed).tasks, [open_task(mixed / name) for name in "abc"]):
        assert [(task.shape, task.periodic, task.symmetries, task.mirror) for task in tasks] == [
            ((1, 4, 6), True, SYMMETRIES, ("pseudoscalar",)),
            ((3, 5, 4), False, ("flip_x", "flip_y", "transpose"), ("x", "y", "scalar")),
            ((1, 4, 4), True, (), ("scalar",)),
        ]
        assert [task.parameters for task in tasks] == [{"viscosity": 0.5, "beta": 2}, {}, {}]


@pytest.mark.parametrize(("name", "shape"), [("a", (4, 6)), ("b", (3, 5, 4))])
def test_every_way_of_reading_gives_what_was_written(mixed, name, shape):
    stored, fields = open_family(mixed)[name], fields_of(*shape)
    for task in (stored, pickle.loads(pickle.dumps(stored)), Task(name, "train", {}, fields)):
        values, blocks = task.pool_values()
        assert (values.dtype, values.shape, list(blocks)) == ("f4", (5, *task.shape), [10, 12, 13, 15, 16])
        np.testing.assert_array_equal(values.reshape(5, *shape), fields[[0, 2, 3, 5, 6]])
    for key in ({}, {"sample": 6, "x": 1}, {"sample": [5, 0, 5], "y": [2, 1], "x": slice(None, None, -2)}):
        xr.testing.assert_identical(
            stored.fields.isel(key), fields.isel(key).assign_attrs(periodic=int(name == "a"))
        )
    np.testing.assert_array_equal(xr.open_datatree(mixed, engine="zarr")[name]["fields"], fields)
    fewer = replace(stored, fields=stored.pool[:2])
    assert (len(fewer.pool_values()[0]), fewer.mirror) == (2, stored.mirror)


@pytest.mark.filterwarnings("ignore:.*(timedelta|does not have a Zarr V3)")
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_coordinates_are_read_and_written_as_xarray_does(tmp_path, calendar):
    fields = fields_of(2, 3, 4).assign_coords(
        time=("sample", xr.date_range("2001-02-27", periods=7, freq="18h", calendar=calendar)),
        lead=("sample", pd.to_timedelta(np.arange(7), "h")),
        channel=np.array(["é", "wind"], object),
        units=("channel", ["K", ""]),
        level=500.0,
        preliminary=("sample", np.zeros(7, bool)),
        blank=("channel", ["", ""]),
        member="r1",
        unknown=("x", np.full(4, np.nan)),
        latitude=(("y", "x"), np.arange(12.0).reshape(3, 4), {"units": "degrees_north"}),
    )
    with write_family(tmp_path / "f", tasks="a", specification={}, periodic=False) as writer:
        writer.write("a", "train", fields, {})
    xr.testing.assert_identical(open_family(tmp_path / "f")["a"].fields, fields.assign_attrs(periodic=0))
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "f", group="a")["fields"].rename("w"), fields)

    first_format = fields.to_dataset(name="fields")
    first_format.attrs = {"task": "a", "split": "train", "periodic": False, "format_version": 1, "mirror": 3}
    encoding = {"latitude": {"chunks": (2, 3), "compressors": [Zstd()]}, "fields": {"chunks": (3, 2, 3, 4)}}
    first_format.to_zarr(tmp_path / "f/a", mode="w", zarr_format=2, consolidated=False, encoding=encoding)
    task = open_task(tmp_path / "f/a")
    xr.testing.assert_identical(task.fields, fields.assign_attrs(periodic=0))
    assert task.parameters == {"mirror": 3}


def test_names_and_splits_are_known_without_opening_a_task(mixed):
    shutil.rmtree(mixed / "b")
    family = open_family(mixed)
    assert [task.name for task in family.split("test")] == ["b"]
    with pytest.raises(FieldgenError, match="damaged"):
        family["b"].pool_values()


def test_a_split_that_was_changed_in_one_place_only_is_refused(mixed):
    (mixed / "a/.zattrs").write_text((mixed / "a/.zattrs").read_text().replace("train", "test"))
    with pytest.raises(FieldgenError, match="Make them agree"):
        open_family(mixed)["a"].pool_values()


WAYS_IN = [
    lambda store: open_family(store)["a"].fields,
    lambda store: open_family(store)["a"].pool_values(),
    lambda store: open_task(store / "a"),
    lambda store: open_fields(store / "a"),
]


@pytest.mark.parametrize("file", ["is_reference/0", "fields/1.0.0", ".zattrs", ".zgroup"])
def test_a_lost_file_is_refused_by_every_way_in(mixed, file):
    (mixed / "a" / file).unlink()
    for way_in in WAYS_IN:
        with pytest.raises(FieldgenError, match="The store is damaged"):
            way_in(mixed)


def test_the_pickle_codec_is_refused_behind_a_filter(mixed, tmp_path):
    file = mixed / "a/block/.zarray"
    codecs = {"dtype": "|O", "filters": [{"id": "vlen-utf8"}, {"id": "pickle"}]}
    file.write_text(json.dumps(json.loads(file.read_text()) | codecs))
    plain = shutil.copytree(mixed / "a", tmp_path / "plain.zarr", ignore=shutil.ignore_patterns(".manifest"))
    for way_in in [*WAYS_IN, lambda _: open_fields(plain)]:
        with pytest.raises(FieldgenError, match="could run any code"):
            way_in(mixed)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mirror": ["x"]}, "have 2 channels"),
        ({"mirror": ["x", "z"]}, "Unknown mirror 'z'"),
        ({"mirror": ["x", "scalar"], "symmetries": ["transpose"]}, "every x its y"),
        ({"symmetries": ["spin"]}, "Unknown symmetry"),
        ({"parameters": {"split": 1}}, "'split'. Rename"),
        ({"fields": fields_of(4, 6)[:0]}, "needs some fields"),
        ({"fields": fields_of(4, 6).assign_coords(age=((), 1, {"units": "days since then"}))}, "read back"),
    ],
)
def test_a_task_that_could_not_be_used_is_not_written(tmp_path, given, message):
    with (
        pytest.raises(FieldgenError, match=message),
        write_family(tmp_path / "f", tasks="a", specification={}, periodic=True) as writer,
    ):
        writer.write("a", "train", **{"fields": fields_of(2, 4, 4), "parameters": {}} | given)
    assert not list(tmp_path.iterdir())


def test_a_family_with_no_task_is_not_published(tmp_path):
    with (
        pytest.raises(FieldgenError, match="No task has data"),
        write_family(tmp_path / "f", tasks="a", specification={}, periodic=True),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_attributes_never_change_the_stored_values(tmp_path):
    fields = fields_of(4, 6).assign_attrs(units="days since 2000-01-01", scale_factor=2.0)
    with write_family(tmp_path / "f", tasks="a", specification={}, periodic=True) as writer:
        writer.write("a", "train", fields, {})
    np.testing.assert_array_equal(open_task(tmp_path / "f/a").fields, fields)


def test_files_are_told_their_mirror(tmp_path, cli):
    for name in "ab":
        np.save(tmp_path / name, fields_of(2, 4, 6))
    build = ("build", "files", tmp_path / "*.npy", "--axes", "sample,channel,y,x", "--out", tmp_path / "f")
    assert "have 2 channels" in cli(*build, "--mirror", "x")[2]
    assert cli(*build, "--mirror", "X, y")[0] == 0
    assert open_family(tmp_path / "f")["b"].mirror == ("x", "y")


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"# tile = 4\r\n\r\n"])
@pytest.mark.parametrize("builder", ["navier_stokes", "files", "era5", "quickdraw"])
def test_an_empty_specification_is_refused(tmp_path, cli, builder, content):
    (tmp_path / "spec.toml").write_bytes(content)
    source = [] if builder == "navier_stokes" else [tmp_path]
    status, _, error = cli("build", builder, *source, "--spec", tmp_path / "spec.toml", "--dry-run")
    assert (status, "holds no settings" in error) == (1, True)


@pytest.mark.parametrize("which", list(np.ndindex(2, 2, 2)))
def test_a_reflected_flow_is_the_flow_of_its_reflected_stream_function(which):
    def flow(stream):
        u, v = -np.gradient(stream, axis=0), np.gradient(stream, axis=1)
        return np.stack([stream, v, u**2 + v**2, u, np.gradient(v, axis=1) - np.gradient(u, axis=0)])

    fields = flow(np.random.default_rng(0).standard_normal((5, 8)))
    reflected = reflect(fields[None], ["pseudoscalar", "y", "scalar", "x", "pseudoscalar"], *which)[0]
    np.testing.assert_allclose(reflected, flow(reflected[0]), atol=1e-12)
    flip_y, flip_x, transpose = which
    corner = fields[2, -flip_y, 1 - 3 * flip_x]
    assert reflected[2, transpose, 1 - transpose] == corner


def test_a_family_of_many_tasks_is_printed_on_one_screen(tmp_path, capsys):
    names = [f"t{number}" for number in range(60)]
    with write_family(tmp_path / "f", tasks=names, specification={}, periodic=True) as writer:
        for number, name in enumerate(names):
            split, fields = "train" if number else "test", fields_of(4, 4 + number % 2)
            writer.write(name, split, fields, {"viscosity": number / 10}, periodic=number > 5)
    print_family(open_family(tmp_path / "f"))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert len(lines) < 24
    assert {
        "periodic some tasks",
        "train 59 295 118 4×4, 4×5 t1, t2, t3 and 56 more",
        "viscosity 0 to 5.9 (60 values)",
    } <= set(lines)
