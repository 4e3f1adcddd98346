"""The scripts on models and claims, at their smoke size."""

import importlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import zarr

import fieldgen
from fieldgen.datasets import open_family
from fieldgen.diffusion._samplers import multistep
from fieldgen.evaluation import melr
from fieldgen.models.registry import MODELS
from fieldgen.models.run_folder import RunFolder
from fieldgen.reporting import score_run
from fieldgen.training import _train, train

SCRIPTS = Path(__file__).parents[2] / "evaluation"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(_train, "_VALIDATION_QUERIES", 1)
    yield importlib.import_module
    # A study registers a model of its own on import, which later tests must not find.
    if MODELS.pop("aided", None):
        for name in ("_aids", "models_table"):
            sys.modules.pop(name, None)


@pytest.fixture
def smoke(script, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [str(SCRIPTS / f"{name}.py"), "--smoke", *map(str, arguments)])
        script(name).main()
        return capsys.readouterr().out

    return run


def test_the_table_resumes_and_has_a_row_for_each_model(script, smoke, small_family, tmp_path):
    family = shutil.copytree(small_family, tmp_path / "family.zarr")
    zarr.open_group(family).attrs["quantity"] = "vorticity"
    options = "--family", family, "--work", tmp_path, "--only", "kernel"
    twins = smoke("models_table", *options).partition("## The twin test")[2]
    own, negated = map(float, twins.partition("| kernel |")[2].split("|")[:2])
    assert negated * own < 0
    (scores,) = tmp_path.rglob("*.csv")
    written = scores.stat().st_mtime_ns
    names = "whitened-aids", "icl", "icl+aids", "untrained"
    printed = smoke("models_table", *options, *names)
    assert scores.stat().st_mtime_ns == written
    assert all(printed.count(f"\n| {name} |") == 3 for name in names)  # scores, twins and cost
    assert all(f"*{name}*" in printed for name in ("true fields", "context, copied", "Gaussian"))


def test_kept_scores_give_another_machine_the_table_with_no_run(smoke, small_family, tmp_path):
    options = (
        "--family",
        small_family,
        "--scores",
        tmp_path / "scores",
        "--only",
        "kernel",
        "--again",
        "kernel",
    )
    first = smoke("models_table", *options, "--work", tmp_path / "here")
    second = smoke("models_table", *options, "--work", tmp_path / "there")
    assert "| kernel | 1 |" in first.partition("## Seeds")[2]
    assert second.partition("Each model")[2] == first.partition("Each model")[2]
    assert not list((tmp_path / "there").rglob("kernel*"))


def test_whitened_coordinates_alone_leave_a_rivals_samples_as_they_were(script, small_family, tmp_path):
    aids, family = script("_aids"), open_family(small_family)
    run = train(family, tmp_path / "run", model="cond", steps=10, settings={"widths": [8]}, progress=False)
    aided = aids.with_aids(run, family, tmp_path / "aided", **aids.NO_AIDS)
    guided = aids.with_aids(run, family, tmp_path / "guided", drift="off")
    plain, same, other = (
        fieldgen.load(each).sample(family["t"].context(8), 2, steps=100).values
        for each in (run, aided, guided)
    )
    assert np.std(same - plain) < 0.02 * plain.std() < np.std(other - plain)


@torch.no_grad()
def test_on_a_region_whitened_coordinates_only_rotate_a_rivals_noise(script, make_family, tmp_path):
    aids, family = script("_aids"), open_family(make_family(periodic=False))
    with torch.enable_grad():
        run = train(
            family, tmp_path / "run", model="cond", steps=10, settings={"widths": [8]}, progress=False
        )
    model, _ = RunFolder(aids.with_aids(run, family, tmp_path / "aided", **aids.NO_AIDS)).load()
    context = torch.tensor(family["t"].context(8).values)[None, :, None]
    reading, noise = model.read(context), torch.randn(context.shape, generator=torch.manual_seed(0))
    rotated = reading.rival_modes.fields(reading.latent_modes.of(noise))
    aided = reading.frame.decode(multistep(model.denoiser(reading), lambda: noise, 100))
    plain = reading.rival.frame.decode(multistep(model.rival.denoiser(reading.rival), lambda: rotated, 100))
    assert (aided - plain).std() < 0.02 * plain.std()
    with pytest.raises(ValueError, match="rain"):
        model.read(context.clamp_min(context.median()))


def test_rivals_and_the_gaussian_get_the_seasons_that_our_model_gets(script, make_family, tmp_path):
    def dated(fields):
        times = pd.date_range("2000", periods=len(fields), freq="MS")
        cycle = 30 * np.cos(2 * np.pi * times.month.values / 12)[:, None, None]
        return fields.copy(data=fields.values + cycle).assign_coords(time=("sample", times))

    family, table = make_family(periodic=False, change=dated), script("models_table")
    family, size = open_family(family), replace(table.SIZES["smoke"], context=48, samples=48)
    errors = {}
    for name in ("cond", "cond+aids"):
        rows = table.score(name, table.run_of(name, 0, family, size, tmp_path), family, size)
        errors[name] = rows.query("score == 'jsd'").groupby("generator")["value"].mean()
    assert errors["cond+aids"]["generated"] < errors["cond"]["generated"] / 3
    assert errors["cond"][["aided", "gaussian"]].max() < errors["cond"]["generated"] / 3


