"""The manual's links lead somewhere, its commands parse, and its examples run, shrunk to a few seconds."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from fieldgen import datasets, reporting, training
from fieldgen.cli import command_line
from fieldgen.models import registry

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
# These pages' examples need the user's own files. The tests of the readers make such calls.
NEED_OWN_DATA = ("files.md", "images.md")
TINY = {
    "resolution": 16,
    "time": 0.5,
    "grid": 48,
    "splits": {
        "train": {"viscosities": [0.02, 0.05], "pool": 8, "reference": 0},
        "test": {"viscosities": [1e-3], "pool": 32, "reference": 8},
    },
}
TINY_FLAGS = shlex.split(
    "--resolution 16 --set time=0.5 --pool 32 --reference 8 --viscosities train=0.02,0.05 test=0.03"
)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for label, text in found if (label or "sh") == language]


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fieldgen ")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_commands(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for words in commands(page):
        command_line().parse_args(words, exit_on_error=False)


@pytest.fixture
def after_the_demo(tmp_path, monkeypatch, cli):
    """A folder as the examples expect it, in which every build and every training is tiny."""
    build, train, evaluate = datasets.build_navier_stokes, training.train, reporting.evaluate
    monkeypatch.setattr(datasets, "build_navier_stokes", lambda out, **_: build(out, spec=TINY))
    tiny = {"minutes": None, "steps": 2}
    monkeypatch.setattr(training, "train", lambda *given, **options: train(*given, **options | tiny))
    monkeypatch.setattr(
        reporting, "evaluate", lambda *given, **options: evaluate(*given, **options | {"samples": 8})
    )
    monkeypatch.setattr("fieldgen.reporting.showcase.showcase", lambda out, _: out.write_bytes(b"picture"))
    monkeypatch.chdir(tmp_path)
    Path("out/demo").mkdir(parents=True)
    status, printed, _ = cli("demo")
    assert (status, printed.splitlines()[-1]) == (0, f"Open {Path('out/demo/report/report.html')}")
    task = datasets.open_family("out/demo/family.zarr").split("test")[0]
    np.save("snapshots.npy", task.context(20))
    np.save("held_out.npy", task.reference)
    np.save("gaps.npy", np.where(np.arange(16) < 10, task.reference[:1], np.nan))
    tables = {table_id: (table, dict(table)) for table_id, table in registry._TABLES.items()}
    yield
    for table, before in tables.values():
        table.clear()
        table.update(before)


def test_the_demo_writes_its_parts_and_keeps_them(after_the_demo, cli):
    assert {part.name for part in Path("out/demo").iterdir()} == {
        "unseen.png",
        "family.zarr",
        "run",
        "report",
    }
    status, _, error = cli("demo")
    assert (status, "already exists" in error) == (1, True)


def test_the_readmes_commands_run(after_the_demo, cli):
    for words in commands(ROOT / "README.md"):
        assert cli(*words, *(TINY_FLAGS if words[0] == "build" else ()))[0] == 0, words
    assert xr.load_dataarray("samples.nc").shape == (256, 16, 16)


def test_python_examples_run(after_the_demo):
    ran = 0
    for page in PAGES:
        names = {"__name__": "example"}
        for text in blocks(page, "python") if page.name not in NEED_OWN_DATA else ():
            exec(compile(text, page.name, "exec"), names)
            ran += 1
    assert ran >= 8
