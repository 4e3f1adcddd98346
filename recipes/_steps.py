"""What the recipes share: their flags, and the steps from a family to a report."""

import argparse
import shlex
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from fieldgen import FieldgenError
from fieldgen.cli import main

SPECIFICATIONS = Path(__file__).resolve().parents[1] / "datasets"
SMOKE_SCORING = ("--context-size", 4, "--samples", 8, "--steps", 2, "--resamples", 4)


def common_flags(description: str, minutes: float = 5.0) -> argparse.ArgumentParser:
    """A parser of the flags that every recipe has."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog="Repeat the command after an interruption: finished parts are kept.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, help="the folder for family.zarr, run and report")
    parser.add_argument(
        "--model",
        action="append",
        help="a model to train for --minutes in place of the default; repeat it for one report on several",
    )
    parser.add_argument("--minutes", type=float, default=minutes, help="how long to train")
    parser.add_argument("--smoke", action="store_true", help="take a few steps, to check that all runs")
    return parser


def example_flags(description: str) -> argparse.ArgumentParser:
    """A parser for the recipes that train nothing."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, help="the folder for the files and the reports")
    parser.add_argument("--smoke", action="store_true", help="take one step, to check that all runs")
    return parser


def smooth_noise(shape: tuple[int, int, int], width: float, seed: int) -> np.ndarray:
    """Fields of unit variance, whose features are about `width` cells in radius."""
    values = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), width, axes=(1, 2))
    return values / values.std()


def folder(options: argparse.Namespace, name: str) -> Path:
    """Where to write. A smoke run has a folder of its own, or a real one would keep its model."""
    return options.out or Path("out") / (f"{name}_smoke" if options.smoke else name)


def run(*arguments):
    """Print a command and run it. Stop if it fails."""
    words = [str(argument) for argument in arguments]
    print("$ fieldgen", shlex.join(words), flush=True)
    if status := main(words):
        raise SystemExit(status)


def build_train_evaluate(
    build: list, out: Path, options: argparse.Namespace, scoring=("--samples", 128)
) -> list[Path]:
    """`build` goes to `fieldgen build`, and `scoring` to `fieldgen evaluate`. Returns the runs.

    Finished parts are kept. Runs are named after the models that were asked for, and share one report.
    """
    from fieldgen.datasets import open_family
    from fieldgen.models.registry import find_model

    family, models = out / "family.zarr", list(dict.fromkeys(options.model or ()))
    try:
        list(map(find_model, models))  # Not after an hour of building.
    except FieldgenError as error:
        raise SystemExit(f"Error: {error}") from None
    if "--dry-run" in build:
        run("build", *build)
        return []
    if family.exists():
        print(f"Keeping {family} and what was made from it. For other settings, give another --out.")
    else:
        run("build", *build, "--out", family)
    budget = ("--steps", 2) if options.smoke else ("--minutes", options.minutes)
    # With one task there is no unseen one, but its references are still held out.
    splits = ("--splits", "train") if open_family(family).splits == ("train",) else ()
    runs = {out / f"run-{name}": ("--model", name) for name in models} or {out / "run": ()}
    for path, model in runs.items():
        if not (path / "weights.safetensors").exists():  # What marks a finished run: docs/extending.md.
            run("train", family, "--out", path, *model, *budget)
    first, *rivals = runs
    report = out / "-".join(["report", *models])
    if not report.exists():
        flags = [*(SMOKE_SCORING if options.smoke else scoring), *splits]
        flags += [word for rival in rivals for word in ("--rival", rival)]
        run("evaluate", first, family, "--out", report, *flags)
    print(f"Open {report / 'report.html'}")
    return list(runs)
