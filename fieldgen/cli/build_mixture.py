"""`fieldgen build mixture`."""

from fieldgen.cli._building import DEFAULTS, HERE, Options, Workers


def mixture(
    *, tasks: int | None = None, seed: int | None = None, options: Options = DEFAULTS, where: Workers = HERE
) -> None:
    """Draw thousands of small tasks to pretrain on: flows, patterns and random textures.

    Parameters
    ----------
    tasks
        The number of training tasks. By default 5100.
    seed
        The seed of every task. By default 0.
    """
    from fieldgen.datasets import summary
    from fieldgen.datasets.sources.mixture import build_mixture, describe_mixture

    facts = describe_mixture(options.spec, tasks, seed)
    if not options.dry_run:
        given = {"spec": options.spec, "tasks": tasks, "seed": seed, **vars(where)}
        facts = {
            "family": str(build_mixture(options.path("mixture"), overwrite=options.overwrite, **given)),
            **facts,
        }
    summary.print_facts(facts)
