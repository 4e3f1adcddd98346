"""What the scripts on models and claims share: their three sizes, resumable runs, and verdicts."""

import argparse
from pathlib import Path

import numpy as np
from _results import ROOT, study_parser

from fieldgen.fields import has_dates
from fieldgen.models.run_folder import RunFolder
from fieldgen.training import train


def sized_parser(description: str) -> argparse.ArgumentParser:
    """A parser whose `size` is cpu, smoke or full."""
    parser = study_parser(description)
    parser.add_argument("--smoke", dest="size", action="store_const", const="smoke", help="take seconds")
    parser.add_argument("--full", dest="size", action="store_const", const="full", help="sized for a GPU")
    parser.set_defaults(size="cpu")
    return parser


def add_family(parser: argparse.ArgumentParser) -> None:
    """Add the options of a script that trains on a family."""
    parser.add_argument("--family", type=Path, default=Path("out/navier_stokes.zarr"))
    parser.add_argument("--work", type=Path, default=ROOT / "out", help="where runs and scores are kept")


def result_name(stem: str, size: str) -> str:
    """Results at full size stand beside those for a CPU."""
    return f"{stem}_full" if size == "full" else stem


def finished_run(family, out: Path, **options) -> Path:
    """Train, resume, or return the run that is there."""
    if RunFolder(out).finished:
        return out
    return train(family, out, progress=False, **options)


def is_turbulence(family) -> bool:
    return family.periodic and family.attrs.get("quantity") == "vorticity"


def has_seasons(family) -> bool:
    """Whether our model takes cycles and a trend from its contexts."""
    return not family.periodic and has_dates(family.tasks[0].fields)


def middle_task(family, split: str):
    tasks = family.split(split)
    return tasks[len(tasks) // 2]


def verdict_over_seeds(claimed, *rivals) -> str:
    """Whether `claimed` is the lowest. Each argument holds one error for each seed."""
    if all(np.max(claimed) < np.min(rival) for rival in rivals):
        return "held"
    if any(np.min(claimed) > np.max(rival) for rival in rivals):
        return "did not hold"
    lowest = all(np.mean(claimed) < np.mean(rival) for rival in rivals)
    return f"undecided: {'lowest' if lowest else 'not lowest'} in the mean, but the seeds overlap"


def verdict_over_pairs(claimed, rival) -> str:
    """Whether `claimed` is lower by two standard errors. Both hold errors on the same cases."""
    gaps = np.asarray(rival) - np.asarray(claimed)
    if abs(gaps.mean()) <= 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)):
        return "undecided: within two standard errors"
    return "held" if gaps.mean() > 0 else "did not hold"
