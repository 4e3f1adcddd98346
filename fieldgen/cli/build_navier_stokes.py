"""`fieldgen build navier_stokes`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fieldgen.cli._flags import Overwrite, Scheduler, Spec, Workers
from fieldgen.cli.build_equations import carry_out


def navier_stokes(
    *,
    out: Path = Path("out/navier_stokes.zarr"),
    preset: str | None = None,
    spec: Spec = None,
    viscosities: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    resolution: int | None = None,
    pool: int | None = None,
    reference: int | None = None,
    seed: int | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: str | None = None,
    dry_run: bool = False,
    overwrite: Overwrite = False,
) -> None:
    """Simulate decaying or forced turbulence, with one task for each viscosity.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        quick (decaying, 32×32; the default), paper (decaying, 128×128), kolmogorov or fno (forced, 64×64).
    viscosities
        The tasks, split by split, such as: train=2e-3,8e-3 test=4e-3. Without a name, the split is train.
    resolution
        The side of the stored fields.
    pool
        Fields in each task for contexts and training.
    reference
        Held-out fields in each task outside the train split.
    seed
        The seed of the initial conditions. By default 0.
    changes
        Any other setting as NAME=VALUE, such as grid=256. May be repeated.
    device
        cpu or cuda. By default, cuda if every worker has it.
    dry_run
        Estimate the time and the size, and write nothing.
    """
    from fieldgen.core.settings import parse_assignments
    from fieldgen.datasets.sources.simulated.navier_stokes import specify

    flags = {name: value for name, value in [("resolution", resolution), ("seed", seed)] if value is not None}
    specification = specify(
        preset,
        spec,
        parse_assignments(changes or []) | flags,
        viscosities=_read_viscosities(viscosities) if viscosities else None,
        pool=pool,
        reference=reference,
    )
    carry_out(specification.plan(), out, dry_run, workers, scheduler, device, overwrite)


def _read_viscosities(words: Sequence[str]) -> dict[str, list[str]]:
    """Numbers, parted by commas or spaces, belong to the last split that was named."""
    splits: dict[str, list[str]] = {}
    split = "train"
    for word in " ".join(words).replace(",", " ").split():
        name, _, number = word.rpartition("=")
        split = name.lower() or split
        splits.setdefault(split, []).extend([number] if number else [])
    return splits
