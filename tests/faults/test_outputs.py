"""Every command that writes is held to the rule of docs/sampling.md. A new command needs a line in CASES."""

import inspect
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

from fieldgen import datasets, reporting, training
from fieldgen.cli import command_line
from fieldgen.training import train

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
OUTPUT_FLAGS = {"out", "plot", "report"}
SIMULATION = "--resolution 16 --set time=0.1 --pool 4 --reference 4 --viscosities train=0.05 test=0.06"
SWEPT = {
    "beta_plane": "beta",
    "passive_scalar": "gradient",
    "sqg": "drag",
    "kuramoto_sivashinsky": "damping",
    "reaction_diffusion": "feed",
}
SAMPLE = "@run --context @family.zarr/t --steps 1 -n 2"
SCORE = "@other.nc @t2m.nc --scores melr --resamples 0"
RECONSTRUCT = "--context @t2m.nc --observed @other.nc --method kriging -n 2"

# For each command and flag: the output's name, and the other arguments. An @ marks an input.
CASES = {
    "build navier_stokes --out": [("new.zarr", SIMULATION)],
    **{
        f"build {name} --out": [("new.zarr", f"--spec @{name}.toml --set time=0.1 --resolution 16")]
        for name in SWEPT
    },
    "build era5 --out": [("new.zarr", "@t2m.nc --tile 4")],
    "build files --out": [("new.zarr", "@t2m.nc @other.nc --task-by file")],
    "build mixture --out": [("new.zarr", "--spec @mixture.toml")],
    "build quickdraw --out": [("new.zarr", "@drawings")],
    "build food101 --out": [("new.zarr", "@food-101 --size 16")],
    "info --plot": [("new.png", "@t2m.nc")],
    "train --out": [("new", "@family.zarr --from @run")],
    "sample --out": [("new.zarr", SAMPLE), ("new.npy", "@run --context @fields.npy --steps 1 -n 2")],
    "sample --report": [("new", SAMPLE)],
    "reconstruct --out": [("new.zarr", RECONSTRUCT)],
    "reconstruct --report": [("new", RECONSTRUCT)],
    "evaluate --out": [("new", "@run @family.zarr --steps 1 --samples 4 --context-size 4")],
    "score --out": [("new.nc", SCORE)],
    "score --plot": [("new.png", SCORE)],
    "score --report": [("new", "@other.nc @t2m.nc --resamples 10")],
    "denoise --out": [("new.npy", "@fields.npy --layers 1")],
    "demo --out": [(f"demo/{part}", "") for part in ("unseen.png", "family.zarr", "run", "report")],
}


def writers(group, words=()):
    """Each command with each of its flags that names an output."""
    for name in (name for name in group if not name.startswith("-")):
        if function := group[name].default_command:
            flags = OUTPUT_FLAGS & set(inspect.signature(function).parameters) or {"out"}
            yield from (" ".join([*words, name, f"--{flag}"]) for flag in flags)
        else:
            yield from writers(group[name], (*words, name))


