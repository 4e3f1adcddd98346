"""The manual is the test of the public interface: its links lead somewhere, and its examples run, shrunk."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgen import FieldgenError, datasets, reporting, training
from fieldgen.cli import command_line, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
# Their examples need files or plugins of their own, and are run by the tests of their subjects.
TESTED_ELSEWHERE = ("files.md", "extending.md", "era5.md")
# Commands with these words need the internet, minutes, a cluster or a model of their own.
NOT_RUN = {"era5", "quickdraw", "food101", "demo", "--scheduler", "--plugin", "--layers", "--loops"}
PLACEHOLDERS = {"FAMILY": "out/demo/family.zarr", "FILE": "snapshots.npy"}
SHRUNK = {
    "count": 4,
    "samples": 4,
    "steps": 1,
    "resamples": 2,
    "minutes": None,
    "workers": None,
    "overwrite": True,
}
OUTPUTS = ("out", "plot", "report")
TINY = {
    "resolution": 16,
    "time": 0.5,
    "grid": 48,
    "splits": {
        "train": {"viscosities": [0.02, 0.05], "pool": 8, "reference": 0},
        "test": {"viscosities": [1e-3], "pool": 32, "reference": 8},
    },
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for label, text in found if (label or "sh") == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fieldgen ")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for words in commands(page):
        if "--plugin" not in words:
            command_line().parse_args(words, exit_on_error=False)


def shrink(patch):
    """Make every build, training and evaluation that Python asks for a tiny one."""
    build, train, evaluate = datasets.build_navier_stokes, training.train, reporting.evaluate
    patch.setattr(datasets, "build_navier_stokes", lambda out, **_: build(out, spec=TINY))
    patch.setattr(
        training, "train", lambda *given, **more: train(*given, **more | {"minutes": None, "steps": 2})
    )
    patch.setattr(
        reporting, "evaluate", lambda *given, **more: evaluate(*given, **more | {"samples": 4, "steps": 1})
    )


def write_examples(fields):
    """The files that the pages name, as simulated fields and as a record of weather."""
    for name in ("snapshots", "context", "shown"):
        np.save(name, fields[:20])
    for place, name in enumerate(("held_out", "reference", "other_true", "ours", "theirs")):
        np.save(name, fields[20 + 3 * place :][:8])
    np.save("gaps", np.where(np.arange(16) < 10, fields[-1:], np.nan))
    times = pd.date_range("2001-01-15", periods=len(fields), freq="30D")
    coords = {"time": times, "latitude": np.arange(44, 52, 0.5), "longitude": np.arange(4, 12, 0.5)}
    weather = xr.DataArray(280 + fields / fields.std(), coords, tuple(coords), "t2m", {"units": "K"})
    truth, values = weather[-2:], np.concatenate([np.roll(fields, shift, -1) for shift in range(0, 16, 4)])
    coords["time"] = pd.date_range("2001-01-15", periods=len(values), freq="30D")
    rain = xr.DataArray(values, coords, tuple(coords), "tp", {"units": "mm"})
    examples = {
        "context": weather[:-2],
        "noisy": weather[:4],
        "truth": truth,
        "coarse": truth.coarsen(latitude=4, longitude=4).mean(),
        "clouded": truth.where(truth.longitude < 9),
        "rain": rain.clip(0),
    }
    for name, example in examples.items():
        example.to_netcdf(f"{name}.nc")
    truth[:, ::5, ::5].to_dataframe().to_csv("stations.csv")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        patch.setattr("fieldgen.reporting.showcase.showcase", lambda out, _: out.write_bytes(b"picture"))
        patch.chdir(folder)
        Path("out/demo").mkdir(parents=True)
        assert main(["demo"]) == 0
        write_examples(datasets.open_family("out/demo/family.zarr").split("test")[0].fields.values)
    shutil.copytree(folder / "out/demo/run", folder / "RUN")
    (folder / "datasets").symlink_to(ROOT / "datasets")
    return folder


@pytest.fixture
def after_the_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "copy", symlinks=True))


def test_the_demo_writes_its_parts_and_keeps_them(after_the_demo, cli):
    assert {part.name for part in Path("out/demo").iterdir()} == {
        "unseen.png",
        "family.zarr",
        "run",
        "report",
    }
    status, _, error = cli("demo")
    assert (status, "already exists" in error) == (1, True)


def run_shrunk(words):
    """Run a command, and say whether its inputs were here. The demo's family stands in for what is built."""
    if words[0] == "build":
        if "--out" in words:
            shutil.copytree("out/demo/family.zarr", words[words.index("--out") + 1], dirs_exist_ok=True)
        return True
    command, bound, _ = command_line().parse_args([PLACEHOLDERS.get(word, word) for word in words])
    bound.apply_defaults()
    given = bound.arguments
    given.update({name: value for name, value in SHRUNK.items() if name in given})
    try:
        command(*bound.args, **bound.kwargs)
    except FieldgenError as error:
        if re.search("does not exist|Unknown task", str(error)):
            return False
        raise
    assert all(given[name].exists() for name in OUTPUTS if given.get(name)), words
    return True


def runnable(page):
    """An evaluation takes seconds, so it is run only where it is the subject."""
    left_out = NOT_RUN if page.name in ("README.md", "scoring.md") else {*NOT_RUN, "evaluate"}
    listed = [words for words in commands(page) if not left_out & set(words)]
    return listed if page.name not in TESTED_ELSEWHERE and any(one[0] != "build" for one in listed) else []


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=name_of)
def test_commands_run(page, after_the_demo):
    ran = [run_shrunk(words) for words in runnable(page)]
    assert all(ran) if page.name == "README.md" else any(ran)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in TESTED_ELSEWHERE],
    ids=name_of,
)
def test_python_examples_run(page, after_the_demo, monkeypatch):
    shrink(monkeypatch)
    names = {"__name__": "example"}
    for text in blocks(page, "python"):
        exec(compile(text, page.name, "exec"), names)
