"""Training on several families, and from a trained run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from safetensors.torch import load_file

import fieldgen
from fieldgen import FieldgenError
from fieldgen.datasets import open_family
from fieldgen.datasets.episodes.fingerprints import was_trained_on
from fieldgen.models import Layout
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train


@pytest.fixture(scope="module")
def narrow_family(make_family):
    return make_family(change=lambda fields: fields[..., :8, :].rename("salt"))


@pytest.fixture(scope="module")
def regional_family(make_family):
    return make_family(periodic=False)


def test_the_tasks_of_several_families_are_pooled(cli, small_family, narrow_family, skewed_fields, tmp_path):
    options = "--model", "whitened", "--steps", 2, "--set", "widths=[8]"
    assert cli("train", small_family, narrow_family, "--out", tmp_path, *options)[0] == 0
    described = RunFolder(tmp_path).read_description()
    each = [(one["variable"], one["layout"]["shape"]) for one in described["families"]]
    assert each == [("dye", [12, 16]), ("salt", [8, 16])]
    assert (described["format_version"], len(described["family"]["spectral_shapes"])) == (1, 6)
    samples = fieldgen.load(tmp_path).sample(skewed_fields(8), 2)
    assert (samples.name, samples.shape) == ("fields", (2, 12, 16))


def test_a_vorticity_and_a_scalar_are_never_mirrored_alike(small_family, tmp_path):
    file = shutil.copytree(small_family, tmp_path / "flow.zarr") / ".zattrs"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantity": "vorticity"}))
    layout = Layout.of(open_family(file.parent), open_family(small_family))
    assert (layout.symmetries, layout.vorticity) == (("shift_x", "shift_y"), False)


def test_unlike_families_need_a_model_that_serves_any(small_family, regional_family, make_family, tmp_path):
    pair = make_family(change=lambda fields: fields.expand_dims(channel=["u", "v"], axis=1))
    for other, message in [
        (regional_family, "not periodic"),
        (pair, "channels u, v"),
        (small_family, "twice"),
    ]:
        with pytest.raises(FieldgenError, match=message):
            train([small_family, other], tmp_path, model="gaussian")
    family, region = open_family(small_family), open_family(regional_family)
    with pytest.raises(FieldgenError, match=r"task b of .* is not periodic"):
        train(replace(family, tasks=(family["a"], region["b"])), tmp_path, model="gaussian")
    with pytest.raises(FieldgenError, match="vary_tasks"):
        train(family, tmp_path, model="gaussian", settings={"vary_tasks": True})
    tiny = {"widths": [8, 8], "depths": [1, 1], "embedding": 8, "queries": 64, "usual_values": 48}
    train([small_family, regional_family, pair], tmp_path, model="readout", steps=3, settings=tiny)
    assert fieldgen.load(tmp_path).describe()["training tasks"] == 9


def test_a_run_starts_from_anothers_model_settings_and_weights(
    cli, small_run, narrow_family, skewed_fields, tmp_path
):
    changes = "--steps", 1, "--set", "learning_rate=1e-9", "--set", "guidance=1.5"
    assert cli("train", narrow_family, "--from", small_run, "--out", tmp_path, *changes)[0] == 0
    model, source = RunFolder(tmp_path).load()[0], load_file(small_run / "weights.safetensors")
    assert (model.settings.widths, model.settings.guidance, model.layout.shape) == ((16, 16), 1.5, (8, 16))
    for name, weight in model.named_parameters():
        torch.testing.assert_close(weight, source[name], atol=1e-6, rtol=0)
    assert model.prior.means.shape[-1] == 3, "The prior is fitted anew, to the shells of the new grid."
    assert fieldgen.load(tmp_path).sample(skewed_fields(8, (8, 16)), 2).notnull().all()


def test_a_run_counts_the_steps_and_knows_the_tasks_of_those_that_it_continues(
    small_run, small_family, narrow_family, tmp_path
):
    run = train(narrow_family, tmp_path, start_from=small_run, steps=1, settings={"drift": "off"})
    earlier, later = (fieldgen.load(one).describe() for one in (small_run, run))
    assert later["training steps"] == earlier["training steps"] + 1
    assert later["training minutes"] >= earlier["training minutes"]
    described = RunFolder(run).read_description()
    for path in (small_family, narrow_family):
        assert [task.name for task in open_family(path).tasks if was_trained_on(task, described)] == list(
            "abc"
        )


def test_a_training_task_is_known_by_its_fields_however_they_are_divided(make_family, tmp_path):
    def dry_days(fields):
        return fields.where(fields["sample"] > 55, 0).where(fields["x"] > 0)

    def divided_anew(fields):
        return dry_days(fields)[:40:-1].assign_coords(is_reference=("sample", np.arange(55) > 30))

    described = RunFolder(train(make_family(False, dry_days), tmp_path, model="gaussian")).read_description()
    other = open_family(make_family(False, divided_anew))
    assert [was_trained_on(replace(task, name="x"), described) for task in other.tasks] == [1, 1, 1, 0, 0]


def test_a_run_to_start_from_must_fit_and_is_never_replaced(
    small_run, small_family, regional_family, tmp_path
):
    for family, options, message in [
        (small_family, {"model": "icl"}, "holds the model whitened"),
        (small_family, {"settings": {"widths": [8]}}, "do not fit this family and these settings"),
        (regional_family, {}, "needs a periodic family"),
    ]:
        with pytest.raises(FieldgenError, match=message):
            train(family, tmp_path, start_from=small_run, steps=1, **options)
    run = shutil.copytree(small_run, tmp_path / "run")
    with pytest.raises(FieldgenError, match="would replace the input"):
        train(small_family, run, start_from=run, steps=1, overwrite=True)


@pytest.mark.parametrize(("variable", "written"), [("../x", "_x"), ("x", "x_field"), ("a/b\n", "a_b_")])
def test_any_name_of_a_variable_can_be_written(small_run, skewed_fields, tmp_path, variable, written):
    folder = RunFolder(shutil.copytree(small_run, tmp_path / "run"))
    described = folder.read_description()
    described["family"]["variable"] = variable
    folder.describe(described)
    for name in ("s.nc", "s.zarr"):
        fieldgen.load(folder.path).save(skewed_fields(8), tmp_path / name, 1, steps=1, progress=False)
        with xr.open_dataset(tmp_path / name) as samples:
            assert list(samples) == [written]
