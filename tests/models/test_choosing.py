"""Choosing models by name, adding one's own, and changing a stack when it is sampled."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import fieldgen
from fieldgen import FieldgenError
from fieldgen.datasets import open_family
from fieldgen.models import NetworkOperator, register
from fieldgen.models._plugins import load_plugins
from fieldgen.models.readers._patches import PatchReader
from fieldgen.models.registry import _BUILT_IN, _TABLES, MODELS
from fieldgen.training import train

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = re.findall(r"```python\n(.*?)```", (DOCS / "extending.md").read_text("utf-8"), re.S)
MODEL_EXAMPLES = "\n".join(one for one in EXAMPLES if "fieldgen.models" in one)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a module, as a plugin or not."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(module, source, plugin=True):
        modules.append(module)
        (tmp_path / f"{module}.py").write_text(source, encoding="utf-8")
        if plugin:
            metadata = tmp_path / f"{module}-1.dist-info"
            metadata.mkdir()
            (metadata / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
            (metadata / "entry_points.txt").write_text(f"[fieldgen.models]\n{module} = {module}\n")
        load_plugins.cache_clear()

    yield install
    for module in modules:
        sys.modules.pop(module, None)
    for kind, table in _TABLES.items():
        for name in set(table) - _BUILT_IN[kind]:
            del table[name]


@pytest.mark.parametrize("model", ["moments", "white"])
def test_the_manuals_plugin_trains_and_samples_from_the_command_line(
    install, cli, small_family, tmp_path, model
):
    install("my_models", MODEL_EXAMPLES)
    run, out = tmp_path / "run", tmp_path / "out.npy"
    assert cli("train", small_family, "--out", run, "--model", model, "--steps", 2)[0] == 0
    assert cli("sample", run, "--context", small_family / "t", "-n", 20, "--out", out)[0] == 0
    assert np.load(out).mean() == pytest.approx(open_family(small_family)["t"].pool.values.mean(), rel=0.1)


def test_a_registered_frame_is_stored_and_used(install, small_family, tmp_path):
    install("my_models", MODEL_EXAMPLES)
    settings = {"frame": "logarithmic", "widths": [8]}
    options = {"model": "whitened", "steps": 1, "progress": False}
    with pytest.raises(FieldgenError, match="Set drift=off"):
        train(small_family, tmp_path / "run", settings=settings, **options)
    run = train(small_family, tmp_path / "run", settings=settings | {"drift": "off"}, **options)
    assert json.loads((run / "run.json").read_text())["settings"]["frame"] == "logarithmic"
    logs = np.log(fieldgen.load(run).sample(open_family(small_family)["t"].pool, 32, steps=2).values)
    assert logs.std() == pytest.approx(0.6, rel=0.1)


def test_a_run_cannot_name_a_module_to_import(install, small_family, tmp_path):
    install("bystander", "", plugin=False)
    description = train(small_family, tmp_path / "run", model="kernel", progress=False) / "run.json"
    saved = json.loads(description.read_text())
    for change in ({"model": "bystander"}, {"model": "icl", "settings": {"reader": "bystander:Reader"}}):
        description.write_text(json.dumps(saved | change))
        with pytest.raises(FieldgenError, match=r"Unknown .*bystander.* plugin"):
            fieldgen.load(description.parent)
    assert "bystander" not in sys.modules


def test_an_unknown_name_lists_every_model_despite_a_broken_plugin(install, cli, small_family, tmp_path):
    install("broken", "import absent_dependency")
    status, _, errors = cli("train", small_family, "--out", tmp_path / "run", "--model", "witnes")
    assert status == 1
    assert "Did you mean 'witness'?" in errors
    assert ", ".join(MODELS) in errors
    assert "plugin broken" in errors


@pytest.mark.parametrize(
    ("name", "part", "options", "message"),
    [
        ("icl", NetworkOperator, {}, "own names"),
        ("mine", dict, {}, "subclass of one of"),
        ("mine", PatchReader, {"settings": {"depth": 2}}, "Only a model"),
    ],
)
def test_bad_registrations_are_refused(name, part, options, message):
    with pytest.raises(FieldgenError, match=message):
        register(name, part, **options)


def test_the_manual_names_every_part():
    manual = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("training.md", "extending.md"))
    assert [name for names in _BUILT_IN.values() for name in names if f"`{name}`" not in manual] == []


def test_layers_are_cut_or_looped_for_one_call_only(cli, small_family, tmp_path):
    run = train(small_family, tmp_path / "run", model="witness", steps=1, progress=False)
    generator, context = fieldgen.load(run), open_family(small_family)["t"].pool
    plain, cut, looped, whole = (
        generator.sample(context, 2, **options).values
        for options in ({}, {"layers": 2}, {"layers": 2, "loops": 3}, {"layers": 6, "loops": 1})
    )
    assert min(np.abs(cut - plain).max(), np.abs(cut - looped).max()) > 1e-3
    np.testing.assert_array_equal(whole, plain)
    np.testing.assert_array_equal(generator.sample(context, 2), plain)

    command = "sample", run, "--context", small_family / "t", "-n", 2, "--out", tmp_path / "out.npy"
    assert "from 1 to the 6" in cli(*command, "--layers", 7)[2]
    assert "loops is 0" in cli(*command, "--loops", 0)[2]
    assert cli(*command, "--layers", 2, "--loops", 3)[0] == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), looped)


def test_other_models_refuse_to_loop(small_family, tmp_path):
    generator = fieldgen.load(train(small_family, tmp_path / "run", model="gaussian", progress=False))
    with pytest.raises(FieldgenError, match="cannot be looped"):
        generator.sample(open_family(small_family)["t"].context(4), 2, loops=2)
