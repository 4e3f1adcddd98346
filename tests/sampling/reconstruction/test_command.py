import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import LocalCluster

from fieldgen.evaluation import crps
from fieldgen.sampling.reconstruction import _members


@pytest.fixture
def reconstruct(cli, weather, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weather[:16].to_netcdf("context.nc")
    weather[::-1].to_netcdf("truth.nc")
    weather[16:].where(weather.longitude % 3 > 0).to_netcdf("gaps.nc")
    return lambda words: cli("reconstruct", "--context", "context.nc", "-n", 3, *words.split())


def test_the_file_and_the_report_hold_the_same_members(reconstruct, weather):
    status, printed, error = reconstruct(
        "--observed gaps.nc --out a.nc --truth truth.nc --report r --steps 2"
    )
    assert status == 0, error
    written = xr.load_dataset("a.nc")
    assert written.t2m.dims == ("case", "member", "y", "x")
    assert (written.time.values == weather.time.values[16:]).all()
    assert (written.Conventions, written.t2m_spread.units) == ("CF-1.8", "K")
    assert "Synthetic" in written.comment
    np.testing.assert_allclose(written.t2m_mean, written.t2m.mean("member"), atol=1e-4)
    np.testing.assert_allclose(written.t2m_spread, written.t2m.astype(float).std("member", ddof=1), atol=1e-4)
    scores = pd.read_csv("r/scores.csv").set_index(["generator", "score"])["value"]
    expected = crps(written.t2m.values, weather.values[16:, ::-1], where=weather.longitude.values % 3 == 0)
    assert scores["generated", "crps"] == pytest.approx(expected, rel=1e-4)
    assert scores["kriging", "crps"] < scores["context", "crps"]
    assert f"CRPS is {expected:.3f}" in printed


def test_without_a_truth_observations_are_held_back(reconstruct, weather, tmp_path):
    weather[16:, ::2, ::2].to_dataframe().to_csv("stations.csv")
    status, _, error = reconstruct("--observed stations.csv --report r --method kriging")
    assert status == 0, error
    scores = pd.read_csv("r/scores.csv").set_index(["generator", "score"])["value"]
    # Stations that the members had seen would be matched to within 2% of the spread.
    assert 0.2 < scores["kriging", "ensemble_mean_error"] / weather.std() < 1.5
    assert "held back" in (tmp_path / "r" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_channels_are_streamed_in_pieces(reconstruct, krige, weather, monkeypatch, name):
    both = xr.Dataset(
        {"t2m": weather, "msl": (weather[::-1].drop_vars("time") * 360).assign_attrs(units="Pa")}
    )
    both.isel(time=slice(16)).to_netcdf("context.nc")
    whole = krige(xr.load_dataarray("gaps.nc"), both.isel(time=slice(16)).to_dataarray("channel"), n=3)
    monkeypatch.setitem(_members._VALUES_A_BATCH, "cpu", 2 * 2 * 96)
    status, _, error = reconstruct(
        f"--observed gaps.nc --variable t2m --variable msl --method kriging --out {name}"
    )
    assert status == 0, error
    written = xr.load_dataset(name)
    assert (written.msl.units, written.msl_mean.dims) == ("Pa", ("case", "y", "x"))
    np.testing.assert_allclose(written.msl, whole.sel(channel="msl"), rtol=1e-4)


def test_a_cluster_gives_the_same_members(reconstruct, monkeypatch):
    monkeypatch.setitem(_members._VALUES_A_BATCH, "cpu", 6 * 96)
    assert reconstruct("--observed gaps.nc --steps 1 --out here.nc")[0] == 0
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        words = f"--observed gaps.nc --steps 1 --out there.nc --scheduler {cluster.scheduler_address}"
        status, _, error = reconstruct(words)
        assert status == 0, error
        assert cluster.scheduler.n_tasks > 2
    xr.testing.assert_identical(xr.load_dataset("there.nc"), xr.load_dataset("here.nc"))


@pytest.mark.parametrize(
    ("change", "redrawn"), [("", [2]), ("--seed 1", [0, 1, 2]), ("--noise 0.1", [0, 1, 2]), ("case", [1, 2])]
)
def test_it_resumes_from_the_finished_cases_of_the_same_job(
    reconstruct, tmp_path, monkeypatch, change, redrawn
):
    monkeypatch.setitem(_members._VALUES_A_BATCH, "cpu", 3 * 96)
    draw, drawn, words = _members.Members.draw, [], "--observed gaps.nc --method kriging --out"

    def interrupted(members, piece):
        drawn.extend(piece.cases)
        if len(drawn) == 3:
            raise KeyboardInterrupt
        return draw(members, piece)

    monkeypatch.setattr(_members.Members, "draw", interrupted)
    assert reconstruct(f"{words} resumed.nc")[0] != 0
    if change == "case":
        gaps, change, words = xr.load_dataarray("gaps.nc"), "", words.replace("gaps", "other")
        gaps[1] += 1
        gaps.to_netcdf("other.nc")
    assert reconstruct(f"{words} resumed.nc {change}")[0] == 0
    assert drawn[3:] == redrawn
    assert reconstruct(f"{words} whole.nc {change}")[0] == 0
    xr.testing.assert_identical(xr.load_dataset("resumed.nc"), xr.load_dataset("whole.nc"))
    assert not list(tmp_path.glob("*fieldgen*"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "nowhere to write"),
        ("--out a.csv", "End its name in .nc or .zarr"),
        ("--out a.nc --truth truth.nc", "Add --report"),
        ("--out r/a.nc --report r", "would hold the other"),
        ("--out a.nc --report r --truth context.nc", "no field at 2020-01-29"),
    ],
)
def test_a_faulty_command_writes_nothing(reconstruct, tmp_path, words, cause):
    status, _, error = reconstruct(f"--observed gaps.nc {words}")
    assert (status, cause in error) == (1, True), error
    assert {path.name for path in tmp_path.iterdir()} == {"context.nc", "truth.nc", "gaps.nc"}
