"""From nothing to a report: pictures of Food-101 dishes that the model has never seen.

    python recipes/food101.py                   # downloads 5 GB, for scientific fair use only
    python recipes/food101.py food-101.tar.gz   # your copy, packed or not
    python recipes/food101.py --spec datasets/food101_k100.toml --minutes 600 --out out/food101-full

Repeat the command after an interruption: finished parts are kept.
"""

from pathlib import Path

import cyclopts
from _steps import SPECIFICATIONS, build_train_evaluate


def recipe(
    source: str | None = None,
    *,
    out: Path = Path("out/food101"),
    spec: Path = SPECIFICATIONS / "food101_small.toml",
    minutes: float = 5.0,
    smoke: bool = False,
):
    """Build a family, train on it, and score its unseen classes, with FID.

    Parameters
    ----------
    source
        A copy of the data, to use in place of a download.
    out
        The folder for family.zarr, run and report.
    spec
        The family's specification.
    minutes
        How long to train.
    smoke
        Train and sample for a few steps, to check that everything runs.
    """
    build_train_evaluate(["food101", *filter(None, [source]), "--spec", spec], out, minutes, smoke)


if __name__ == "__main__":
    cyclopts.run(recipe)
