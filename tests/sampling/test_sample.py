import json

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.stats import skew

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core import devices
from fieldgen.datasets import open_fields
from fieldgen.evaluation import compare, copy_rate, melr
from fieldgen.fields import as_fields
from fieldgen.fields.subsets import spread_out
from fieldgen.training import train


@pytest.fixture(scope="module")
def generator(small_run):
    return fieldgen.load(small_run)


@pytest.fixture
def context(skewed_fields):
    coords = {"y": np.arange(12) * 0.5, "x": ("x", np.arange(16) * 0.5, {"units": "m"})}
    return xr.DataArray(
        skewed_fields(32, smoothness=0.9, seed=7), coords, ("time", "y", "x"), "ink", {"units": "kg"}
    )


@pytest.mark.filterwarnings("error")
def test_an_unseen_task_gets_its_spectrum_and_its_skew_in_new_fields(generator, context, skewed_fields):
    samples = generator.sample(context).values
    truth, other = (skewed_fields(256, smoothness=smoothness, seed=8) for smoothness in (0.9, 0.6))
    assert melr(samples, truth) < 0.15 < melr(samples, other) / 3
    assert samples.mean() == pytest.approx(truth.mean(), rel=0.05)
    assert skew(samples, None) > 0.5 * skew(truth, None)
    assert copy_rate(samples, context.values) == 0


def test_a_sample_depends_on_its_seed_and_index_alone(generator, small_run, context, monkeypatch):
    first = generator.sample(context, 7, seed=3)
    xr.testing.assert_identical(first, generator.sample(context, 7, seed=3))
    monkeypatch.setitem(devices._CELLS_AT_ONCE, "cpu", 12 * 16 * 2)
    np.testing.assert_allclose(fieldgen.load(small_run).sample(context, 5, seed=3), first[:5], atol=1e-4)
    assert not np.isin(generator.sample(context, 7, seed=4), first).all(axis=(1, 2)).any()


def test_order_axes_and_container_of_the_context_do_not_matter(generator, context):
    expected = generator.sample(context, 3)
    shuffled = context[::-1, ::-1].transpose("x", "time", "y")
    np.testing.assert_allclose(generator.sample(shuffled, 3), expected[:, ::-1], atol=1e-4)
    for same in (context.values.astype(np.float64), torch.tensor(context.values), context.chunk()):
        np.testing.assert_allclose(generator.sample(same, 3), expected, atol=1e-4)


def test_a_second_call_reuses_the_fit_until_the_context_or_an_option_changes(generator, context):
    first = generator.fit(context, steps=2)
    samples = first.sample(2)
    assert generator.fit(context.copy(), steps=2).survey is first.survey
    flipped = generator.sample(context[:, ::-1], 2, steps=2)
    assert generator.fit(context, steps=2).survey is first.survey
    xr.testing.assert_identical(flipped, samples[:, ::-1])
    context += 1
    assert float(generator.sample(context, 2, steps=2).mean()) > float(samples.mean()) + 0.8
    assert generator.fit(context, steps=2).survey is not generator.fit(context, steps=3).survey
    xr.testing.assert_identical(first.sample(2), samples)


def test_samples_follow_the_contexts_units(generator, context):
    expected, scaled = generator.sample(context, 64), generator.sample(1000 * context + 5000, 64)
    assert melr((scaled.values - 5000) / 1000, expected.values) < 0.08
    assert float(scaled.mean()) == pytest.approx(1000 * float(expected.mean()) + 5000, rel=0.01)


def test_the_reverse_sde_samples_the_same_distribution(generator, context):
    samples = generator.sample(context, 32, sampler="euler-maruyama", steps=150)
    assert float(samples.std()) == pytest.approx(float(context.std()), rel=0.3)
    assert "euler-maruyama" in samples.attrs["source"]


