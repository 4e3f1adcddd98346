"""`fieldgen demo`."""

from pathlib import Path


def demo(*, out: Path = Path("out/demo"), minutes: float = 0.75, overwrite: bool = False) -> None:
    """Show the shipped model on unseen patterns. Then simulate turbulence, train it further, and score that.

    Repeat the command to go on after an interruption: finished parts are kept.

    Parameters
    ----------
    out
        The folder for unseen.png, family.zarr, run and report.
    minutes
        How long to train.
    overwrite
        Do every part again.
    """
    from fieldgen.core.outputs import Output
    from fieldgen.datasets import build_navier_stokes
    from fieldgen.models.run_folder import RunFolder
    from fieldgen.reporting import evaluate, summary
    from fieldgen.reporting.showcase import showcase
    from fieldgen.training import train

    picture, family, run, report = (out / part for part in ("unseen.png", "family.zarr", "run", "report"))
    # Refuse now what could otherwise fail only after the work.
    Output(picture, "file", resume=True)
    Output(family, "family", resume=True)
    Output(run, "run", resume=True)
    Output(report, "report", overwrite)
    if overwrite or not picture.exists():
        showcase(picture, overwrite)
    print(f"Open {picture}, to see the shipped model on patterns that it was never trained on.", flush=True)
    if overwrite or not family.exists():
        build_navier_stokes(family, preset="quick", overwrite=overwrite)
    if overwrite or not RunFolder(run).finished:
        train(family, run, start_from="shipped", minutes=minutes, overwrite=overwrite)
    print(summary(evaluate(run, family, report, overwrite=overwrite)))
    print(f"Open {report / 'report.html'}")
