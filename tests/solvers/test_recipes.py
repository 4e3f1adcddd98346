import runpy
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "recipes"


def test_a_viscosity_is_recovered():
    main = runpy.run_path(RECIPES / "recover_viscosity.py")["main"]
    found = main(["--resolution", "16", "--viscosity", "0.02", "--noise", "0", "--steps", "14"])
    assert found == pytest.approx(0.02, rel=0.03)


def test_an_operator_learns_from_the_spectral_loss_and_is_scored_by_lead_time(tmp_path):
    main = runpy.run_path(RECIPES / "fno.py")["main"]
    table = main(["--out", str(tmp_path), "--trajectories", "4", "--steps", "10", "--spectral-weight", "1"])
    assert table.index.tolist() == [step / 2 for step in range(1, 17)]
    assert table["melr", "with melr"][0.5] < table["melr", "squared error"][0.5]
    assert table["rmse", "persistence"][0.5] < table["rmse", "persistence"][4]