@pytest.mark.parametrize("given", ["c.npy", "c.nc", "c.zarr"])
@pytest.mark.parametrize("written", ["s.npy", "s.nc", "s.zarr"])
def test_files_in_and_out(cli, small_run, generator, context, tmp_path, given, written):
    source, out = tmp_path / given, tmp_path / written
    save = {".npy": lambda path: np.save(path, context), ".nc": context.to_netcdf}
    save.get(source.suffix, lambda path: context.to_zarr(path, zarr_format=2))(source)
    assert cli("sample", small_run, "--context", source, "-n", 3, "--seed", 2, "--out", out)[0] == 0
    found = np.load(out) if out.suffix == ".npy" else xr.load_dataarray(out)
    np.testing.assert_array_equal(found, generator.sample(context, 3, seed=2))
    if ".npy" not in (source.suffix, out.suffix):
        assert (found.name, found.attrs["units"], found["x"].attrs["units"]) == ("ink", "kg", "m")
        assert "Synthetic" in found.attrs["comment"]
        np.testing.assert_array_equal(found["y"], context["y"])


def test_a_task_as_context_leaves_out_its_references(cli, small_run, small_family, generator, tmp_path):
    out = tmp_path / "s.npy"
    options = "--context", small_family / "t", "--context-size", 8
    assert cli("sample", small_run, *options, "-n", 2, "--out", out)[0] == 0
    pool = fieldgen.datasets.open_family(small_family)["t"].pool
    np.testing.assert_array_equal(np.load(out), generator.sample(pool[spread_out(len(pool), 8)], 2))

    np.save(out, pool[:8])
    printed = cli("score", out, small_family / "t", *options, "--scores", "copy_rate", "--json")[1]
    assert json.loads(printed)["scores"][0]["value"] == 1 / 8


def test_an_output_is_kept_unless_overwrite_is_given_and_sampling_succeeds(generator, context, tmp_path):
    out = generator.save(context, tmp_path / "s.npy", 2, progress=False)
    with pytest.raises(FieldgenError, match="already exists"):
        generator.save(context, out, 3)
    with pytest.raises(FieldgenError, match="1 field"):
        generator.save(context[:1], out, 3, overwrite=True)
    assert len(np.load(out)) == 2
    assert len(np.load(generator.save(context, out, 3, overwrite=True, progress=False))) == 3
    assert [file.name for file in tmp_path.iterdir()] == ["s.npy"]


