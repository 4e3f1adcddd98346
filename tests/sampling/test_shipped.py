"""The shipped model reads its context, on any grid."""

from types import SimpleNamespace
from unittest.mock import Mock

import dask.array
import numpy as np
import pytest
import torch
import xarray as xr
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter
from scipy.stats import skew

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core import devices
from fieldgen.datasets import build_navier_stokes, open_family, open_fields
from fieldgen.evaluation import copy_rate, enstrophy_flux, melr, texture_error
from fieldgen.models import Layout, load_model
from fieldgen.models.run_folder import find_run
from fieldgen.reporting import showcase
from fieldgen.solvers import equations
from fieldgen.training import train

QUICK = {"periodic": True, "steps": 2}


@pytest.fixture(scope="module")
def shipped():
    return fieldgen.load()


def test_it_is_small_enough_to_ship():
    assert find_run(None).weights.stat().st_size < 10e6


def test_twins_with_one_spectrum_get_their_own_fluxes(shipped, tmp_path):
    spec = {"splits": {"test": {"viscosities": [5e-3], "pool": 8, "reference": 24}}}
    task = open_family(build_navier_stokes(tmp_path / "f.zarr", spec=spec, progress=False)).split("test")[0]
    flow = task.context(8).values
    true = enstrophy_flux(flow).values
    turns = np.fft.rfft2(np.random.default_rng(0).standard_normal(flow.shape))
    gaussian = np.fft.irfft2(np.fft.rfft2(flow) * turns / np.abs(turns))
    for context, expected in ((flow, 1), (-flow, -1), (gaussian, 0)):
        samples = shipped.sample(context, 32, periodic=True, steps=8).values
        assert enstrophy_flux(samples).values @ true / (true @ true) == pytest.approx(expected, abs=0.35)
        assert melr(samples, task.reference.values, weighted=True) < 0.25
        assert copy_rate(samples, context) == 0
        assert samples.var() == pytest.approx(context.var(), rel=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_samples_take_the_contexts_skew(shipped, skewed_fields, sign):
    context = sign * skewed_fields(8, (16, 20))
    samples = shipped.sample(context, 32, periodic=True, steps=6).values
    assert skew(samples, None) == pytest.approx(skew(context, None), rel=0.4)


def test_masks_constant_cells_and_many_channels_are_kept(shipped, skewed_fields):
    context = skewed_fields(10, (17, 22)).reshape(2, 5, 17, 22)
    context[:, :, :4, :5], context[:, 1, 10:, 15:] = np.nan, 7
    samples = shipped.sample(context, 3, periodic=False, steps=1).values
    np.testing.assert_array_equal(np.isnan(samples), np.isnan(context[[0, 0, 0]]))
    np.testing.assert_allclose(samples[:, 1, 10:, 15:], 7)
    assert samples[:, 0, 10:, 15:].std(0).min() > 0


@pytest.mark.parametrize(
    ("part", "said", "periodic"),
    [
        (np.s_[:], "taken as periodic", 1),
        (np.s_[:, :16], "along x alone", 0),
        (np.s_[:, :16, :16], "region", 0),
    ],
)
def test_it_judges_the_edges_and_says_so(shipped, skewed_fields, part, said, periodic):
    with pytest.warns(UserWarning, match=said):
        samples = shipped.sample(skewed_fields(8, (24, 24), smoothness=2)[part], 1, steps=1)
    assert samples.attrs["periodic"] == periodic


@pytest.mark.filterwarnings("error:The context does not say")
def test_a_task_says_whether_it_wraps(shipped, make_family):
    family = make_family(periodic=False)
    for context in (open_family(family)["t"].context(4), open_fields(family / "t")[:4]):
        assert shipped.sample(context, 1, steps=1).attrs["periodic"] == 0


def test_a_sample_does_not_depend_on_its_batch(shipped, skewed_fields, monkeypatch):
    context = skewed_fields(4, (16, 16))
    first = shipped.sample(context, 5, **QUICK)
    monkeypatch.setitem(devices._CELLS_AT_ONCE, "cpu", 2 * 16 * 16)
    np.testing.assert_allclose(shipped.sample(context, 3, **QUICK), first[:3], atol=2e-3)


def test_a_flow_without_divergence_stays_so_and_keeps_its_mean(shipped):
    stream = gaussian_filter(np.random.default_rng(0).normal(size=(6, 16, 20)), (0, 2, 2), mode="wrap")

    def slope(field, axis):
        return np.roll(field, -1, axis) - np.roll(field, 1, axis)

    context = np.stack([slope(stream, 1) + 0.5, -slope(stream, 2)], 1)
    samples = shipped.sample(context, 4, quantity="velocity", **QUICK)
    u, v = samples.values.swapaxes(0, 1)
    assert (slope(u, 2) + slope(v, 1)).std() < 1e-4 * (slope(v, 2) - slope(u, 1)).std()
    assert (u.mean(), samples.attrs["quantity"]) == (pytest.approx(0.5, abs=1e-4), "velocity")


def test_tuning_changes_one_call_and_is_undone_where_it_harms(shipped, monkeypatch):
    shifts = np.random.default_rng(0).integers(16, size=(8, 2))
    tile = np.kron(np.random.default_rng(1).normal(size=(4, 4)), np.ones((4, 4)))
    context = np.stack([np.roll(tile, shift, (0, 1)) for shift in shifts])
    plain = shipped.sample(context, 2, **QUICK)
    assert not np.allclose(shipped.sample(context, 2, tune=4, **QUICK), plain, atol=1e-3)
    monkeypatch.setattr("fieldgen.models.readout.operator.REFINING_RATE", -1.0)
    np.testing.assert_allclose(shipped.sample(context, 2, tune=5, **QUICK), plain, atol=1e-5)


def test_a_context_that_it_cannot_serve_gets_a_warning(shipped):
    spikes = np.random.default_rng(0).standard_cauchy((16, 16, 16))
    with pytest.warns(UserWarning, match="intermittent than the samples.*--tune"):
        shipped.sample(spikes, 32, periodic=True, steps=1)


def test_a_context_too_large_for_memory_is_refused_before_it_is_read(shipped, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    values = dask.array.zeros((400_000, 1024, 1024), np.float32, chunks=(100, -1, -1))
    huge = xr.DataArray(values, dims=("sample", "y", "x"))
    with pytest.raises(FieldgenError, match="of memory"):
        shipped.sample(huge, 1, periodic=True)


def test_the_command_needs_no_run(cli, skewed_fields, tmp_path):
    np.save(tmp_path / "in.npy", skewed_fields(2, (16, 24)))
    words = ["--context", tmp_path / "in.npy", "-n", 3, "--steps", 1, "--no-periodic"]
    assert cli("sample", *words, "--out", tmp_path / "out.nc")[0] == 0
    assert xr.load_dataarray(tmp_path / "out.nc").shape == (3, 16, 24)


def test_training_continues_from_it(small_family, tmp_path):
    run = train(small_family, tmp_path / "run", start_from="shipped", steps=1, progress=False)
    before, after = (find_run(one).load()[0].state_dict() for one in (None, run))
    assert 0 < max(float((after[name] - before[name]).abs().max()) for name in before) < 0.01
    assert find_run(run).read_description()["training"]["learning_rate"] == 0.001


def test_the_demos_picture_shows_new_fields_like_the_given_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(showcase, "_KINDS", dict(list(showcase._KINDS.items())[:1]))
    monkeypatch.setattr(showcase, "draw_rows", draw := Mock(wraps=showcase.draw_rows))
    showcase.showcase(tmp_path / "unseen.png")
    given, new = draw.call_args.args[0]["Kuramoto–Sivashinsky"].values()
    assert new.std() == pytest.approx(given.std(), rel=0.2)
    assert copy_rate(new, given, periodic=True) == 0
    assert imread(tmp_path / "unseen.png").std() > 0.1


def test_no_sample_of_patchy_rain_runs_away(skewed_fields):
    rain = np.maximum(skewed_fields(8, (16, 20), 1.5) - 1.8, 0) ** 2
    model = load_model(None).serving(Layout(channels=1, shape=(16, 20), periodic=True), (True, True))
    with torch.no_grad():
        reading = model.read(torch.from_numpy(rain)[None, :, None])
        noise = torch.randn(1, 64, 1, 16, 20, generator=torch.Generator().manual_seed(0))
        latents = model.sampler(reading, "multistep", 8)(lambda: noise)
    strongest = reading.frame.examples.square().mean((2, 3)).max()
    assert latents.square().mean((2, 3, 4)).max() < 1.5**2 * strongest


def test_smooth_fields_keep_their_spread(shipped):
    context = gaussian_filter(np.random.default_rng(0).normal(size=(16, 48, 48)), (0, 4, 4))[:, :16, :16]
    assert shipped.sample(context, 64, periodic=False, steps=4).values.std() == pytest.approx(
        context.std(), rel=0.2
    )


def test_the_frames_of_a_trajectory_serve_as_well_as_independent_fields(shipped):
    """The cells move little from frame to frame, which must not pass for a pattern that is tied to places."""
    start = 0.2 * np.random.default_rng(0).standard_normal((24, 24), np.float32)
    frames = equations.kuramoto_sivashinsky(length=21.0).trajectory(start, 60 + 0.7 * np.arange(700))
    samples = shipped.sample(frames[:96], 32, periodic=True, steps=4)
    assert texture_error(samples, frames[200::6], periodic=True) < 0.8
