"""`fieldgen evaluate`: score a run on a family, and write the report."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fieldgen.cli._flags import Processes, Scheduler
from fieldgen.core.text import printable


def evaluate(
    run: Path,
    family: Path,
    /,
    *,
    out: Path,
    rival: list[Path] | None = None,
    splits: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    context_size: int = 32,
    samples: int = 256,
    contexts: int = 1,
    seed: int = 0,
    steps: int | None = None,
    sampler: str | None = None,
    resamples: int = 30,
    workers: Processes = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> None:
    """Sample a family's unseen tasks, and score the samples beside true fields and four baselines.

    Parameters
    ----------
    run
        The folder of a trained model, or shipped for the model that comes with fieldgen.
    family
        The family whose tasks are scored.
    out
        The folder for report.html, scores.csv and overview.png.
    rival
        Another run, or shipped, to score on the same contexts with paired differences. Repeat it for several.
    splits
        The splits to score. By default, all but train and validation.
    context_size
        Fields in each context.
    samples
        Fields generated from each context, up to 100,000.
    contexts
        Random contexts for each task. Scores are averaged over them.
    seed
        Fixes the contexts, the samples and the baselines.
    steps
        Sampling steps. By default, the sampler's own number.
    sampler
        The sampler, as for `fieldgen sample`.
    resamples
        Bootstrap replicates behind each interval.
    overwrite
        Replace an earlier report.
    """
    from fieldgen import cluster, reporting

    with cluster(workers, scheduler):
        table = reporting.evaluate(
            run,
            family,
            out,
            rivals=rival or (),
            splits=splits and [name.strip() for names in splits for name in names.split(",")],
            context_size=context_size,
            samples=samples,
            contexts=contexts,
            seed=seed,
            steps=steps,
            sampler=sampler,
            resamples=resamples,
            overwrite=overwrite,
        )
    if rival:
        print(f"“The model” is {printable(str(run))}.")
    print(reporting.summary(table))
    print(f"Wrote {out / 'report.html'}")
