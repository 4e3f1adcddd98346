"""Families and runs that a release wrote open, and give the same values, in every later release.

version_1.json and version_2.json hold the metadata of a tiny family of that format and of some runs, exactly
as they were written, and what the runs computed. The stored numbers come from `pattern`, so no weights or
stores are kept. Never rewrite those files. freeze.py shows how to make another.
"""

import json
import zlib
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import fieldgen
from fieldgen import diffusion
from fieldgen.datasets import open_family
from fieldgen.models import Frame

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
    """Write the run into `folder`, and return its tensors."""
    folder.mkdir(exist_ok=True)
    (folder / "run.json").write_text(json.dumps(frozen["run.json"]))
    tensors = {name: np.asarray(pattern(name, *kind)) for name, kind in frozen["tensors"].items()}
    checksum = zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))
    save_file(tensors, folder / "weights.safetensors", {"checksum": f"{checksum:08x}"})
    return tensors


def readout_input():
    """A context, queries, noise and a quantile, with enough channels and octaves to reach every weight."""
    values = pattern("episode", (1, 8, 2, 32, 40)).cumsum(-1).cumsum(-2)
    fields = torch.from_numpy(values + 0.1 * values**2)
    noise = torch.from_numpy(8 * pattern("noise", (1, 3, 2, 32, 40)))
    return fields[:, :5], fields[:, 5:], noise, torch.full((1, 1), 0.5)


def readout_velocity(model):
    context, _, noise, _ = readout_input()
    return model.velocity(noise, torch.full((1, 3), 0.8), model.read(context))


def readout_maps(network):
    """What a backbone of octaves makes of fixed views and embeddings, with no frame or regression."""
    views = [torch.from_numpy(8 * pattern("view", (1, 1, 2, 9, side, side))) for side in (8, 4, 2)]
    maps = network(views, torch.from_numpy(8 * pattern("embedding", (1, 1, 2, 3, 8))), (True, False))
    return torch.cat([one[0, 0, :, :, 1, 1].flatten() for one in maps]).tolist()


def is_reached(weight):
    return weight.grad is not None and weight.grad.any()


def readout_samples(folder):
    """The mean and the spread of samples."""
    context = readout_input()[0][0, :, 0, :12, :16].numpy()
    samples = fieldgen.load(folder, device="cpu").sample(context, 16, periodic=False, steps=6).values
    return [float(samples.mean()), float(samples.std())]


@pytest.fixture(scope="module")
def frozen():
    return json.loads(Path(__file__).with_name("version_1.json").read_text())


@pytest.fixture(scope="module")
def frozen_2():
    return json.loads(Path(__file__).with_name("version_2.json").read_text())


def test_a_family_of_format_1_opens(frozen, tmp_path):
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
def test_frozen_runs_sample_the_same_fields_along_the_same_path(frozen, tmp_path, monkeypatch):
    monkeypatch.setattr(Frame, "path", diffusion.Path.even)
    assert {"whitened", "whitened-regional", "icl"} <= set(frozen["runs"])
    for name, run in frozen["runs"].items():
        thaw_run(run, tmp_path / name)
        generator, scale = fieldgen.load(tmp_path / name, device="cpu"), np.abs(run["samples"]).max()
        samples = generator.sample(pattern("context", SHAPE), 1, sampler="multistep", steps=3)
        np.testing.assert_allclose(samples.values[0, 2], run["samples"], atol=2e-3 * scale, err_msg=name)


def test_a_family_of_format_2_opens(frozen_2, tmp_path):
    for name, text in frozen_2["family"].items():
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True, parents=True)
        file.write_text(text)
        if file.name == ".zarray":
            array, path = json.loads(text), name.removesuffix("/.zarray")
            values = np.array(
                frozen_2["coordinates"].get(path, pattern(path, array["shape"])), array["dtype"]
            )
            for index, start in enumerate(range(0, len(values), array["chunks"][0])):
                chunk = np.resize(values[start:], array["chunks"])
                encoded = numcodecs.get_codec(array["compressor"]).encode(chunk)
                file.with_name(".".join([str(index), *"0" * (values.ndim - 1)])).write_bytes(encoded)
    family = open_family(tmp_path)
    assert (list(family), family.splits) == (["flow", "wind/north", "large"], ("train", "test", "ood_far"))
    flow, wind, large = family.values()
    assert (flow.periodic, flow.symmetries, flow.mirror) == (True, ("shift_x", "flip_y"), ("pseudoscalar",))
    assert (wind.periodic, wind.symmetries, wind.mirror) == (False, ("flip_x",), ("x", "y"))
    assert (wind.parameters, wind.fields.name, wind.fields.attrs["units"]) == (
        {"height": 10},
        "wind",
        "m s-1",
    )
    assert list(wind.fields["channel"].values) == ["u", "v"]
    np.testing.assert_array_equal(wind.fields["time"], np.arange("2001-02-27", "2001-03-05", dtype="M8[D]"))
    np.testing.assert_array_equal(wind.fields["y"], 40 + np.arange(8) / 2)
    np.testing.assert_array_equal(wind.reference, pattern("wind%2Fnorth/fields", (6, 2, 8, 10))[4:])
    np.testing.assert_array_equal(wind.pool["block"], [0, 0, 1, 1])
    np.testing.assert_array_equal(large.fields, pattern("large/fields", (6, 128, 128)))


def test_a_readout_run_loads_whole_and_denoises_much_as_it_did(frozen_2, tmp_path):
    """Its weights mean what they did. The frame and the regressions, which have none, may improve."""
    from fieldgen.models.run_folder import RunFolder  # Not at the top, which freeze.py runs on older code.

    run = frozen_2["runs"]["readout"]
    stored = thaw_run(run, tmp_path)
    model = RunFolder(tmp_path).load()[0].requires_grad_()
    assert readout_maps(model.denoiser_network.network.maps) == pytest.approx(run["maps"], abs=1e-5)
    velocity = readout_velocity(model)
    found, frozen = velocity[0, 0, :, 2].detach().numpy().ravel(), np.ravel(run["velocity"])
    assert np.corrcoef(found, frozen)[0, 1] > 0.75
    assert found.std() == pytest.approx(frozen.std(), rel=0.2)
    velocity.square().sum().backward()
    used = [weight.detach().numpy() for weight in model.parameters() if is_reached(weight)]
    assert [name for name in stored if not any(np.array_equal(stored[name], one) for one in used)] == []


def test_a_readout_run_samples_much_as_it_did(frozen_2, tmp_path):
    """A better sampler may move its samples."""
    run = frozen_2["runs"]["readout"]
    thaw_run(run, tmp_path)
    assert readout_samples(tmp_path) == pytest.approx(run["samples"], abs=0.3 * run["samples"][1])


def test_a_newer_family_is_refused_by_its_version(make_family):
    file = make_family() / ".zattrs"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
    with pytest.raises(fieldgen.FieldgenError, match="format version 99"):
        open_family(file.parent)
