"""From nothing to a report: ERA5's 2 m temperature, for regions that the model has never seen.

    python recipes/era5.py                      # two years from WeatherBench2, with no account
    python recipes/era5.py uk_t2m.grib          # files of your own
    python recipes/era5.py --spec datasets/era5.toml --minutes 600 --out out/era5-full

Repeat the command after an interruption: finished parts are kept.
"""

from pathlib import Path

import cyclopts
from _steps import SPECIFICATIONS, run

import fieldgen
from fieldgen.datasets import open_family

SMALL = SPECIFICATIONS / "era5_small.toml"
CONTEXT_SIZE = 100


def recipe(
    *files: str,
    out: Path = Path("out/era5"),
    spec: Path | None = None,
    variable: str | None = None,
    tile: int | None = None,
    minutes: float = 5.0,
    smoke: bool = False,
):
    """Build a family, train on it, sample an unseen region, and score every unseen region.

    Parameters
    ----------
    files
        ERA5 files to use in place of a download.
    out
        The folder for family.zarr, run, samples.nc and report.
    spec
        The family's specification. Without files, by default datasets/era5_small.toml.
    variable
        Needed if the files hold several.
    tile
        The side of a region, in grid points. For files with no specification, by default 16.
    minutes
        How long to train.
    smoke
        Train and sample for a few steps, to check that everything runs.
    """
    family, model, samples, report = (out / name for name in ("family.zarr", "run", "samples.nc", "report"))
    count, steps = (8, 2) if smoke else (256, None)
    if not family.exists():
        if spec is None:
            spec, tile = (None, tile or 16) if files else (SMALL, tile)
        flags = {"--spec": spec, "--variable": variable, "--tile": tile, "--out": family}
        run("build", "era5", *files, *(f"{flag}={value}" for flag, value in flags.items() if value))
    if not (model / "weights.safetensors").exists():
        run("train", family, "--out", model, *(("--steps", 2) if smoke else ("--minutes", minutes)))
    if not report.exists():
        sizes = ("--context-size", CONTEXT_SIZE, "--samples", count, *(("--steps", steps) if smoke else ()))
        run("evaluate", model, family, "--out", report, *sizes)
    if not samples.exists():
        unseen = open_family(family).split("test")[0]
        context = unseen.context(min(CONTEXT_SIZE, len(unseen.pool)))
        fieldgen.load(model).save(context, samples, count, steps=steps)
    print(f"The ensemble is {samples}. Open {report / 'report.html'}")


if __name__ == "__main__":
    cyclopts.run(recipe)