def test_verdicts_follow_the_numbers(script):
    errors = {"icl": [1, 2], "cond": [3, 4], "sno": [2.5, 5]}
    rows = {
        (split, model, task): {"melr_weighted": error, "jsd": error if model != "sno" else error - 2}
        for split in ("ood_high", "test")
        for model in errors
        for task, error in enumerate(errors[model])
    }
    scores, table = pd.DataFrame(rows).T.rename_axis(["split", "model", "task"]), script("_models_report")
    verdicts = table.verdicts(scores, True, "")
    assert verdicts["lowest in the paper"].tolist() == ["cond", "icl", "icl", "icl"]
    assert [text[:9] for text in verdicts["verdict"]] == ["did not h", "undecided", "held", "undecided"]
    assert "**did not hold**" in table.conclusion(verdicts, True)
    pairs = script("_claims").verdict_over_pairs
    assert [pairs([1, 5], rival)[:4] for rival in ([2, 6.1], [0, 4.1], [2, 4])] == ["held", "did ", "unde"]


def test_intervals_and_rankings_follow_the_contexts(script):
    errors = {"readout": [1, 3, 11, 13], "icl": [2, 6, 22, 26.0], "cond": [3, 1, 13, 12]}
    index = pd.MultiIndex.from_product(
        [["test"], list(errors), ["a", "b"], [0, 1], [0]], names=["split", "model", "task", "context", "seed"]
    )
    scores = pd.DataFrame({"jsd": np.concatenate(list(errors.values())), "copy_rate": 0.0}, index)
    report = script("_models_report")
    assert report.mean_table(scores)["JSD"][0] == "7 ± 1.4"
    assert report.ranking(scores, ["icl"])["JSD"].item() == "0.50 of icl"
    assert report.ranking(scores, ["icl", "cond"])["JSD"].item() == "0.97 of cond, within the noise"
    assert report.seed_table(scores).empty

    # A second seed of the rival beats ours, though their mean is behind on every context.
    again = scores.query("model == 'icl'").rename({0: 1}, level="seed") * 0.4
    both = pd.concat([scores, again])
    assert report.mean_table(both)["JSD"][1] == "9.8 ± 2"
    assert report.ranking(both, ["icl"])["JSD"].item() == "0.71 of icl, within the noise"
    assert report.seed_table(both)["JSD"].tolist() == pytest.approx([14, 5.6])


def test_the_spheres_true_score_is_the_limit_of_the_estimate(script, smoke):
    torch.manual_seed(0)
    error = script("claims_manifolds").squared_error
    assert error(20_000, 2) < min(0.03, error(20, 2) / 10)
    assert "bound's slope" in smoke("claims_manifolds")


def test_claims_on_turbulence(script, smoke, small_family, tmp_path):
    family = shutil.copytree(small_family, tmp_path / "family.zarr")
    zarr.open_group(family).attrs["quantity"] = "vorticity"
    assert "3 tasks of 8 fields beat 2 of 64" in smoke(
        "claims_turbulence", "--family", family, "--work", tmp_path
    )


def test_a_study_gets_the_scores_of_evaluate(script, small_family, small_run):
    scores, family = script("_scores"), open_family(small_family)
    generator, trial = scores.Watched(small_run), scores.trial_of(4, 6, steps=2)
    table = scores.score_tasks(generator, family, [family["t"]], trial)
    expected = score_run(small_run, family, context_size=4, samples=6, steps=2).query("scope == 'task'")
    pd.testing.assert_frame_equal(table, expected)
    cases = scores.score_cases(generator.sample, family, trial, ["melr", "texture_error"])
    both = cases.merge(table, on=["task", "generator", "score"])
    assert len(both) == 8
    assert both["value_x"].tolist() == pytest.approx(both["value_y"].tolist(), nan_ok=True)
    assert melr(generator.samples(trial, family["t"]), family["t"].reference) == pytest.approx(
        table.query("generator == 'generated' and score == 'melr'")["value"].item()
    )


@pytest.mark.parametrize(("flags", "folder"), [([], "out/results"), (["--save"], "evaluation/results")])
def test_tracked_results_are_replaced_only_on_request(script, monkeypatch, tmp_path, flags, folder):
    results = script("_results")
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "evaluation" / "study.py"), *flags])
    results.study_parser("").parse_args()
    results.publish("Title")
    assert list(tmp_path.rglob("*.md")) == [tmp_path / folder / "study.md"]


def test_claims_on_quickdraw(smoke, tmp_path):
    np.save(tmp_path / "static.npy", np.random.default_rng(0).integers(256, size=(48, 784), dtype=np.uint8))
    printed = smoke("claims_quickdraw", "--data", tmp_path)
    assert "| Witnesses beat the whole set |" in printed
    assert "nan" not in printed
