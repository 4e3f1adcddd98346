"""`fieldgen build navier_stokes`, and a command like it for every other equation in the registry."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

from cyclopts import Parameter

from fieldgen.cli._building import DEFAULTS, HERE, Options, Workers


def commands() -> Iterator[tuple[str, Callable[..., None]]]:
    """Each equation's name and command."""
    from fieldgen.datasets import SYSTEMS

    for name, system in SYSTEMS.items():
        summary = (system.__doc__ or f"Simulate {name}.").splitlines()[0]
        yield name, _command(name, summary, list(system.presets))
    yield (
        "reaction_diffusion",
        _command("reaction_diffusion", "The reaction that --equation names.", ["quick"]),
    )


def _command(name: str, summary: str, presets: Sequence[str]) -> Callable[..., None]:
    def build(
        *,
        equation: Annotated[str | None, Parameter(parse=name == "reaction_diffusion")] = None,
        preset: str | None = None,
        viscosities: Annotated[
            list[str] | None, Parameter(parse=name == "navier_stokes", consume_multiple=True)
        ] = None,
        resolution: int | None = None,
        pool: int | None = None,
        reference: int | None = None,
        interval: float | None = None,
        snapshots: int | None = None,
        seed: int | None = None,
        changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
        device: str | None = None,
        options: Options = DEFAULTS,
        where: Workers = HERE,
    ) -> None:
        """{summary}

        There is one task for each choice of parameters. A dry run also estimates the time.

        Parameters
        ----------
        equation
            gray_scott (the default), swift_hohenberg or cahn_hilliard.
        preset
            The settings to start from: {presets}. By default quick.
        viscosities
            The tasks, split by split, such as: train=2e-3,8e-3 test=4e-3. Without a name, the split is train.
        resolution
            The side of the stored fields.
        pool
            Fields in each task for contexts and training.
        reference
            Held-out fields in each task outside the train split.
        interval
            Store trajectories, with this time between their snapshots.
        snapshots
            The fields in each trajectory. By default 16.
        seed
            The seed of the initial conditions. By default 0.
        changes
            Any other setting, or a parameter that all tasks share, as NAME=VALUE. May be repeated.
        device
            cpu or cuda. By default, cuda if every worker has it.
        """
        from fieldgen.core.outputs import Output
        from fieldgen.core.settings import parse_assignments
        from fieldgen.datasets import open_family
        from fieldgen.datasets.sources.simulated.build import write_sweep
        from fieldgen.datasets.sources.simulated.estimate import describe, estimate
        from fieldgen.datasets.sources.simulated.sweep import plan_sweep
        from fieldgen.datasets.summary import print_family

        flags: dict[str, object] = {"equation": equation, "resolution": resolution, "seed": seed}
        flags |= {"interval": interval, "snapshots": snapshots}
        given = parse_assignments(changes or []) | {k: v for k, v in flags.items() if v is not None}
        tasks = _read_viscosities(viscosities) if viscosities else None
        sweep = plan_sweep(name, preset, options.spec, given, tasks=tasks, pool=pool, reference=reference)
        if options.dry_run:
            print(describe(estimate(sweep)))
        else:
            output = Output(options.path(name), "family", options.overwrite)
            print_family(open_family(write_sweep(sweep, output, where.workers, where.scheduler, device)))

    build.__doc__ = (build.__doc__ or "").format(summary=summary, presets=", ".join(presets) or "none")
    return build


def _read_viscosities(words: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """Numbers, parted by commas or spaces, belong to the last split that was named."""
    splits: dict[str, list[str]] = {}
    split = "train"
    for word in " ".join(words).replace(",", " ").split():
        name, _, number = word.rpartition("=")
        split = name.lower() or split
        splits.setdefault(split, []).extend([number] if number else [])
    return {split: {"viscosity": values} for split, values in splits.items()}
