import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import LocalCluster

from fieldgen.core.checkpoints import Checkpoints
from fieldgen.evaluation import crps

MANY = 200
"""So many members of a case take two pieces."""


@pytest.fixture
def reconstruct(cli, weather, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weather[:16].to_netcdf("context.nc")
    weather[::-1].to_netcdf("truth.nc")
    weather[16:].where(weather.longitude % 3 > 0).to_netcdf("gaps.nc")
    return lambda words: cli(
        "reconstruct", "--context", "context.nc", *f"{words} {'-n 3' * ('-n ' not in words)}".split()
    )


def test_the_file_and_the_report_hold_the_same_members(reconstruct, weather):
    status, printed, error = reconstruct(
        "--observed gaps.nc --out a.nc --truth truth.nc --report r --steps 2"
    )
    assert status == 0, error
    written = xr.load_dataset("a.nc")
    assert written.t2m.dims == ("case", "member", "latitude", "longitude")
    assert (written.time.values == weather.time.values[16:]).all()
    assert (written.Conventions, written.t2m_spread.units) == ("CF-1.8", "K")
    assert "Synthetic" in written.comment
    np.testing.assert_allclose(written.t2m_mean, written.t2m.mean("member"), atol=1e-4)
    np.testing.assert_allclose(written.t2m_spread, written.t2m.astype(float).std("member", ddof=1), atol=1e-4)
    scores = pd.read_csv("r/scores.csv").set_index(["generator", "score"])["value"]
    expected = crps(written.t2m.values, weather.values[16:], where=weather.longitude.values % 3 == 0)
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
def test_channels_are_streamed_in_pieces(reconstruct, krige, weather, name):
    both = xr.Dataset(
        {"t2m": weather, "msl": (weather[::-1].drop_vars("time") * 360).assign_attrs(units="Pa")}
    )
    both.isel(time=slice(16)).to_netcdf("context.nc")
    whole = krige(xr.load_dataarray("gaps.nc"), both.isel(time=slice(16)).to_dataarray("channel"), n=MANY)
    status, _, error = reconstruct(
        f"--observed gaps.nc --variable t2m --variable msl --method kriging -n {MANY} --out {name}"
    )
    assert status == 0, error
    written = xr.load_dataset(name)
    assert (written.msl.units, written.msl_mean.dims) == ("Pa", ("case", "latitude", "longitude"))
    np.testing.assert_allclose(written.msl, whole.sel(channel="msl"), rtol=1e-4)


def test_a_cluster_gives_the_same_members(reconstruct):
    assert reconstruct("--observed gaps.nc --steps 1 --out here.nc")[0] == 0
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        words = f"--observed gaps.nc --steps 1 --out there.nc --scheduler {cluster.scheduler_address}"
        status, _, error = reconstruct(words)
        assert status == 0, error
        assert cluster.scheduler.n_tasks > 1
    xr.testing.assert_identical(xr.load_dataset("there.nc"), xr.load_dataset("here.nc"))


@pytest.mark.parametrize(("change", "redrawn"), [("", 1), ("--seed 1", 3), ("--noise 0.1", 3), ("case", 2)])
def test_it_resumes_from_the_finished_cases_of_the_same_job(
    reconstruct, tmp_path, monkeypatch, change, redrawn
):
    put, drawn, words = Checkpoints.put, [], "--observed gaps.nc --method kriging -n 100 --out"

    def interrupted(checkpoints, argument, piece):
        drawn.append(piece)
        if len(drawn) == 3:
            raise KeyboardInterrupt
        put(checkpoints, argument, piece)

    monkeypatch.setattr(Checkpoints, "put", interrupted)
    assert reconstruct(f"{words} resumed.nc")[0] != 0
    if change == "case":
        gaps, change, words = xr.load_dataarray("gaps.nc"), "", words.replace("gaps", "other")
        gaps[1] += 1
        gaps.to_netcdf("other.nc")
    assert reconstruct(f"{words} resumed.nc {change}")[0] == 0
    assert len(drawn[3:]) == redrawn
    assert reconstruct(f"{words} whole.nc {change}")[0] == 0
    xr.testing.assert_identical(xr.load_dataset("resumed.nc"), xr.load_dataset("whole.nc"))
    assert not list(tmp_path.glob("*fieldgen*"))


@pytest.mark.parametrize(("east", "columns"), [(3, slice(1, 2)), (7, slice(1, 3))])
def test_a_box_may_leave_one_coarse_cell_or_row(reconstruct, weather, area_means, east, columns):
    coarse = weather[16:].coarsen(latitude=4, longitude=4).mean()
    coarse.to_netcdf("coarse.nc")
    status, _, error = reconstruct(f"--observed coarse.nc --box 50 0 47 {east} --method kriging --out a.nc")
    assert (status, "Warning" in error) == (0, False), error
    means = area_means(xr.load_dataset("a.nc").t2m, latitude=4, longitude=4)
    assert abs(means.values - coarse.values[:, None, 1:, columns]).max() < 1e-3


def test_a_bare_file_is_in_the_order_of_the_contexts_file(reconstruct, weather):
    np.save("gaps.npy", gaps := xr.load_dataarray("gaps.nc").values)
    np.save("truth.npy", weather.values[16:])
    words = "--observed gaps.npy --method kriging --out a.nc --truth truth.npy --report r"
    status, printed, error = reconstruct(words)
    assert status == 0, error
    members = xr.load_dataset("a.nc").t2m.values
    assert np.nanmax(abs(members - gaps[:, None])) < 1e-3
    assert f"CRPS is {crps(members, weather.values[16:], where=np.isnan(gaps[0])):.3f}" in printed


def test_flags_settle_what_a_table_leaves_open(reconstruct, tmp_path):
    rows = [
        "Nom;time (local);lat;lon;t2m",
        "Érable;01/02/2020 07:00;50;1;281,250",
        "B;01/02/2020 07:00;52;3;-1",
    ]
    (tmp_path / "s.csv").write_text("\n".join(rows), "cp1252")
    words = "--observed s.csv --method kriging --out a.nc"
    for flag in (
        "--encoding cp1252",
        "--date-order dmy",
        "--time-zone -03:00",
        "--decimal ,",
        "--missing -1",
    ):
        status, _, error = reconstruct(words)
        assert (status, flag.split()[0] in error) == (1, True), error
        words += f" {flag}"
    assert reconstruct(words)[0] == 0
    written = xr.load_dataset("a.nc")
    assert list(written.time.values) == [np.datetime64("2020-02-01T10:00")]
    assert written.t2m_mean.sel(latitude=50, longitude=1).item() == pytest.approx(281.25, abs=0.2)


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
