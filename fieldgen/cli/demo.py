"""`fieldgen demo`."""

from pathlib import Path


def demo(*, out: Path = Path("out/demo"), minutes: float = 6.0, overwrite: bool = False) -> None:
    """Simulate turbulence, train on it, sample unseen viscosities and score them.

    Repeat the command to go on after an interruption: finished parts are kept.

    Parameters
    ----------
    out
        The folder for family.zarr, run and report.
    minutes
        How long to train.
    overwrite
        Do every part again.
    """
    from fieldgen._outputs import check_free
    from fieldgen.datasets import build_navier_stokes
    from fieldgen.reporting import evaluate, summary
    from fieldgen.runs.folder import RunFolder
    from fieldgen.training import train

    family, run, report = out / "family.zarr", out / "run", out / "report"
    check_free(family, True, "family")
    check_free(run, True, "run")
    check_free(report, overwrite, "report")
    if overwrite or not family.exists():
        build_navier_stokes(family, preset="quick", overwrite=overwrite)
    if overwrite or not RunFolder(run).finished:
        train(family, run, minutes=minutes, overwrite=overwrite)
    print(summary(evaluate(run, family, report, overwrite=overwrite)))
    print(f"Open {report / 'report.html'}")
