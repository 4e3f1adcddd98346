"""`fieldgen build mixture`."""

from pathlib import Path

from fieldgen.cli._flags import DryRun, Overwrite, Scheduler, Spec, Workers


def mixture(
    *,
    out: Path = Path("out/mixture.zarr"),
    spec: Spec = None,
    tasks: int | None = None,
    seed: int | None = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw thousands of small tasks to pretrain on: flows, patterns and random textures.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    out
        The Zarr store to write.
    tasks
        The number of training tasks. By default 5100.
    seed
        The seed of every task. By default 0.
    """
    from fieldgen.datasets import summary
    from fieldgen.datasets.sources.mixture import build_mixture, describe_mixture

    facts = describe_mixture(spec, tasks, seed)
    if not dry_run:
        build_mixture(
            out, spec=spec, tasks=tasks, seed=seed, workers=workers, scheduler=scheduler, overwrite=overwrite
        )
        facts = {"family": str(out), **facts}
    summary.print_facts(facts)
