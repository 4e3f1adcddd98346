import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def files(smooth, region, tmp_path):
    times = pd.date_range("2020-01-01", periods=16, freq="6h")
    truth = region(smooth(16)).assign_coords(time=times)
    truth.to_dataset(name="t2m").assign(skt=truth + 1).isel(latitude=slice(None, None, -1)).to_netcdf(
        tmp_path / "true.nc"
    )
    (2 * truth).assign_attrs(units="K").rename("output").to_netcdf(tmp_path / "model.nc")
    np.save(tmp_path / "model.npy", 2 * truth.values)
    return tmp_path


@pytest.mark.parametrize("model", ["model.npy", "model.nc"])
def test_files_of_different_kinds_are_scored_with_no_run(cli, files, model):
    options = ["--variable", "t2m", "--block", "1D", "--resamples", 4, "--json"]
    status, out, err = cli("score", files / model, files / "true.nc", "--context", files / model, *options)
    content = json.loads(out)
    values = {(row["generator"], row["score"]): row["value"] for row in content["scores"]}
    assert status == 0
    assert values["generated", "melr"] == pytest.approx(np.log(4))
    assert values["generated", "copy_rate"] == 1
    assert (content["conventions"]["transform"], content["conventions"]["reference_blocks"]) == ("DCT-II", 4)
    assert ("fields are output" in err) == (model == "model.nc")


def test_the_table_is_printed_and_saved_once(cli, files):
    arguments = ["score", files / "model.npy", files / "true.nc", "--variable", "t2m", "--scores", "melr,jsd"]
    _, out, _ = cli(*arguments, "--out", files / "scores.csv")
    assert "1.39 [" in out
    assert set(pd.read_csv(files / "scores.csv")["score"]) == {"melr", "jsd"}
    status, out, err = cli(*arguments, "--out", files / "scores.csv")
    assert (status, out) == (1, "")
    assert "already exists" in err


@pytest.mark.parametrize(
    ("reference", "message"), [("true.nc", "Did you mean 't2m'"), ("model.nc", "Unknown variable")]
)
def test_a_variable_that_no_file_has_is_an_error(cli, files, reference, message):
    status, _, err = cli("score", files / "model.nc", files / reference, "--variable", "t2")
    assert status == 1
    assert message in err


def test_a_rival_is_named_after_its_file_and_paired_with_the_first(cli, files):
    np.save(files / "gaussian.npy", 2 * np.load(files / "model.npy"))
    sets = files / "model.npy", files / "true.nc", "--rival", files / "gaussian.npy", "--variable", "t2m"
    status, out, _ = cli("score", *sets, "--scores", "melr", "--resamples", 4, "--out", files / "scores.csv")
    scores = pd.read_csv(files / "scores.csv").set_index("generator")["value"]
    assert (status, out.splitlines()[-1]) == (0, f"Wrote {files / 'scores.csv'}")
    assert scores[["model", "gaussian.npy", "gaussian.npy − model"]].tolist() == pytest.approx(
        np.log([4, 16, 4]), rel=1e-4
    )


def test_a_table_cannot_be_written_into_the_report(cli, tmp_path):
    status, _, message = cli("score", "a.nc", "b.nc", "--report", tmp_path, "--out", tmp_path / "scores.csv")
    assert status
    assert "would hold the other" in " ".join(message.split())
