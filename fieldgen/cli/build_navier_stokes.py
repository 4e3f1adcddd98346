"""`fieldgen build navier_stokes`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def navier_stokes(
    *,
    out: Path = Path("out/navier_stokes.zarr"),
    preset: str | None = None,
    spec: Path | None = None,
    viscosities: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    resolution: int | None = None,
    pool: int | None = None,
    reference: int | None = None,
    seed: int | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> None:
    """Simulate decaying or forced turbulence, with one task for each viscosity.

    Repeat an interrupted command to resume it.

    Parameters
    ----------
    out
        The Zarr store to write.
    preset
        quick (decaying, 32×32; the default), paper (decaying, 128×128), kolmogorov or fno (forced, 64×64).
    spec
        A TOML file whose settings replace the preset's. Flags outrank it.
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
    workers
        Threads to simulate on; by default, one a core or one a GPU. The fields do not depend on it.
    scheduler
        The address of a dask.distributed scheduler, whose workers simulate instead.
    device
        cpu or cuda. By default, cuda if every worker has it.
    dry_run
        Estimate the time and the size, and write nothing.
    overwrite
        Replace a family that is already there.
    """
    from fieldgen._settings import parse_assignments
    from fieldgen.datasets.navier_stokes import build_navier_stokes
    from fieldgen.datasets.navier_stokes._specification import specify

    flags = {name: value for name, value in [("resolution", resolution), ("seed", seed)] if value is not None}
    specification = specify(
        preset,
        spec,
        parse_assignments(changes or []) | flags,
        viscosities=_by_split(viscosities) if viscosities else None,
        pool=pool,
        reference=reference,
    )
    if dry_run:
        from fieldgen.datasets.navier_stokes._estimate import describe, estimate

        print(describe(estimate(specification)))
        return
    build_navier_stokes(
        out,
        spec=specification.model_dump(),
        workers=workers,
        scheduler=scheduler,
        device=device,
        overwrite=overwrite,
    )
    print(f"Wrote {out}")


def _by_split(words: Sequence[str]) -> dict[str, list[str]]:
    """Numbers, parted by commas or spaces, belong to the last split that was named."""
    splits: dict[str, list[str]] = {}
    split = "train"
    for word in " ".join(words).replace(",", " ").split():
        name, _, number = word.rpartition("=")
        split = name.lower() or split
        splits.setdefault(split, []).extend([number] if number else [])
    return splits
