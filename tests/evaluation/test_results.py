import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from fieldgen import FieldgenError
from fieldgen.evaluation import compare, energy_spectrum, melr


@pytest.fixture
def levels(smooth):
    """A comparison in which level 850 is doubled and level 500 is blank."""
    values = np.stack([smooth(6), smooth(6, seed=1)], axis=1)
    reference = xr.DataArray(
        values, {"level": [850, 500]}, ("sample", "level", "y", "x"), attrs={"units": "K"}
    )
    return compare(reference * np.reshape([2, 0], (2, 1, 1)), reference, vorticity=True, resamples=3)


def test_every_format_holds_the_same_scores(levels, tmp_path):
    for name in ("scores.csv", "scores.json", "scores.nc"):
        levels.save(tmp_path / name)
    table = levels.to_dataframe()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), table, rtol=1e-5)

    content = json.loads((tmp_path / "scores.json").read_text(), parse_constant=pytest.fail)
    np.testing.assert_array_equal(
        np.array([row["value"] for row in content["scores"]], float), table["value"]
    )
    assert content["conventions"]["melr"] == "natural logarithm, shells 1 to 5"

    with xr.open_datatree(tmp_path / "scores.nc") as tree:
        xr.testing.assert_equal(tree.to_dataset(), levels.scores)
        np.testing.assert_array_equal(tree["curves/spectrum"], levels.curves["spectrum"])
        assert "flatness_error is missing" in tree.attrs["notes"]
    for name, message in [("scores.csv", "already exists"), ("scores.xlsx", r"\.csv, \.json, \.nc")]:
        with pytest.raises(FieldgenError, match=message):
            levels.save(tmp_path / name)


def test_plots_draw_the_numbers_on_the_given_axes(levels, smooth):
    left, right, spare = Figure().subplots(1, 3)
    with pytest.raises(FieldgenError, match=r"sel\(level=850\)"):
        levels.plot_curve("spectrum", left)
    one = levels.sel(level=850)
    assert one.plot_curve("spectrum", left) is left
    lines = {line.get_label(): line.get_ydata() for line in left.lines}
    np.testing.assert_allclose(lines["Generated"], 4 * energy_spectrum(smooth(6))[1:6])
    assert left.get_ylabel() == "power per shell [K²]"
    assert one.plot_score("melr", right).lines[1].get_xdata() == pytest.approx(np.log(4))
    for name in ("spectrum_ratio", "density", "structure_function", "flatness", "flux", "energy_flux"):
        spare.clear()
        assert len(one.plot_curve(name, spare).lines) == 3


def test_each_channel_has_its_own_units_and_its_name_stays_text(smooth, tmp_path):
    names, values = ["t2m", "\x1b[2Jmsl"], np.stack([smooth(6), smooth(6, seed=1)], axis=1)
    coords = {"channel": names, "units": ("channel", ["K", "Pa"])}
    reference = xr.DataArray(values, coords, ("sample", "channel", "y", "x"))
    result = compare(values, reference, scores=["melr", "jsd"], resamples=0)
    panel = result.sel(channel="t2m").plot_curve("density", Figure().subplots())
    assert (panel.get_xlabel(), result.sel(channel=names[1]).scores.attrs["units"]) == ("t2m [K]", "Pa")
    assert r"\x1b[2Jmsl" in str(result)
    result.save(tmp_path / "scores.nc")

    assert melr(reference[:, ::-1], reference).max() == 0
    in_hectopascals = melr(reference.assign_coords(units=("channel", ["K", "hPa"])), reference)
    np.testing.assert_allclose(in_hectopascals, [0, np.log(100**2)])


def test_the_figure_shows_rain_in_millimetres_on_its_coordinates(smooth, region):
    own, truth = (region(0.01 * np.maximum(smooth(6, seed), 0), units="m").rename("tp") for seed in (0, 1))
    figure = compare(own, truth, scores=["melr", "tail_error"], resamples=0).plot()
    labels = {label for panel in figure.axes for label in (panel.get_xlabel(), panel.get_ylabel())}
    assert {"tp [mm]", "longitude [°]", "true quantile [mm]", "probability of exceeding"} <= labels
    first = figure.axes[0]
    assert first.get_xlim() == (-2.125, 2.875)
    wettest = 1000 * own[own.mean(["latitude", "longitude"]).argmax("time")].values
    np.testing.assert_allclose(first.collections[0].get_array(), wettest, rtol=1e-5)
    assert first.collections[0].norm(0.1 * wettest.max()) > 0.3
