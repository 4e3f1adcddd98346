import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import fieldgen
from fieldgen import FieldgenError
from fieldgen.core import devices
from fieldgen.fields.cadence import Cadence
from fieldgen.models.readout.frame import FittedFrame
from fieldgen.sampling.sequences import Step

pytestmark = pytest.mark.filterwarnings("ignore:The model does not serve", "ignore:The context.*edges")
GRID = {"lat": np.linspace(46, 43.5, 6), "lon": np.linspace(2, 5.5, 8)}
FAST = {"steps": 2}


def persistent(count, memory=0.8, shape=(6, 8), seed=0):
    """Smooth fields of unit variance, whose correlation at lag k is memory ** k."""
    noise = np.random.default_rng(seed).standard_normal((count + 50, *shape))
    fields = lfilter([1], [1, -memory], gaussian_filter(noise, (0, 1, 1), mode="wrap"), axis=0)[50:]
    return (fields / fields.std()).astype(np.float32)


def dated(values, times):
    attrs = {"units": "degC", "standard_name": "air_temperature"}
    return xr.DataArray(values, {"time": times, **GRID}, ("time", "lat", "lon"), "tas", attrs)


def correlation(sequences, lag):
    values = np.asarray(sequences) - np.mean(np.asarray(sequences), (0, 1))
    return (values[:, lag:] * values[:, :-lag]).mean() / values.var()


