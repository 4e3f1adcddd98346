"""What the recipes share: the steps from a family to a report."""

import shlex
from pathlib import Path

from fieldgen.cli import main

SPECIFICATIONS = Path(__file__).resolve().parents[1] / "datasets"


def run(*arguments):
    """Print a command and run it. Stop if it fails."""
    words = [str(argument) for argument in arguments]
    print("$ fieldgen", shlex.join(words), flush=True)
    if status := main(words):
        raise SystemExit(status)


def build_train_evaluate(build: list, out: Path, minutes: float, smoke: bool):
    """`build` is what follows `fieldgen build`. Parts that are finished are kept."""
    from fieldgen.datasets import open_family

    family, model, report = out / "family.zarr", out / "run", out / "report"
    if not family.exists():
        run("build", *build, "--out", family)
    if not (model / "weights.safetensors").exists():
        run("train", family, "--out", model, *(("--steps", 2) if smoke else ("--minutes", minutes)))
    if not report.exists():
        sizes = ("--context-size", 4, "--samples", 8, "--steps", 2) if smoke else ("--samples", 128)
        # With one task there is no unseen one, but its references are still held out.
        splits = ("--splits", "train") if open_family(family).splits == ("train",) else ()
        run("evaluate", model, family, "--out", report, *sizes, *splits)
    print(f"Open {report / 'report.html'}")