def spoil(values, place, value):
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values[0], "1 field"),
        (lambda values: values.ravel(), "no fields on a 2-D grid"),
        (lambda values: values[:, :2], "grid of 2×16"),
        (lambda values: np.stack([values] * 3, 1), "3 channels"),
        (lambda values: spoil(values, np.s_[:, 2, 9], np.nan), "32 NaN"),
        (
            lambda values: spoil(values, (4, 2, 9), np.inf),
            "infinite values, the first in field 4 at y=2, x=9",
        ),
        (lambda values: spoil(values, (7, 3, 3), -9999), "outlier -9999"),
        (lambda values: values[[0, 0]], "all the same"),
    ],
)
def test_a_bad_context_is_named(cli, small_run, context, tmp_path, change, message):
    np.save(tmp_path / "c.npy", change(context.values))
    status, _, error = cli("sample", small_run, "--context", tmp_path / "c.npy", "--out", tmp_path / "s.nc")
    assert status == 1
    assert message in error
    assert not (tmp_path / "s.nc").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"--context": "absent.nc"}, "absent.nc"),
        ({"--variable": "inc"}, "ink"),
        ({"--out": "s.csv"}, ".nc, .zarr, .npy"),
        ({"-n": 0}, "n is 0"),
        ({"-n": 10**9}, "10,000,000"),
        ({"--steps": 0}, "steps is 0"),
        ({"--context-size": 33}, "32 fields"),
    ],
)
def test_a_bad_option_is_named(cli, small_run, context, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    context.to_netcdf("c.nc")
    arguments = {"--context": "c.nc", "--out": "s.nc"} | options
    status, _, error = cli("sample", small_run, *(word for pair in arguments.items() for word in pair))
    assert status == 1
    assert message in error


def test_a_periodic_model_refuses_a_map(generator, context):
    with pytest.raises(FieldgenError, match="latitude and longitude"):
        generator.sample(context.rename(y="lat", x="lon").drop_attrs())


def test_an_unfamiliar_context_is_warned_of(generator, context, skewed_fields):
    with pytest.warns(UserWarning, match="spectrum has another shape"):
        generator.sample(np.random.default_rng(0).standard_normal((32, 12, 16)), 1)
    with pytest.warns(UserWarning, match="units are K, not kg"):
        generator.sample(context.assign_attrs(units="K"), 1)
    with pytest.warns(UserWarning, match="grid is 15×9, not 12×16"):
        assert generator.sample(skewed_fields(8, (15, 9)), 2).shape == (2, 15, 9)


@pytest.mark.filterwarnings("ignore:The context is far")
def test_named_channels_are_matched_and_a_mask_is_kept(make_family, context, tmp_path):
    def pair(fields):
        both = xr.concat([fields, 280 - 3 * fields], xr.DataArray(["dye", "heat"], dims="channel"))
        return both.transpose(..., "channel", "y", "x").where(np.arange(16) > 2)

    generator = fieldgen.load(
        train(make_family(False, pair), tmp_path / "run", model="whitened", steps=3, progress=False)
    )
    samples = generator.sample(pair(context).sel(channel=["heat", "dye"]), 32)
    assert (samples.isnull() == (samples["x"] < 1.5)).all()
    assert float(samples.sel(channel="heat").mean()) == pytest.approx(
        280 - 3 * float(context.mean()), abs=0.3
    )
    assert xr.corr(samples[:, 0], samples[:, 1]) < -0.3
    assert "not periodic" in compare(samples, samples.values, scores="jsd", resamples=0).scores.attrs["grid"]
    with pytest.warns(UserWarning, match="channels are heat, salt, not dye, heat"):
        generator.sample(pair(context).assign_coords(channel=["heat", "salt"]), 1)
    grouped = pair(context).assign_coords(channel=["a/dye", "a/heat"], units=("channel", ["kg", "K"]))
    written = xr.load_dataset(generator.save(grouped, tmp_path / "s.nc", 1, steps=2, progress=False))
    assert {name: each.attrs["units"] for name, each in written.items()} == {"a_dye": "kg", "a_heat": "K"}
    for variable in (None, ["a/dye", "a/heat"]):
        assert open_fields(tmp_path / "s.nc", variable)["channel"].values.tolist() == ["a/dye", "a/heat"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"n": 1e3}, "n is 1000.0"), ({"seed": 0.5}, "seed is 0.5"), ({"steps": 2.5}, "steps is 2.5")],
)
def test_counts_are_whole_numbers(generator, context, options, message):
    with pytest.raises(FieldgenError, match=message):
        generator.sample(context, **options)


def test_a_masked_arrays_fill_values_are_no_data(generator, context):
    gappy = context.where(context["x"] > 1).values
    masked = np.ma.masked_equal(np.nan_to_num(gappy, nan=-32767), -32767)
    for given in (masked, list(masked)):
        with pytest.raises(FieldgenError, match=f"has {masked.mask.sum()} NaN"):
            generator.sample(given, 2)


@pytest.mark.filterwarnings("ignore:The context is far")
def test_one_channel_of_several_keeps_its_name_and_units(generator, context, tmp_path):
    both = as_fields(xr.concat([context, context], xr.DataArray(["dye", "heat"], dims="channel")))
    one = both.drop_attrs().assign_coords(units=("channel", ["kg", "K"])).sel(channel="heat")
    written = xr.load_dataset(generator.save(one, tmp_path / "s.nc", 1, steps=2, progress=False))
    assert written["heat"].attrs["units"] == "K"
