"""What the recipes share: their flags, and the steps from a family to a report."""

import argparse
import shlex
from pathlib import Path

from fieldgen.cli import main

SPECIFICATIONS = Path(__file__).resolve().parents[1] / "datasets"
SMOKE_SCORING = ("--context-size", 4, "--samples", 8, "--steps", 2)


def common_flags(description: str, minutes: float = 5.0) -> argparse.ArgumentParser:
    """A parser of the flags that every recipe has."""
    parser = argparse.ArgumentParser(
        description=description,
        epilog="Repeat the command after an interruption: finished parts are kept.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, help="the folder for family.zarr, run and report")
    parser.add_argument("--minutes", type=float, default=minutes, help="how long to train")
    parser.add_argument("--smoke", action="store_true", help="take a few steps, to check that all runs")
    return parser


def folder(options: argparse.Namespace, name: str) -> Path:
    """Where to write. A smoke run has a folder of its own, or a real one would keep its model."""
    return options.out or Path("out") / (f"{name}_smoke" if options.smoke else name)


def run(*arguments):
    """Print a command and run it. Stop if it fails."""
    words = [str(argument) for argument in arguments]
    print("$ fieldgen", shlex.join(words), flush=True)
    if status := main(words):
        raise SystemExit(status)


def build_train_evaluate(build: list, out: Path, options: argparse.Namespace, scoring=("--samples", 128)):
    """`build` goes to `fieldgen build`, and `scoring` to `fieldgen evaluate`. Finished parts are kept."""
    from fieldgen.datasets import open_family

    family, model, report = out / "family.zarr", out / "run", out / "report"
    if "--dry-run" in build:
        run("build", *build)
        return
    if family.exists():
        print(f"Keeping {family} and what was made from it. For other settings, give another --out.")
    else:
        run("build", *build, "--out", family)
    if not (model / "weights.safetensors").exists():  # What marks a finished run: see docs/formats.md.
        budget = ("--steps", 2) if options.smoke else ("--minutes", options.minutes)
        run("train", family, "--out", model, *budget)
    if not report.exists():
        # With one task there is no unseen one, but its references are still held out.
        splits = ("--splits", "train") if open_family(family).splits == ("train",) else ()
        run(
            "evaluate",
            model,
            family,
            "--out",
            report,
            *(SMOKE_SCORING if options.smoke else scoring),
            *splits,
        )
    print(f"Open {report / 'report.html'}")
