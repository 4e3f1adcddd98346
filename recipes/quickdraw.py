"""From nothing to a report: drawings of QuickDraw classes that the model has never seen.

    python recipes/quickdraw.py                 # downloads 6 MB
    python recipes/quickdraw.py FOLDER          # your copy of the .npy or .ndjson files
    python recipes/quickdraw.py --spec datasets/quickdraw_k100.toml --minutes 600 --out out/quickdraw-full

Repeat the command after an interruption: finished parts are kept.
"""

from pathlib import Path

import cyclopts
from _steps import SPECIFICATIONS, build_train_evaluate


def recipe(
    source: str | None = None,
    *,
    out: Path = Path("out/quickdraw"),
    spec: Path = SPECIFICATIONS / "quickdraw_small.toml",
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
    build_train_evaluate(["quickdraw", *filter(None, [source]), "--spec", spec], out, minutes, smoke)


if __name__ == "__main__":
    cyclopts.run(recipe)
