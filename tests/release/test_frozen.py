"""Families and runs of format version 1 open, and give the same values, in every later release.

version_1.json holds the metadata of a tiny family and of a run of each model, exactly as they were written,
and what the runs sampled. The stored numbers come from `pattern`, so no weights or stores are kept.
Never rewrite that file. For a new format version, run this module to write another beside it.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
from safetensors.numpy import load_file, save_file

import fieldgen
from fieldgen.datasets import open_family

FROZEN = Path(__file__).with_name("version_1.json")
SHAPE = (6, 8, 10)


def pattern(name, shape, dtype="float32"):
    """Numbers that look random, and are the same on every machine."""
    places = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    values = (places**2 * 7919 + places * zlib.crc32(name.encode())) % 1009 / 1009 - 0.5
    return (values * (0 if name.endswith("scatter") else 0.4)).astype(dtype)


def arrays(task):
    index = np.arange(SHAPE[0])
    grid = {"y": np.arange(SHAPE[1]) / 2, "x": np.arange(SHAPE[2]) / 2}
    return {"fields": pattern(task, SHAPE), "is_reference": index >= 4, "block": index // 2, **grid}


def thaw_run(frozen, folder):
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps(frozen["run.json"]))
    tensors = {name: np.asarray(pattern(name, *kind)) for name, kind in frozen["tensors"].items()}
    checksum = zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))
    save_file(tensors, folder / "weights.safetensors", {"checksum": f"{checksum:08x}"})
    samples = fieldgen.load(folder, device="cpu").sample(
        pattern("context", SHAPE), 1, sampler="multistep", steps=3
    )
    return samples.values[0, 2].tolist()


@pytest.fixture(scope="module")
def frozen():
    return json.loads(FROZEN.read_text())


def test_a_frozen_family_opens(frozen, tmp_path):
    for name, content in frozen["family"].items():
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content))
        if file.name == ".zarray":
            values = arrays(file.parents[1].name)[file.parent.name].astype(content["dtype"])
            chunk = numcodecs.get_codec(content["compressor"]).encode(values)
            file.with_name(".".join("0" * values.ndim)).write_bytes(chunk)
    family = open_family(tmp_path)
    assert (list(family), family.splits, family.periodic) == (["a", "b", "c", "d"], ("train", "test"), True)
    task = family["d"]
    assert (task.parameters, task.fields.name, task.fields.attrs["units"]) == (
        {"viscosity": 0.4},
        "dye",
        "kg",
    )
    np.testing.assert_array_equal(task.reference, pattern("d", SHAPE)[4:])
    np.testing.assert_array_equal(task.pool["block"], [0, 0, 1, 1])


@pytest.mark.filterwarnings("ignore:The context is far")
def test_frozen_runs_sample_the_same_fields(frozen, tmp_path):
    assert {"whitened", "whitened-regional", "icl"} <= set(frozen["runs"])
    for name, run in frozen["runs"].items():
        scale = np.abs(run["samples"]).max()
        np.testing.assert_allclose(
            thaw_run(run, tmp_path / name), run["samples"], atol=2e-3 * scale, err_msg=name
        )


def test_a_newer_family_is_refused_by_its_version(make_family):
    file = make_family() / ".zattrs"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    with pytest.raises(fieldgen.FieldgenError, match="format version 99"):
        open_family(file.parent)


def freeze(work):
    from fieldgen.datasets.store.family import FORMAT_VERSION
    from fieldgen.datasets.store.symmetries import SYMMETRIES
    from fieldgen.datasets.store.writer import write_family
    from fieldgen.models.registry import MODELS
    from fieldgen.training import train

    for kind, symmetries in (("periodic", SYMMETRIES), ("regional", ())):
        options = {"specification": {}, "periodic": bool(symmetries), "symmetries": symmetries}
        with write_family(work / kind, tasks="abcd", **options) as writer:
            for number, task in enumerate("abcd", 1):
                coords = arrays(task)
                values = coords.pop("fields")
                coords = {name: (name if name in "yx" else "sample", each) for name, each in coords.items()}
                fields = xr.DataArray(values, coords, ("sample", "y", "x"), "dye", {"units": "kg"})
                writer.write(task, "test" if task == "d" else "train", fields, {"viscosity": number / 10})
    store, runs = work / "periodic", {}
    files = sorted(file for file in store.rglob(".z*") if file.name != ".zmetadata")
    family = {file.relative_to(store).as_posix(): json.loads(file.read_text()) for file in files}
    for name in [*MODELS, "whitened-regional"]:
        model = name.removesuffix("-regional")
        small = {"widths": [16], "depth": 1, "embedding": 8}
        settings = {
            key: small[key] for key in small if key in MODELS[model].operator.settings_type.model_fields
        }
        run = train(
            store if model == name else work / "regional",
            work / name,
            model=model,
            steps=1,
            settings=settings,
        )
        tensors = {
            key: [each.shape, each.dtype.name] for key, each in load_file(run / "weights.safetensors").items()
        }
        runs[name] = {"run.json": json.loads((run / "run.json").read_text()), "tensors": tensors}
        runs[name]["samples"] = thaw_run(runs[name], work / f"{name}-thawed")
    with FROZEN.with_name(f"version_{FORMAT_VERSION}.json").open("x") as file:
        json.dump({"family": family, "runs": runs}, file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(folder))