@pytest.fixture(scope="module")
def inputs(small_family, skewed_fields, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    train(shutil.copytree(small_family, folder / "family.zarr"), folder / "run", model="gaussian")
    np.save(folder / "fields.npy", skewed_fields(8))
    times = pd.date_range("2019-03-01", periods=40, freq="2D")
    coords = {"time": times, "latitude": 50 + np.arange(4.0), "longitude": np.arange(8.0)}
    for seed, name in enumerate(("t2m.nc", "other.nc")):
        values = 280 + skewed_fields(40, (4, 8), seed=seed)
        xr.DataArray(values, coords, tuple(coords), "t2m").to_netcdf(folder / name)
    (folder / "mixture.toml").write_text(
        "train_tasks = 1\nvalidation_tasks = 0\nfields = 4\nlarge_fields = 4"
    )
    for name, parameter in SWEPT.items():
        (folder / f"{name}.toml").write_text(f"[splits.train]\n{parameter} = 0.05\npool = 2\nreference = 0")
    food, classes = folder / "food-101", ("pie", "pizza")
    for path in (folder / "drawings", food / "meta", *(food / "images" / name for name in classes)):
        path.mkdir(parents=True)
    for name in classes:
        np.save(folder / "drawings" / name, random.integers(256, size=(8, 784), dtype=np.uint8))
        for number in range(4):
            Image.new("RGB", (16, 16), (60 * number, 0, 0)).save(food / "images" / name / f"{number}.jpg")
    for split, numbers in {"train": (0, 1, 2), "test": (3,)}.items():
        listing = {name: [f"{name}/{number}" for number in numbers] for name in classes}
        (food / "meta" / f"{split}.json").write_text(json.dumps(listing))
    return folder


@pytest.fixture
def tiny_demo(monkeypatch):
    monkeypatch.setattr("fieldgen.reporting.showcase.showcase", lambda out, _: out.write_bytes(b"picture"))
    build, evaluate = datasets.build_navier_stokes, reporting.evaluate
    tasks = {"viscosities": [0.05], "pool": 4, "reference": 4}
    spec = {
        "resolution": 16,
        "time": 0.1,
        "splits": {"train": tasks, "test": tasks | {"viscosities": [0.06]}},
    }
    monkeypatch.setattr(
        datasets,
        "build_navier_stokes",
        lambda out, overwrite, **_: build(out, spec=spec, overwrite=overwrite),
    )
    monkeypatch.setattr(
        training, "train", lambda *paths, overwrite, **_: train(*paths, model="gaussian", overwrite=overwrite)
    )
    monkeypatch.setattr(
        reporting,
        "evaluate",
        lambda *paths, **options: evaluate(*paths, **options | {"samples": 4, "steps": 1}),
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_command_has_a_case():
    reactions = {f"build {name} --out" for name in ("gray_scott", "swift_hohenberg", "cahn_hilliard")}
    assert set(writers(command_line())) - reactions == set(CASES)  # reaction_diffusion builds those.


@pytest.mark.parametrize(
    ("writer", "name", "arguments"),
    [pytest.param(writer, *case, id=f"{writer} {case[0]}") for writer in CASES for case in CASES[writer]],
)
def test_a_command_removes_only_what_fieldgen_wrote(inputs, cli, request, tmp_path, writer, name, arguments):
    out, (*command, flag) = tmp_path / name, writer.split()
    held = shutil.copytree(inputs, tmp_path / f"held{out.suffix}")
    words = [held / word[1:] if word.startswith("@") else word for word in shlex.split(arguments)]
    if is_demo := command == ["demo"]:
        request.getfixturevalue("tiny_demo")

    def write(path, *more):
        status, _, error = cli(*command, *words, flag, path.parent if is_demo else path, *more)
        return status, error

    def assert_refused_without_advice(path):
        before = contents(tmp_path)
        for more in ((), ("--overwrite",)):
            status, error = write(path, *more)
            assert (status, "choose another path" in error.lower()) == (1, True), error
            assert "--overwrite" not in error
        assert contents(tmp_path) == before

    # Another tool's folder, with every name by which fieldgen knows its own.
    out.mkdir(parents=True)
    for file in ("run.json", "report.html", ".zattrs", ".zgroup"):
        (out / file).write_text("{}")
    assert_refused_without_advice(out)
    shutil.rmtree(out)

    # An input, behind a link that has the suffix of an output, and the folders that hold one.
    for word in (word for word in words if not isinstance(word, str) and word.suffix != ".toml"):
        for target in {word, word.parent, held}:
            out.symlink_to(target)
            assert_refused_without_advice(out)
            out.unlink()
    if is_demo and out.name != "report":
        return  # The demo's other parts are written in the case of its report.

    # The user's files beside the output outlast a first writing and a second.
    for suffix in ("replaced", "lock", "tmp", "partial"):
        out.with_name(f"{out.name}.{suffix}").write_text("mine")
    if command[0] == "build":
        assert_refused_without_advice(out)
        out.with_name(f"{out.name}.partial").unlink()
    mine = contents(tmp_path)
    status, error = write(out)
    assert (status, out.exists()) == (0, True), error
    written = contents(tmp_path)
    status, error = write(out)
    assert (status, "--overwrite" in error, contents(tmp_path) == written) == (1, True, True), error
    status, error = write(out, "--overwrite")
    assert status == 0, error

    # So does a note inside it, whether the command then refuses or works round it.
    if out.is_dir():
        (out / "notes.txt").write_text("mine")
        mine[out / "notes.txt"] = b"mine"
        advised = "--overwrite" in write(out)[1]
        assert (write(out, "--overwrite")[0] == 0) == advised
    assert mine.items() <= contents(tmp_path).items()


def test_a_reader_that_stops_early_is_no_error(cli, monkeypatch, tmp_path):
    def close_the_pipe(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr("fieldgen.training.train", close_the_pipe)
    assert cli("train", tmp_path / "family.zarr", "--out", tmp_path / "run") == (141, "", "")