def step_of(runs, wraps=(True, True)):
    runs = torch.from_numpy(np.asarray(runs, np.float32))[:, :, None]
    frame = FittedFrame(runs.flatten(0, 1)[None, :: max(1, runs.shape[:2].numel() // 256)], wraps)
    return Step(frame, list(runs.numpy())), frame


def run(step, length, random):
    state = step.begin(random)
    return np.stack([step.noise(state := step.advance(state, random)) for _ in range(length)])


@pytest.fixture(scope="module")
def generator():
    return fieldgen.load()


@pytest.fixture(scope="module")
def spring():
    return dated(10 + persistent(50), pd.date_range("2001-03-01 12:00", periods=50))


def test_a_long_run_is_standard_normal_noise_with_the_records_memory():
    step, frame = step_of(persistent(800)[None], (False, False))
    noise = run(step, 3650, np.random.default_rng(0))
    for part in (noise[:1800], noise[-1800:]):
        assert part.mean() == pytest.approx(0, abs=0.05)
        np.testing.assert_allclose(np.cov(part.reshape(1800, -1).T), np.eye(48), atol=0.25)
        assert part.var() == pytest.approx(1, abs=0.05)
    fields = frame.decode(torch.from_numpy(noise)[None])
    assert [correlation(fields, lag) for lag in (1, 5)] == pytest.approx([0.8, 0.8**5], abs=0.05)


def test_seasons_differ_from_each_other_as_the_records_do():
    levels = np.random.default_rng(1).standard_normal((30, 1, 1, 1))
    record = persistent(30 * 90, 0.3).reshape(30, 90, 6, 8) + 0.4 * levels
    (step, frame), random = step_of(record), np.random.default_rng(0)
    fields = frame.decode(
        torch.from_numpy(np.stack([run(step, 90, random) for _ in range(30)]).reshape(1, -1, 1, 6, 8))
    )
    assert float(fields.view(30, -1).mean(1).std()) == pytest.approx(record.mean((1, 2, 3)).std(), rel=0.3)


@pytest.mark.parametrize("wraps", [True, False])
def test_the_step_finds_a_motion_and_carries_a_start_along(wraps):
    wide = persistent(24, 0.95, (32, 96) if not wraps else (24, 32))
    moving = np.stack(
        [np.roll(field, (-time, 2 * time), (0, 1))[:24, :32] for time, field in enumerate(wide)]
    )
    step, _ = step_of(moving[None, :20], (wraps, wraps))
    np.testing.assert_allclose(step.motion, [-1, 2], atol=0.1)
    anomalies = step.anomalies.of(moving[:, None])
    forecast = step.expected([step.advance(step.after(anomalies[20:23], None), None)])
    assert np.corrcoef(forecast.ravel(), anomalies[23].ravel())[0, 1] > 0.6


def test_breaks_are_never_taken_for_steps():
    def runs(**coords):
        count = len(next(iter(coords.values())))
        labels = {name: ("sample", values) for name, values in coords.items()}
        return [list(each) for each in Cadence.of(xr.DataArray(np.zeros(count), labels, "sample")).runs]

    two = [list(range(10)), list(range(10, 20))]
    winters = pd.date_range("2001-02-19", periods=10).append(pd.date_range("2001-12-01", periods=10))
    assert runs(time=winters) == two
    assert runs(time=winters[::-1]) == [two[1][::-1], two[0][::-1]]
    assert runs(time=np.arange(20, dtype=np.float32) / 10, trajectory=np.arange(20) // 10) == two
    assert runs(time=np.arange(20) % 10) == two
    assert runs(time=pd.date_range("2001", periods=20, freq="MS") + pd.Timedelta(days=14)) == [
        list(range(20))
    ]


def test_a_season_has_real_times_and_the_cycle_and_memory_of_its_record(generator):
    times = xr.date_range("2001-01-01 12:00", periods=720, calendar="360_day", use_cftime=True)
    cycle = -8 * np.cos(2 * np.pi * np.arange(720) / 360)
    context = dated(persistent(720) + cycle[:, None, None].astype(np.float32), times)
    springs = generator.sample(context, 4, season="MAM", length=90, **FAST)
    assert springs.sizes == {"sample": 4, "time": 90, "lat": 6, "lon": 8}
    assert springs.indexes["time"].equals(times[60:150]) or springs.indexes["time"].equals(times[420:510])
    np.testing.assert_array_equal(springs.lat, GRID["lat"])
    anomalies = springs.values - cycle[60:150, None, None]
    assert np.abs(anomalies.reshape(4, 3, -1).mean((0, 2))).max() < 0.6
    assert correlation(anomalies, 1) == pytest.approx(0.8, abs=0.1)


def test_a_forecast_continues_its_start_and_spreads(generator, spring):
    start = dated(10 + persistent(3, seed=5), pd.date_range("2003-03-10 12:00", periods=3))
    forecast = generator.sample(spring, 24, length=8, start=start, **FAST)
    assert forecast.indexes["time"].equals(pd.date_range("2003-03-13 12:00", periods=8))
    likeness = [
        np.corrcoef(day.mean("sample").values.ravel(), start[-1].values.ravel())[0, 1]
        for day in (forecast[:, 0], forecast[:, -1])
    ]
    assert likeness[0] > 0.8 > likeness[1]
    assert forecast[:, 0].std("sample").mean() < 0.8 * forecast[:, -1].std("sample").mean()
    in_kelvin = (start[:, ::-1] + 273.15).assign_attrs(units="K")
    np.testing.assert_allclose(
        generator.sample(spring, 2, length=8, start=in_kelvin, **FAST), forecast[:2], atol=0.02
    )


def test_files_hold_the_same_sequences_whatever_the_batch(generator, spring, cli, tmp_path, monkeypatch):
    expected = generator.sample(spring, 2, length=7, start=spring[10], **FAST)
    spring.to_netcdf(tmp_path / "context.nc")
    spring[10].to_netcdf(tmp_path / "start.nc")
    flags = ["--context", tmp_path / "context.nc", "--start", tmp_path / "start.nc", "--steps", 2]
    assert cli("sample", *flags, "--length", 7, "-n", 2, "--out", tmp_path / "out.nc")[0] == 0
    with xr.open_dataarray(tmp_path / "out.nc") as written:
        assert (written.attrs["units"], xr.infer_freq(written.time)) == ("degC", "D")
        xr.testing.assert_allclose(written, expected, atol=1e-3)
    monkeypatch.setitem(devices._CELLS_AT_ONCE, "cpu", 3 * 48)
    fieldgen.load().save(spring, tmp_path / "out.npy", 2, length=7, start=spring[10], **FAST)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-3)


def test_a_bare_start_is_stored_as_its_context_is(generator, spring):
    expected = generator.sample(spring, 1, length=1, start=spring[-2:], **FAST)
    bare = generator.sample(spring, 1, length=1, start=spring[-2:].values, season="March", **FAST)
    np.testing.assert_allclose(bare, expected, atol=1e-3)


def test_the_joins_of_unlabelled_trajectories_are_no_steps(generator):
    parts = np.stack([persistent(8, 0.98, seed=seed) for seed in range(8)])
    labelled = xr.DataArray(parts, dims=("trajectory", "time", "y", "x"))
    changes = [
        np.square(generator.sample(context, 2, length=20, periodic=True, **FAST).diff("time")).mean()
        for context in (labelled, np.concatenate(parts))
    ]
    assert changes[1] < 2 * changes[0]  # Taken for steps, the joins would make it seven times as great.


def test_a_trained_run_continues_bare_arrays(small_run):
    context = np.exp(0.6 * persistent(40, 0.9, (12, 16)))
    forecast = fieldgen.load(small_run).sample(context, 8, length=2, start=context[-2:], steps=4)
    assert forecast.dims == ("sample", "time", "y", "x")
    assert np.corrcoef(forecast[:, 0].mean("sample").values.ravel(), context[-1].ravel())[0, 1] > 0.6


def test_what_is_no_sequence_is_refused_with_the_cause(generator, spring):
    def refused(cause, context=spring, **options):
        with pytest.raises(FieldgenError, match=cause):
            generator.sample(context, 1, **{"length": 2, **FAST, **options})

    refused("grid of 6×7", start=spring[..., 1:])
    refused("another grid", start=spring.assign_coords(lon=spring.lon + 1))
    refused("lacks values", start=spring.where(spring.lon > 2))
    refused("several trajectories", start=spring.expand_dims(member=2))
    refused("calendar is noleap", start=spring.convert_calendar("noleap"))
    refused("not in the season", start=spring[:3], season="April")
    refused("Give --length", start=spring, length=None)
    refused("length is 0", length=0)
    refused("5 pair", spring[:6])
    refused("uneven", spring[np.cumsum([0, *[1, 2, 3] * 6])])
    refused("no order", spring.rename(time="member").assign_coords(member=np.arange(50)))
    refused("no order", np.random.default_rng(0).permutation(spring.values))
